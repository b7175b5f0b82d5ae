"""Caption photos with a run or a bundle. With -o, the same command goes on after a stop."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from fairseq_captrans.cli.results_file import check_replaceable, is_stream, remove_if_ours, results_file
from fairseq_captrans.cli.shared import add_beam, add_output, add_user_dir
from fairseq_captrans.errors import EXIT_SOME_FAILED, UserError
from fairseq_captrans.inference.output import FORMATS, as_field, format_for, write_captions
from fairseq_captrans.progress import Progress, say

if TYPE_CHECKING:
    from fairseq_captrans import Caption, Captioner


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="RUN_OR_BUNDLE")
    parser.add_argument(
        "photos", nargs="*", type=Path, metavar="PHOTO_OR_DIR", help="- reads names from standard input"
    )
    parser.add_argument("--format", choices=FORMATS, help="(default: by the ending of FILE, or else text)")
    add_output(parser, "(default: standard output)")
    add_beam(parser)
    add_user_dir(parser)


def run(arguments: argparse.Namespace) -> int:
    from fairseq_captrans import Captioner
    from fairseq_captrans.cli.photo_names import given_photos

    photos, failures = given_photos(arguments.photos), dict[Path, UserError]()
    captioner, format = Captioner.load(arguments.model), arguments.format or format_for(arguments.output)
    if is_stream(arguments.output):
        with results_file(arguments.output, overwrite=False) as file:
            captions = _captions(captioner, photos, arguments.beam, failures)
            write_captions(((str(photo), caption) for photo, caption in captions), format, file)
    else:
        _caption_into_file(arguments, captioner, photos, format, failures)
    return EXIT_SOME_FAILED if failures else 0


def _captions(
    captioner: Captioner, photos: list[Path], beam_size: int, failures: dict[Path, UserError]
) -> Iterator[tuple[Path, Caption]]:
    with Progress("captioning", len(photos), "photos") as progress:
        for photo, outcome in captioner.stream(photos, beam_size=beam_size) if photos else ():
            progress.advance()
            if isinstance(outcome, UserError):
                failures[photo] = outcome.with_traceback(None)
                say(f"error: {outcome}")
            else:
                yield photo, outcome


def _caption_into_file(
    arguments: argparse.Namespace,
    captioner: Captioner,
    photos: list[Path],
    format: str,
    failures: dict[Path, UserError],
) -> None:
    from fairseq_captrans.inference.journal import open_journal
    from fairseq_captrans.inference.loading import model_digest

    output, overwrite = arguments.output, arguments.overwrite
    journal_file, failures_file = (output.with_name(f"{output.name}.{end}") for end in ("partial", "failures.txt"))
    check_replaceable(output, overwrite=overwrite)
    with open_journal(journal_file, f"{model_digest(arguments.model)[:16]} {arguments.beam}") as journal:
        done = {photo: caption for photo in photos if (caption := journal.get(photo))}
        if done:
            say(f"{len(done):,} photos were captioned earlier")
        waiting = [photo for photo in dict.fromkeys(photos) if photo not in done]
        for photo, caption in _captions(captioner, waiting, arguments.beam, failures):
            journal.add(photo, caption)
            done[photo] = caption
        with results_file(output, overwrite=overwrite) as file:
            file.write("\ufeff" * (format == "csv"))  # or Excel would not take it for UTF-8
            write_captions(((str(photo), done[photo]) for photo in photos if photo in done), format, file)
        if failures:
            with results_file(failures_file, overwrite=overwrite) as file:
                file.writelines(f"{as_field(str(photo))}\t{as_field(why.problem)}\n" for photo, why in failures.items())
            say(f"{len(failures):,} failed: see {failures_file}. The same command tries only those again.")
        else:
            remove_if_ours(failures_file)
            journal_file.unlink()

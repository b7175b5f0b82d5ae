"""Caption photos with a trained run."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path

from fairseq_captrans.cli.shared import add_beam, add_output, add_user_dir
from fairseq_captrans.errors import EXIT_SOME_FAILED, UserError
from fairseq_captrans.inference.output import FORMATS, write_captions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_folder", type=Path, metavar="RUN")
    parser.add_argument("photos", nargs="+", type=Path, metavar="PHOTO_OR_DIR")
    parser.add_argument("--format", choices=FORMATS, default="text", help="(default: %(default)s)")
    add_output(parser, "(default: standard output)")
    add_beam(parser)
    add_user_dir(parser)


def run(arguments: argparse.Namespace) -> int:
    from fairseq_captrans.cli.results_file import results_file
    from fairseq_captrans.inference.captioner import Caption, Captioner
    from fairseq_captrans.progress import Progress, say
    from fairseq_captrans.vision.photos import count_photos, find_photos

    total, failures = count_photos(arguments.photos), 0
    captioner = Captioner.load(arguments.run_folder)

    def captions(progress: Progress) -> Iterator[tuple[str, Caption]]:
        nonlocal failures
        paths = (photo.path for photo in find_photos(arguments.photos))
        for path, outcome in captioner.stream(paths, beam_size=arguments.beam):
            progress.advance()
            if isinstance(outcome, UserError):
                failures += 1
                say(f"error: {outcome}")
            else:
                yield str(path), outcome

    with (
        results_file(arguments.output, overwrite=arguments.overwrite) as file,
        Progress("captioning", total, "photos") as progress,
    ):
        write_captions(captions(progress), arguments.format, file)
    return EXIT_SOME_FAILED if failures else 0

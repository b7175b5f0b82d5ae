"""Caption photos with a run, a bundle or an ONNX folder. With -o, the same command goes on after a stop."""

import argparse
from contextlib import suppress
from pathlib import Path

from fairseq_captrans.cli.shared import (
    add_output,
    add_photos,
    add_precision,
    add_search,
    add_sidecar,
    add_user_dir,
    search_of,
)
from fairseq_captrans.formats.output import FORMATS, format_for
from fairseq_captrans.support.errors import EXIT_SOME_FAILED, UserError
from fairseq_captrans.support.results_file import is_stream


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    add_photos(parser)
    parser.add_argument("--format", choices=FORMATS, help="(default: by the ending of FILE, or else text)")
    add_output(parser, "(default: standard output)", also=", and a person's caption in a sidecar")
    add_sidecar(parser, "also write each caption into a file beside its photo")
    help = "leave out photos that have a caption in the model's language, in a sidecar or in their own XMP or IPTC"
    parser.add_argument("--skip-captioned", action="store_true", help=help)
    help = "leave out, for review, the photos whose caption has a lower confidence, from 0 to 1"
    parser.add_argument("--min-confidence", type=_confidence, default=0.0, metavar="X", help=help)
    add_precision(parser)
    add_search(parser)
    add_user_dir(parser)


def run(arguments: argparse.Namespace) -> int:
    from fairseq_captrans.cli.photo_names import given_photos
    from fairseq_captrans.inference.job import CaptionJob

    format = arguments.format or format_for(arguments.output)
    if format == "xlsx" and is_stream(arguments.output):
        raise UserError("a workbook needs a file", "Add -o FILE.xlsx.")
    if arguments.sidecar_name and not arguments.sidecar:
        raise UserError("--sidecar-name is given, but no sidecars are asked for", "Add --sidecar xmp or --sidecar txt.")
    photos = given_photos(arguments.photos)
    options = {"skip_captioned": arguments.skip_captioned, "min_confidence": arguments.min_confidence}
    job = CaptionJob(arguments.model, photos, format, search_of(arguments), precision=arguments.precision, **options)
    if arguments.sidecar:
        job.add_sidecars(arguments.sidecar, arguments.sidecar_name, overwrite=arguments.overwrite)
    if is_stream(arguments.output):
        job.onto_stream(arguments.output)
    else:
        job.into_file(arguments.output, overwrite=arguments.overwrite)
    return EXIT_SOME_FAILED if job.failures else 0


def _confidence(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 1")

"""Encode photos into a feature store, or import bottom-up features into one."""

import argparse
from functools import partial
from pathlib import Path

from fairseq_captrans.cli.shared import add_precision
from fairseq_captrans.support.errors import EXIT_SOME_FAILED, UserError
from fairseq_captrans.vision.encoder_names import CHOICES, DEFAULT_ENCODER, IMPORTED, is_imported, resolve_encoder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("photos", nargs="+", type=Path, metavar="PHOTO_OR_DIR")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="FILE.h5")
    parser.add_argument(
        "--encoder",
        default=DEFAULT_ENCODER,
        metavar="NAME",
        help=f"one of {', '.join(CHOICES)} (default: %(default)s). pixels needs no download. "
        f"{IMPORTED} takes .tsv and .npz files in place of photos",
    )
    add_precision(parser)


def run(arguments: argparse.Namespace) -> int:
    from fairseq_captrans.support.progress import say
    from fairseq_captrans.vision.bottom_up import is_feature_file
    from fairseq_captrans.vision.extract import extract_features
    from fairseq_captrans.vision.importing import import_features

    encoder = resolve_encoder(arguments.encoder)
    extract = partial(extract_features, precision=arguments.precision)
    add, verb = (import_features, "imported") if is_imported(encoder) else (extract, "encoded")
    for path in arguments.photos:
        if is_feature_file(path.name) and not is_imported(encoder):
            raise UserError("this is not a photo", f"To import its features, pass --encoder {IMPORTED}.", path)
    result = add(arguments.photos, arguments.output, encoder)
    for failure in result.failures:
        say(f"error: {failure}")
    counts = f"{result.encoded:,} photos {verb}, {result.reused:,} known, {len(result.failures):,} failed"
    print(f"{arguments.output}: {counts}")
    return EXIT_SOME_FAILED if result.failures else 0

"""Encode photos into a feature store, or add them to one."""

import argparse
from pathlib import Path

from fairseq_captrans.errors import EXIT_SOME_FAILED


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("photos", nargs="+", type=Path, metavar="PHOTO_OR_DIR")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="FILE.h5")
    parser.add_argument("--encoder", default="siglip", metavar="NAME", help="siglip (default), or pixels: no download")


def run(arguments: argparse.Namespace) -> int:
    from fairseq_captrans.progress import say
    from fairseq_captrans.vision.extract import extract_features

    result = extract_features(arguments.photos, arguments.output, arguments.encoder)
    for failure in result.failures:
        say(f"error: {failure}")
    counts = f"{result.encoded:,} photos encoded, {result.reused:,} known, {len(result.failures):,} failed"
    print(f"{arguments.output}: {counts}")
    return EXIT_SOME_FAILED if result.failures else 0

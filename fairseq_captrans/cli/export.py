"""Make a bundle of a run: one folder that captions on any machine, with a model card."""

import argparse
from pathlib import Path

from fairseq_captrans.cli.shared import add_data, add_user_dir


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_folder", type=Path, metavar="RUN")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="BUNDLE")
    help = "put the photo encoder into the bundle, for a machine without a network. RUN may then be a bundle"
    parser.add_argument("--with-encoder", action="store_true", help=help)
    add_data(parser)
    add_user_dir(parser)


def run(arguments: argparse.Namespace) -> None:
    from fairseq_captrans.export.bundling import export
    from fairseq_captrans.stored.bundle import CARD

    export(arguments.run_folder, arguments.output, data_path=arguments.data, with_encoder=arguments.with_encoder)
    print(f"Wrote {arguments.output}. Read its model card before you hand it on: {arguments.output / CARD}")

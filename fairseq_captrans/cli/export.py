"""Make of a run one folder that captions on another machine, with a model card: a bundle, or an ONNX folder."""

import argparse
from pathlib import Path

from fairseq_captrans.cli.shared import add_data, add_language, add_user_dir
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.extras import require_extra

ONNX_PACKAGES = ("onnx", "onnxruntime", "onnxscript")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_folder", type=Path, metavar="RUN")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="DIR")
    help = "onnx needs only onnxruntime, NumPy and Pillow to caption (default: %(default)s)"
    parser.add_argument("--format", choices=("bundle", "onnx"), default="bundle", help=help)
    help = "put the photo encoder into the bundle, for a machine without a network. RUN may then be a bundle"
    parser.add_argument("--with-encoder", action="store_true", help=help)
    add_language(parser)
    add_data(parser)
    add_user_dir(parser)


def run(arguments: argparse.Namespace) -> None:
    from fairseq_captrans.stored.bundle import CARD

    if arguments.format == "onnx":
        require_extra("onnx", ONNX_PACKAGES, "this format")
        from fairseq_captrans.export.onnx_export import export_onnx

        export_onnx(arguments.run_folder, arguments.output, data_path=arguments.data, language=arguments.language)
    elif arguments.language:
        raise UserError("a bundle holds every target", "Leave --lang out, and give it to `captrans caption`.")
    else:
        from fairseq_captrans.export.bundling import export

        export(arguments.run_folder, arguments.output, data_path=arguments.data, with_encoder=arguments.with_encoder)
    print(f"Wrote {arguments.output}. Read its model card before you hand it on: {arguments.output / CARD}")

"""Caption photos over HTTP, also for tools that expect OpenAI or Ollama."""

import argparse
from pathlib import Path

from fairseq_captrans.cli.shared import add_address, add_precision, add_search, add_user_dir, positive, search_of
from fairseq_captrans.support.extras import require_extra

PACKAGES = ("fastapi", "fastapi_offline", "python_multipart", "uvicorn")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a run, a bundle or an ONNX folder")
    add_address(parser, 8000)
    help = "refuse a larger request (default: %(default)s)"
    parser.add_argument("--max-megabytes", type=positive, default=50, metavar="N", help=help)
    help = "refuse a request while this many are unanswered (default: %(default)s)"
    parser.add_argument("--max-queue", type=positive, default=128, metavar="N", help=help)
    add_precision(parser)
    add_search(parser)
    add_user_dir(parser)


def run(arguments: argparse.Namespace) -> None:
    require_extra("serve", PACKAGES, "serving")
    from fairseq_captrans.web.service import serve

    serve(
        arguments.model,
        search_of(arguments),
        host=arguments.host,
        port=arguments.port,
        max_megabytes=arguments.max_megabytes,
        max_queue=arguments.max_queue,
        precision=arguments.precision,
    )

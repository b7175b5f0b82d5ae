"""Write and correct captions in a browser, with a model's suggestions or without."""

import argparse
from pathlib import Path

from fairseq_captrans.cli import learn
from fairseq_captrans.cli.shared import add_address, add_user_dir
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.extras import require_extra

PACKAGES = ("fastapi", "uvicorn")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = 'Options after a lone -- go to `captrans learn`, which the page\'s "Train again" runs.'
    parser.add_argument("photos", type=Path, metavar="PHOTO_DIR")
    help = "where the work is kept. It may have captions already, people's or a machine's"
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="FILE.csv", help=help)
    parser.add_argument("--lang", required=True, metavar="CODE", help="the language of the captions, such as de")
    help = "suggests captions (default: the one that Train again has made, if any)"
    parser.add_argument("--model", type=Path, metavar="MODEL", help=help)
    help = "in which photos are asked for (default: %(default)s, those that teach a model most come first)"
    parser.add_argument("--order", choices=("teaching", "random", "name"), default="teaching", help=help)
    help = "for that order, and for training (default: the model's, or siglip)"
    parser.add_argument("--encoder", metavar="NAME", help=help)
    add_address(parser, 8001)
    add_user_dir(parser)


def run(arguments: argparse.Namespace) -> None:
    require_extra("serve", PACKAGES, "the page")
    from fairseq_captrans.web.review import serve_review
    from fairseq_captrans.workflows.reviewing.review import Assignment

    options = [f"--user-dir={arguments.user_dir}"] * bool(arguments.user_dir) + arguments.fairseq_flags
    _check_options_of_learn(options)
    assignment = Assignment(
        arguments.photos, arguments.output, arguments.lang, arguments.model, arguments.order, arguments.encoder, options
    )
    serve_review(assignment, host=arguments.host, port=arguments.port)


def _check_options_of_learn(options: list[str]) -> None:
    """Now, and not hours later in front of the speaker."""
    parser = argparse.ArgumentParser(prog="captrans review ... --", usage=argparse.SUPPRESS, allow_abbrev=False)
    learn.add_arguments(parser)
    own = options[: options.index("--")] if "--" in options else options
    parsed = parser.parse_args(["", "", "--lang=", "--output=", *own])
    if parsed.lang or parsed.output != Path() or parsed.dry_run:
        raise UserError("--lang, -o and --dry-run cannot be passed on to `learn`", "Leave them out after the --.")

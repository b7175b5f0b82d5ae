"""From a file of captions and a folder of photos to a captioner, a report, and captions for the other photos."""

import argparse
from pathlib import Path

from fairseq_captrans.cli import train
from fairseq_captrans.support.errors import EXIT_SOME_FAILED, UserError
from fairseq_captrans.support.lifeline import hold_lifeline


def add_arguments(parser: argparse.ArgumentParser) -> None:
    help = "a table of photos' names and their captions, or a folder with captions in or beside its photos"
    parser.add_argument("captions", type=Path, metavar="CAPTIONS", help=help)
    parser.add_argument("photos", type=Path, metavar="PHOTO_DIR", help="those photos, and any number of others")
    parser.add_argument("--lang", required=True, metavar="CODE", help="the language of the captions, such as de")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="DIR")
    parser.add_argument("--describer", metavar="NAME", help="a model that describes the photos without a caption")
    parser.add_argument("--translator", metavar="NAME", help="a model that translates its English descriptions")
    parser.add_argument("--url", help="the server of a teacher called openai:NAME, ending in /v1")
    parser.add_argument("--encoder", metavar="NAME", help="what turns photos into features (default: siglip)")
    train.add_options(parser)


def run(arguments: argparse.Namespace) -> int:
    hold_lifeline()  # `captrans review` runs this command
    from fairseq_captrans.workflows.learning.project import Request
    from fairseq_captrans.workflows.learning.steps import learn

    if arguments.machines > 1:
        raise UserError("learn runs on one machine", "For several, use `captrans prepare` and `captrans train`.")
    teachers = {role: name for role in ("describer", "translator", "url") if (name := getattr(arguments, role))}
    request = Request(
        arguments.captions, arguments.photos, arguments.lang, arguments.encoder, teachers, arguments.old_run
    )
    outcome = learn(
        request, arguments.output, lambda data, run: train.train_as_told(arguments, data, run), arguments.dry_run
    )
    print(outcome.text)
    return EXIT_SOME_FAILED if outcome.unreadable_photos else 0

"""Join runs into one that captions with all of their models together."""

import argparse
from pathlib import Path

from fairseq_captrans.cli.shared import add_split, add_user_dir


def weights(text: str) -> list[float]:
    return [float(weight) for weight in text.split(",")]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", type=Path, nargs="+", metavar="RUN", help="trained on the same data, by any methods")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="RUN")
    help = "one for each run, such as 2,1 (default: all count the same)"
    parser.add_argument("--weights", type=weights, default=[], metavar="W,W...", help=help)
    add_split(parser, "the test set")
    add_user_dir(parser)


def run(arguments: argparse.Namespace) -> None:
    from fairseq_captrans.evaluation.verdict import verdict_on_each_target
    from fairseq_captrans.export.ensembling import write_ensemble

    write_ensemble(arguments.runs, arguments.output, arguments.weights)
    print(verdict_on_each_target(arguments.output, arguments.split))

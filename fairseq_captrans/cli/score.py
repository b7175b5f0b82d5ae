"""Score any system's captions against references."""

import argparse
from pathlib import Path

from fairseq_captrans.cli.shared import add_json, print_scores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("captions", type=Path, metavar="CAPTIONS")
    parser.add_argument(
        "--refs",
        nargs="+",
        action="extend",
        required=True,
        type=Path,
        metavar="FILE",
        help="plain text aligned by line with the captions, or files that name their photos",
    )
    parser.add_argument("--lang", required=True, metavar="CODE", help="the captions' language, such as de")
    add_json(parser)


def run(arguments: argparse.Namespace) -> None:
    from fairseq_captrans.corpus.scoring_files import pair_with_references
    from fairseq_captrans.metrics.scores import score_captions

    captions, references = pair_with_references(arguments.captions, arguments.refs, arguments.lang)
    print_scores(score_captions(captions, references, arguments.lang), as_json=arguments.json)

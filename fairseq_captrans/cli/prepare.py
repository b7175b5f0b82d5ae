"""Turn the files that a corpus.toml names into training data."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpus", type=Path, metavar="corpus.toml")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="DATA")


def run(arguments: argparse.Namespace) -> None:
    from fairseq_captrans.corpus.prepare import prepare
    from fairseq_captrans.corpus.summary import describe

    print(describe(prepare(arguments.corpus, arguments.output)))

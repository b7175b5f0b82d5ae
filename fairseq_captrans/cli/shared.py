"""Arguments and output that several commands have."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fairseq_captrans.metrics.scores import Scores


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def whole_number(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**30:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to {2**30 - 1}")
    return int(text)


def add_beam(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--beam", type=positive, default=3, metavar="N", help="beam size (default: %(default)s)")


def add_user_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--user-dir", type=Path, metavar="DIR", help="a fairseq plugin that builds on this one")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object, with unrounded scores")


def print_scores(scores: Scores, *, as_json: bool) -> None:
    print(json.dumps(scores.as_json(), indent=2) if as_json else scores.as_table())


def add_output(parser: argparse.ArgumentParser, help: str) -> None:
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help=help)
    parser.add_argument("--overwrite", action="store_true", help="replace FILE even if captrans did not write it")

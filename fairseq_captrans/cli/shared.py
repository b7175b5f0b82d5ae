"""Arguments and output that several commands have."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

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


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object, with unrounded scores")


def print_scores(scores: Scores, *, as_json: bool) -> None:
    print(json.dumps(scores.as_json(), indent=2) if as_json else scores.as_table())


@contextmanager
def results_file(path: Path | None) -> Iterator[TextIO]:
    """Standard output, or a file that appears when it is whole."""
    from fairseq_captrans.files import replacing

    if path is None:
        yield sys.stdout
    elif path.exists() and not path.is_file():  # a pipe or a device, which must not be replaced
        with path.open("w", encoding="utf-8", errors="surrogateescape") as file:
            yield file
    else:
        with (
            replacing(path.resolve()) as scratch,
            scratch.open("w", encoding="utf-8", errors="surrogateescape") as file,
        ):
            yield file

"""What a speaker and a spreadsheet do, for the tests of `captrans review`."""

import csv
import time

from fairseq_captrans.formats.captions import read_captions
from fairseq_captrans.formats.source_file import SourceFile
from fairseq_captrans.workflows.reviewing.decisions import captioned, passed_over


def card_of(review, number):
    return review.cards([f"photos/{number}.png"])[0]


def decide(review, number, change):
    card = card_of(review, number)
    return review.change(card.name, card.version, change)


def write(review, number, text, began_from=""):
    return decide(review, number, lambda rows: captioned(rows, text, began_from))


def mark(review, number, word):
    return decide(review, number, lambda rows: passed_over(rows, word))


def cells_of(path, delimiter=","):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


def save_as_spreadsheet(path, rows, delimiter=",", encoding="utf-8-sig"):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)


def peoples(path):
    """As `prepare`, `learn` and `sidecars` read it."""
    rows = read_captions(SourceFile(path), "de")
    return sorted((row.photo.removeprefix("photos/"), row.text) for row in rows if row.text and not row.by_machine)


def wait_for(condition, seconds=300):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.02)

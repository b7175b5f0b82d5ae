"""What becomes of a photo's rows when a speaker decides on it."""

from __future__ import annotations

import re
from collections.abc import Sequence

from fairseq_captrans.formats.authorship import ACCEPTED, CORRECTED, PERSON, checksum
from fairseq_captrans.formats.review_table import BY_A_PERSON, OPEN, UNDECIDED, UNREVIEWED, Row
from fairseq_captrans.support.errors import UserError

_BREAKS = re.compile("[\0-\x20\x7f-\x9f\u2028\u2029]+")


def version_of(rows: Sequence[Row]) -> str:
    """The same after a spreadsheet has saved them."""
    return checksum(" | ".join(f"{row.written_by.lower()} : {row.caption}" for row in rows))


def main_row(rows: Sequence[Row]) -> int:
    """The one that the page edits: a person's caption comes before any other decision, and that before none."""
    states = [row.state for row in rows]
    ranks = [(state not in BY_A_PERSON, state in UNDECIDED, state == OPEN) for state in states]
    return ranks.index(min(ranks))


def state_of(rows: Sequence[Row]) -> str:
    return rows[main_row(rows) if len(rows) > 1 else 0].state if rows else OPEN


def one_line(text: str) -> str:
    return _BREAKS.sub(" ", text).strip()


def captioned(rows: Sequence[Row], text: str, began_from: str, *, beside: bool = False) -> list[Row]:
    """`began_from` is the machine's text that the speaker edited, if any. `beside` keeps a person's caption too."""
    text, began_from = one_line(text), one_line(began_from)
    if not text:
        raise UserError("the caption is empty", "Write one, or skip the photo.")
    if any(row.state in BY_A_PERSON and row.caption == text for row in rows):
        return list(rows)
    at = main_row(rows) if rows and not (beside and state_of(rows) in BY_A_PERSON) else len(rows)
    old = rows[at] if at < len(rows) else Row()
    if old.state == UNREVIEWED and checksum(old.caption) == checksum(text):
        began_from = text
    elif old.state in BY_A_PERSON and not began_from:
        began_from = old.suggestion or old.caption * (old.state == ACCEPTED)
    if began_from:
        mark = ACCEPTED if checksum(began_from) == checksum(text) else CORRECTED
    else:
        mark = CORRECTED if old.state == CORRECTED else PERSON
    return [*rows[:at], Row(text, mark, began_from), *rows[at + 1 :]]


def passed_over(rows: Sequence[Row], mark: str) -> list[Row]:
    """Any text moves aside, so that no reader takes it for a caption, and it can be had back."""
    return [Row("", mark, row.caption or row.suggestion) for row in rows or [Row()]]

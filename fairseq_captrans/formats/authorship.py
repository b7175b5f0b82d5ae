"""Telling a machine's captions from a person's, in a file that a person may have corrected since."""

from __future__ import annotations

import unicodedata
import zlib

WRITTEN_BY = "written_by"  # the column or key that holds the mark
MACHINE, PERSON, CORRECTED = "machine", "person", "corrected"
ACCEPTED, SKIPPED, UNUSABLE = "accepted", "skipped", "unusable"
PASSED_OVER = (SKIPPED, UNUSABLE)  # such a row gives no caption, whatever its text
SUGGESTION = "suggestion"  # the column in which `captrans review` keeps the text that a caption began from
REVIEW_COLUMNS = ("image", "caption", WRITTEN_BY, SUGGESTION)
HOW_TO_VOUCH = f'Correct the caption or, if it is right as it stands, write "accepted" under {WRITTEN_BY}.'


def machine_mark(text: str) -> str:
    """Such as "machine:1a2b3c4d"."""
    return f"{MACHINE}:{checksum(text)}"


def checksum(text: str) -> str:
    """It ignores what editors change unasked: spacing, and accents' encoding."""
    settled = unicodedata.normalize("NFC", " ".join(text.split()))
    return f"{zlib.crc32(settled.encode(errors='ignore')):08x}"


def is_by_machine(text: str, mark: str, header: str = "") -> bool:
    """The checksum is the caption's. The "pivot" that we write beside it stays a machine's."""
    mark = mark.strip().lower()
    if mark.partition(":")[0] != MACHINE:
        return False
    lost_its_letters = "?" in text and not any(map(str.isalpha, text))  # to a spreadsheet's code page
    return mark == MACHINE or header == "pivot" or lost_its_letters or mark == machine_mark(text)

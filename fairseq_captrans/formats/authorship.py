"""Telling a machine's captions from a person's, in a file that a person may have corrected since."""

from __future__ import annotations

import unicodedata
import zlib
from dataclasses import dataclass

WRITTEN_BY = "written_by"  # the column or key that holds the mark
TEACHER = "teacher"  # the key that holds an `Author`: an object, so that no reader takes it for the caption
MACHINE, PERSON, CORRECTED = "machine", "person", "corrected"
ACCEPTED, SKIPPED, UNUSABLE = "accepted", "skipped", "unusable"
PASSED_OVER = (SKIPPED, UNUSABLE)  # such a row gives no caption, whatever its text
SUGGESTION = "suggestion"  # the column in which `captrans review` keeps the text that a caption began from
REVIEW_COLUMNS = ("image", "caption", WRITTEN_BY, SUGGESTION)
HOW_TO_VOUCH = f'Correct the caption or, if it is right as it stands, write "accepted" under {WRITTEN_BY}.'


@dataclass(frozen=True)
class Author:
    """One who had a hand in a machine caption."""

    role: str  # "describer", "translator", "text tower" or "neighbours"
    name: str
    licence: str | None  # None if it is not known


def as_author(value: object) -> Author | None:
    """None for anything but what `describe` and `translate` write: others' files may use the key too."""
    match value:
        case {"role": "describer" | "translator" as role, "name": str(name), **rest} if name and name.isprintable():
            licence = rest.get("licence")
            return Author(role, name, licence if isinstance(licence, str) and licence.isprintable() else None)
    return None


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

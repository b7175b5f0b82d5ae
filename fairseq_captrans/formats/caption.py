"""One caption of one photo, as every reader gives it, and what a reader has to say about its file."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from fairseq_captrans.formats.authorship import Author
from fairseq_captrans.formats.source_file import Column

# Why a row gave no caption.
EMPTY, TITLE, REPEATED_HEADER = "no words", "a title above the table", "the header again"


class CaptionRow(NamedTuple):
    photo: str
    text: str
    line: int | None  # None in a JSON document
    id: str | None = None  # what COCO's result files call the photo
    split: str | None = None  # in a file that says which set each photo belongs to
    number: str | None = None  # the 0 of "7.jpg#0"
    by_machine: bool = False
    language: tuple[str, ...] = ()  # in a file that says so for each row: perhaps both a name and a code
    teacher: Author | None = None  # who first wrote it, though a person may have corrected it since

    @property
    def has_only_an_id(self) -> bool:
        return self.photo == self.id


@dataclass
class ReadingNotes:
    """Filled in while a file is read."""

    also_read: tuple[str, ...] = ()  # languages whose rows another reading of the file takes
    text_names_language: bool = False  # the text's column is headed by the language, or was chosen for it
    dropped: Counter[str] = field(default_factory=Counter)  # by reason
    unusable: set[str] = field(default_factory=set)  # the photos that are marked so
    guessed_columns: dict[str, Column] = field(default_factory=dict)  # as `columns` in corpus.toml would give them

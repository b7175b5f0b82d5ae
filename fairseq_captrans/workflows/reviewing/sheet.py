"""The speaker's file, by photo. Other programs may save it at any time. One thread at a time may use a `Sheet`."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path

from fairseq_captrans.formats.review_table import OPEN, ReviewTable, Row
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.progress import say
from fairseq_captrans.workflows.reviewing.album import Album
from fairseq_captrans.workflows.reviewing.confirmed import Confirmed
from fairseq_captrans.workflows.reviewing.decisions import main_row, state_of

SECONDS_OF_QUIET = 0.25  # a file that has just changed may be half written

Stamp = tuple[int, ...] | None


class Sheet:
    def __init__(self, path: Path, language: str, album: Album) -> None:
        self.path, self._language, self._album = path, language, album
        self.restored = 0
        """How many photos' rows have been put back, after another program overwrote them."""
        self._confirmed = Confirmed(path)
        if not path.exists():
            self._confirmed.forget_all()  # to delete the file between two reviews is to start afresh
        self._read()
        if self._strays:
            say(f"warning: {self._strays:,} rows of {path} name no one photo of {album.folder}. They stay as they are.")

    def rows(self, photo: str) -> list[Row]:
        return [self._table.row(number) for number in self._numbers.get(photo, ())]

    def captions(self, photo: str) -> list[str]:
        return [self._table.text(number, "caption") for number in self._numbers.get(photo, ())]

    def text(self, photo: str, column: str) -> str:
        numbers = self._numbers.get(photo, [])
        return self._table.text(numbers[main_row(self.rows(photo)) if numbers[1:] else 0], column) if numbers else ""

    def catch_up(self) -> None:
        """With what other programs have done to the file."""
        if self._stamp_now() != self._stamp:
            if self._settled_stamp() is None:
                self._write({})
            else:
                self._read()

    def save(self, photo: str, rows: Sequence[Row]) -> None:
        before = self.rows(photo)
        self._write({photo: rows})
        try:
            self._confirmed.note(photo, before, rows)
        except OSError as error:  # the caption itself is saved
            say(f"warning: cannot write {error.filename} ({error.strerror}). Let no spreadsheet save {self.path} now.")

    def rewrite(self) -> None:
        self._write({})

    def _read(self) -> None:
        while True:
            stamp = self._settled_stamp()
            try:
                table = ReviewTable(self.path, self._language)
            except UserError as error:  # its own remedy may be a line of corpus.toml
                remedy = "Save it as CSV UTF-8, with a header that has the columns image and caption."
                raise UserError(
                    error.problem, remedy if "corpus.toml" in error.remedy else error.remedy, error.path, error.line
                ) from None
            if stamp == self._stamp_now():
                break
        numbers, self._strays = defaultdict(list), 0
        for number in range(len(table)):
            if photo := self._album.find(table.text(number, "image")):
                numbers[photo].append(number)
            else:
                self._strays += 1
        self._table, self._numbers, self._stamp = table, dict(numbers), stamp
        self.states = dict.fromkeys(self._album.names, OPEN) | {photo: state_of(self.rows(photo)) for photo in numbers}
        try:
            if lost := self._confirmed.lost(lambda photo: self.rows(photo) if photo in self.states else None):
                self._write(lost)
                self.restored += len(lost)
                say(f"Another program saved {self.path} without the work on {len(lost):,} photos, which is put back.")
        except (OSError, UserError):
            self._stamp = ()  # so that it is tried again
            raise

    def _write(self, rows: Mapping[str, Sequence[Row]]) -> None:
        changed: dict[int, Row | None] = {}
        added: list[tuple[str, Row]] = []
        numbers = {photo: self._numbers.get(photo, [])[: len(own)] for photo, own in rows.items()}
        for photo, own in rows.items():
            for number, row in zip_longest(self._numbers.get(photo, ()), own):
                if number is None:
                    numbers[photo].append(len(self._table) + len(added))
                    added.append((photo, row))
                else:
                    changed[number] = row
        try:
            self._table.save(changed, added)
        except OSError as error:
            remedy = "Check the folder's permissions and the free space."
            raise UserError(f"cannot write this file ({error.strerror})", remedy, self.path) from error
        self._stamp = self._stamp_now()
        for photo in rows:  # a deleted row stays, empty, if it has somebody's notes
            kept = [n for n in self._numbers.get(photo, [])[len(rows[photo]) :] if self._table.text(n, "image")]
            self._numbers[photo] = numbers[photo] + kept
            self.states[photo] = state_of(self.rows(photo))

    def _stamp_now(self) -> Stamp:
        try:
            found = self.path.stat()
        except FileNotFoundError:
            return None
        return found.st_mtime_ns, found.st_ctime_ns, found.st_size, found.st_ino

    def _settled_stamp(self) -> Stamp:
        while True:
            stamp = self._stamp_now()
            time.sleep(SECONDS_OF_QUIET)
            if stamp == self._stamp_now():
                return stamp

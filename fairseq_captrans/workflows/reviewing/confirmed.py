"""A log of what the page has confirmed, with which to undo the harm of a spreadsheet that saves an old copy."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fairseq_captrans.formats.review_table import BY_A_PERSON, UNREVIEWED, Row
from fairseq_captrans.support.files import replacing
from fairseq_captrans.workflows.reviewing.decisions import version_of

_LETTERS_AT_RISK = re.compile("[?\x80-\U0010ffff]+")


class _History(NamedTuple):
    earlier: frozenset[str]  # the versions that the photo's rows have had
    rows: list[Row]


class Confirmed:
    def __init__(self, table: Path) -> None:
        self._path = table.resolve().with_name(f".{table.resolve().name}.confirmed")
        self._photos: dict[str, _History] = {}  # in the order of their last change
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with suppress(ValueError, TypeError):  # a kill may have torn it
                photo, earlier, rows = json.loads(line)
                self._remember(photo, earlier, [Row(*row) for row in rows])

    def note(self, photo: str, before: Sequence[Row], after: Sequence[Row]) -> None:
        self._remember(photo, [version_of(before)], list(after))
        with self._path.open("a", encoding="utf-8") as file:
            file.write(self._line(photo))
            file.flush()
            os.fsync(file.fileno())

    def forget_all(self) -> None:
        self._photos.clear()
        self._path.unlink(missing_ok=True)

    def lost(self, rows_of: Callable[[str], list[Row] | None]) -> dict[str, list[Row]]:
        """The rows to put back into a file that another program has saved. None stands for a photo that is gone.

        That program's copy has every change up to the last one that it shows. Where it differs on those, somebody
        meant it to. Later changes that it lacks were overwritten.
        """
        found = {photo: rows for photo in self._photos if (rows := rows_of(photo)) is not None}
        mended = {photo: own.rows for photo, own in self._photos.items() if _lost_letters(found.get(photo), own.rows)}
        found |= mended
        lost, overruled = dict[str, list[Row]](), []
        seen = max((count for count, photo in enumerate(found, 1) if self._shows(photo, found[photo])), default=0)
        for count, photo in enumerate(found, 1):
            history, rows = self._photos[photo], found[photo]
            if version_of(rows) == version_of(history.rows):
                continue
            if count > seen and (version_of(rows) in history.earlier or all(row.state == UNREVIEWED for row in rows)):
                lost[photo] = history.rows
            elif lost:  # the copy is older than this change, so each side has decided without knowing of the other
                ours = {row.caption for row in history.rows}
                lost[photo] = history.rows + [r for r in rows if r.state in BY_A_PERSON and r.caption not in ours]
            else:
                overruled.append(photo)
        if overruled:
            for photo in overruled:
                del self._photos[photo]
            with replacing(self._path) as scratch:
                scratch.write_text("".join(map(self._line, self._photos)), encoding="utf-8")
        return mended | lost

    def _shows(self, photo: str, rows: list[Row]) -> bool:
        """An old copy agrees with a change that was undone, without having seen it."""
        history = self._photos[photo]
        return version_of(rows) == version_of(history.rows) and version_of(rows) not in history.earlier

    def _remember(self, photo: str, earlier: Sequence[str], rows: list[Row]) -> None:
        known = self._photos.pop(photo).earlier if photo in self._photos else frozenset()
        self._photos[photo] = _History(known.union(earlier), rows)

    def _line(self, photo: str) -> str:
        history = self._photos[photo]
        return f"\n{json.dumps([photo, sorted(history.earlier), history.rows], ensure_ascii=False)}"


def _lost_letters(found: list[Row] | None, confirmed: list[Row]) -> bool:
    """Saved as plain CSV, Excel writes "?" for each letter that its code page lacks."""
    theirs, ours = ("\n".join(row.caption for row in rows) for rows in (found or [], confirmed))
    if theirs.count("?") <= ours.count("?"):
        return False
    return _LETTERS_AT_RISK.sub("?", theirs) == _LETTERS_AT_RISK.sub("?", ours)

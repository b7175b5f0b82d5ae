"""The CSV file of `captrans review`. Rows and columns that a change does not concern stay as they are."""

from __future__ import annotations

import csv
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from fairseq_captrans.formats.authorship import (
    ACCEPTED,
    CORRECTED,
    MACHINE,
    PASSED_OVER,
    REVIEW_COLUMNS,
    SUGGESTION,
    WRITTEN_BY,
    is_by_machine,
    machine_mark,
)
from fairseq_captrans.formats.caption import ReadingNotes
from fairseq_captrans.formats.caption_tables import find_layout, is_review_header, split_table, within_the_columns
from fairseq_captrans.formats.formulas import guard_formulas, unguard_formulas
from fairseq_captrans.formats.results import Caption
from fairseq_captrans.formats.source_file import SourceFile
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import replacing

OPEN, UNREVIEWED, WRITTEN = "open", "unreviewed", "written"
BY_A_PERSON = (WRITTEN, CORRECTED, ACCEPTED)
UNDECIDED = (OPEN, UNREVIEWED)

Cells = list[str]


class Row(NamedTuple):
    """What a row says of its photo."""

    caption: str = ""
    written_by: str = ""
    suggestion: str = ""

    @property
    def state(self) -> str:
        mark = self.written_by.lower()
        if mark in PASSED_OVER:
            return mark
        if not self.caption:
            return OPEN
        if mark.partition(":")[0] == MACHINE:
            return UNREVIEWED if is_by_machine(self.caption, mark) else CORRECTED
        return mark if mark in (ACCEPTED, CORRECTED) else WRITTEN


def is_in_review(path: Path) -> bool:
    """Whether `captrans review` has written to this file."""
    with suppress(UserError):
        header = split_table(SourceFile(path))[1]
        return header is not None and is_review_header([cell.strip() for cell in header.cells])
    return False


class ReviewTable:
    """A file that is absent or blank gives a table without rows. A row keeps its number for the life of the table."""

    def __init__(self, path: Path, language: str) -> None:
        self.path, self._delimiter = path, ","
        self._columns = {name: index for index, name in enumerate(REVIEW_COLUMNS)}
        self._top: list[Cells] = [list(REVIEW_COLUMNS)]  # any titles, and the header
        self._cells: list[Cells] = []  # empty for a row that has been deleted
        if path.exists():
            self._read(SourceFile(path, language=language), language)
        self._lines = self._as_lines(self._cells)  # kept, so that one more caption does not cost 100,000 rows' quoting

    def __len__(self) -> int:
        return len(self._cells)

    def text(self, number: int, column: str) -> str:
        cells, index = self._cells[number], self._columns.get(column)
        text = cells[index].strip() if cells and index is not None else ""
        return unguard_formulas(text) if "'" in text else text

    def row(self, number: int) -> Row:
        return Row(self.text(number, "caption"), self.text(number, WRITTEN_BY), self.text(number, SUGGESTION))

    def save(self, changed: Mapping[int, Row | None], added: Iterable[tuple[str, Row]] = ()) -> None:
        """None deletes a row. `added` has photos' names, whose rows get the next numbers. A failure changes nothing."""
        rows = {number: self._with(self._cells[number], row) for number, row in changed.items()}
        for number, (photo, row) in enumerate(added, len(self)):
            rows[number] = self._with(self._set([""] * len(self._top[-1]), {"image": photo}), row)
        self._write(rows)

    def renew_machine_rows(self, captions: Mapping[str, Caption]) -> None:
        """`captions`, by photo, take the place of all rows on which nobody has decided."""
        undecided = [number for number in range(len(self)) if self.row(number).state in UNDECIDED]
        decided = {self.text(number, "image") for number in set(range(len(self))).difference(undecided)}
        places = {self.text(number, "image"): number for number in undecided}
        rows, new = {number: self._with(self._cells[number], None) for number in undecided}, len(self)
        for photo, caption in captions.items():
            if photo not in decided:
                figures = {key: round(value, 4) for key, value in caption.as_json().items() if isinstance(value, float)}
                texts = {"image": photo, "pivot": caption.pivot or ""}
                cells = self._set(self._cells[places[photo]] if photo in places else [""] * len(self._top[-1]), texts)
                for column in figures.keys() & self._columns.keys():
                    cells[self._columns[column]] = str(figures[column])
                rows[places.get(photo, new)] = self._with(cells, Row(caption.caption, machine_mark(caption.caption)))
                new += photo not in places
        self._write(rows)

    def _with(self, cells: Cells, row: Row | None) -> Cells:
        if row is not None:
            return self._set(cells, row._asdict())
        notes = [cell for index, cell in enumerate(cells) if index not in self._columns.values()]
        return self._with(cells, Row()) if any(notes) else []

    def _set(self, cells: Cells, texts: Mapping[str, str]) -> Cells:
        by_index = {self._columns[column]: text for column, text in texts.items() if column in self._columns}
        return [guard_formulas(by_index[index]) if index in by_index else cell for index, cell in enumerate(cells)]

    def _write(self, rows: Mapping[int, Cells]) -> None:
        cells, lines = self._cells.copy(), self._lines.copy()
        for (number, own), line in zip(rows.items(), self._as_lines(rows.values()), strict=True):
            cells[number : number + 1], lines[number : number + 1] = [own], [line]
        with replacing(self.path.resolve()) as scratch:
            with scratch.open("wb") as file:
                file.write("\ufeff".encode())  # or Excel would not take it for UTF-8
                file.write(b"".join(self._as_lines(self._top, csv.QUOTE_MINIMAL) + lines))
            if self.path.exists():
                shutil.copymode(self.path, scratch)
        self._cells, self._lines = cells, lines

    def _as_lines(self, rows: Iterable[Cells], quoting: int = csv.QUOTE_ALL) -> list[bytes]:
        lines: list[str] = []
        sink = SimpleNamespace(write=lines.append)
        csv.writer(sink, delimiter=self._delimiter, quoting=quoting).writerows(rows)  # type: ignore[arg-type]
        return [b"" if line == "\r\n" else line.encode(errors="backslashreplace") for line in lines]

    def _read(self, file: SourceFile, language: str) -> None:
        titles, header, body, rest = split_table(file)
        if header is None and not body:
            return
        if header is None:
            remedy = "Put the line image,caption above its first row, or give -o a new file."
            raise file.error("this table has no header", remedy, body[0].line)
        layout = find_layout(file, header, body, language, ReadingNotes())
        if len(layout.texts) > 1 or layout.box or layout.languages or layout.split is not None:
            problem = "this table has several captions in a row, or columns for boxes, languages or splits"
            raise file.error(problem, "Review cannot add rows to it. Give -o a new file.", header.line)
        if layout.author is None and (SUGGESTION in layout.headers or {"pivot", "score"} <= set(layout.headers)):
            problem = f"the column {WRITTEN_BY} is missing, which tells people's captions from a model's"
            remedy = f'Add it, with "{MACHINE}" beside each caption that nobody has checked.'
            raise file.error(problem, remedy, header.line)
        headers = layout.headers + [WRITTEN_BY] * (layout.author is None)
        if layout.author is not None:
            headers[layout.author] = WRITTEN_BY
        headers += [SUGGESTION] * (SUGGESTION not in headers)
        known = (WRITTEN_BY, SUGGESTION, "pivot", "score", "confidence")
        self._columns = {name: headers.index(name) for name in known if name in headers}
        self._columns |= {"image": layout.photo, "caption": layout.texts[0]}
        self._delimiter, self._top = header.delimiter or ",", [*(row.cells for row in titles), headers]
        width = len(layout.headers)
        for row in chain(body, rest):
            cells = within_the_columns(file, layout, row).cells[:width] if len(row.cells) > width else row.cells
            cells = cells + [""] * (len(headers) - len(cells))
            if not layout.guards_formulas:  # from now on it does, so an apostrophe that is text needs another
                cells = self._set(cells, {name: cells[self._columns[name]] for name in ("image", "caption")})
            self._cells.append(cells)

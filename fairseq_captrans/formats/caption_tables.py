"""Captions in a table: finding its header, its photo column and its text columns."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice

from fairseq_captrans.formats.authorship import (
    CORRECTED,
    MACHINE,
    PASSED_OVER,
    SUGGESTION,
    UNUSABLE,
    WRITTEN_BY,
    is_by_machine,
)
from fairseq_captrans.formats.caption import EMPTY, REPEATED_HEADER, TITLE, CaptionRow, ReadingNotes
from fairseq_captrans.formats.caption_json import unwrapped
from fairseq_captrans.formats.formulas import unguard_formulas
from fairseq_captrans.formats.headers import (
    as_column,
    chosen_columns,
    heads_authors,
    heads_ids,
    heads_languages,
    heads_splits,
    is_meant_for,
    list_columns,
    photo_header_rank,
    same_header,
    text_columns,
)
from fairseq_captrans.formats.lines import first_lines
from fairseq_captrans.formats.source_file import SourceFile
from fairseq_captrans.formats.tables import (
    ROWS_LOOKED_AT,
    TableRow,
    check_calculated,
    find_delimiter,
    read_table,
    text_at,
)
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.text.words import base_language
from fairseq_captrans.vision.names import is_photo_name, with_box

_NUMBER_OR_ID = re.compile(r"[-+]?[\d.,]+|[A-Za-z_-]*[0-9][A-Za-z0-9_-]*")
_LIST_OF_TEXTS = re.compile(r"""\[["'{].*\]|\{["']text["']:.*\}""", re.DOTALL)
_BOX_HEADERS = (("x",), ("y",), ("width", "w"), ("height", "h"))


@dataclass(frozen=True)
class Layout:
    photo: int
    texts: list[int]
    box: list[int]
    split: int | None
    languages: list[int]
    author: int | None
    headers: list[str]
    ids: int | None  # what COCO's results call the photos
    photos_have_extensions: bool
    guards_formulas: bool  # as the tables that we write do. In others, an apostrophe is text
    text_runs_on: bool  # the last column is the only text, so a delimiter that nobody quoted belongs to it


def looks_like_a_caption_table(file: SourceFile) -> bool:
    """For a file whose suffix does not say. A word such as "photo" counts only in a header with tabs."""
    rows_below_a_title = len(first_lines(file, ROWS_LOOKED_AT)) - 3
    if file.columns or 2 * find_delimiter(file, is_photo_name)[1] > max(0, rows_below_a_title):
        return True
    delimiter, clues = find_delimiter(file, partial(_is_clue, file))
    if delimiter != "\t":
        return False
    first = list(islice(read_table(file, lambda cell: False), 1))
    return bool(first) and (_is_visual_genome(first[0]) or (clues > 0 and _is_header(file, first[0])))


def read_caption_table(file: SourceFile, language: str, notes: ReadingNotes) -> Iterator[CaptionRow]:
    titles, header, body, rest = split_table(file)
    if not body:
        return
    notes.dropped.update(TITLE for _ in titles)
    layout = find_layout(file, header, body, language, notes)
    for row in chain(body, rest):
        if header is not None and row.cells == header.cells:  # as in files that were joined
            notes.dropped[REPEATED_HEADER] += 1
        elif layout.author is not None and (mark := row.cell(layout.author).lower()) in PASSED_OVER:
            notes.dropped[f"marked {mark}"] += 1
            if mark == UNUSABLE:
                notes.unusable.add(unguard_formulas(row.cell(layout.photo)))
        elif captions := list(_captions(file, layout, row)):
            yield from captions
        else:
            notes.dropped[EMPTY] += 1


def split_table(file: SourceFile) -> tuple[list[TableRow], TableRow | None, list[TableRow], Iterator[TableRow]]:
    """Its titles, its header, the first rows below that, and the other rows."""
    rows = read_table(file, partial(_is_clue, file))
    top = list(islice(rows, ROWS_LOOKED_AT))
    header, body = _split_off_header(file, top)
    return top[: len(top) - len(body) - (header is not None)], header, body, rows


def _is_clue(file: SourceFile, cell: str) -> bool:
    named = (column for column in file.columns.get("image", ()) if isinstance(column, str))
    return is_photo_name(cell) or photo_header_rank(cell) is not None or any(same_header(cell, name) for name in named)


def _is_header(file: SourceFile, row: TableRow) -> bool:
    return len(row.filled()) > 1 and any(_is_clue(file, row.cell(index)) for index in row.filled())


def _is_visual_genome(row: TableRow) -> bool:
    """An id, a box, the English text and its translation."""
    return len(row.cells) >= 7 > row.filled()[-1] and all(row.cell(index).lstrip("-").isdecimal() for index in range(5))


def _split_off_header(file: SourceFile, top: list[TableRow]) -> tuple[TableRow | None, list[TableRow]]:
    """The header, if there is one, and the rows below it. Whatever stands above it is a title."""
    with_photos = (n for n, row in enumerate(top) if any(map(is_photo_name, row.cells)) or _is_visual_genome(row))
    first_photo = next(with_photos, None)
    headers = [n for n, row in enumerate(top[:first_photo]) if _is_header(file, row)]
    if headers:
        at = headers[0] if first_photo is None else headers[-1]
        return top[at], top[at + 1 :]
    start = first_photo or 0
    column = next((index for index, cell in enumerate(top[start].cells) if is_photo_name(cell)), 0) if top else 0
    while start and _is_bookkeeping([top[start - 1].cell(column)]):  # rows whose photos have no extension
        start -= 1
    return top[start - 1] if start and len(top[start - 1].filled()) > 1 else None, top[start:]


def find_layout(
    file: SourceFile, header: TableRow | None, top: list[TableRow], language: str, notes: ReadingNotes
) -> Layout:
    first = header or min(top, key=lambda row: (len(row.cells) < 2, len(row.cells)))
    width = len(first.cells)
    headers = [header.cell(index) if header else "" for index in range(width)]
    values = [[row.cell(index) for row in top if row.cell(index)] for index in range(width)]

    def unclear(what: str) -> UserError:
        for row in top:
            check_calculated(file, row, range(width))
        remedy = f'Say so in corpus.toml: columns = {{ image = 1, {language} = "a header" }}.'
        return file.error(f"it is not clear which column {what}", f"{remedy} {list_columns(first.cells)}", first.line)

    box = [index for names in _BOX_HEADERS for index in range(width) if headers[index].casefold() in names]
    visual_genome = header is None and _is_visual_genome(top[0])
    photos = chosen_columns(file, "image", headers, first.line) or ([0] if visual_genome else _photos(headers, values))
    if len(photos) != 1:
        raise unclear("names the photos")

    worded = [index for index in range(width) if index != photos[0] and not _is_bookkeeping(values[index])]
    in_review = is_review_header(headers)
    if in_review:  # its first caption may be "test1"
        worded = [i for i in range(width) if headers[i] == "caption" or (i in worded and headers[i] != SUGGESTION)]
    texts = chosen_columns(file, language, headers, first.line)
    if visual_genome:
        box, texts = [1, 2, 3, 4], texts or [5 if base_language(language) == "en" else 6]
    if not texts:
        cells = {index: [row.cell(index) for row in top] for index in worded if (headers if header else values)[index]}
        texts, guessed = text_columns(file, headers, cells, language)
        if not texts:
            raise unclear(f"holds the {language!r} captions")
        if guessed and (header or width > 2):
            notes.guessed_columns |= {"image": as_column(headers, photos[0]), language: as_column(headers, texts[0])}
    notes.text_names_language = is_meant_for(file, headers[texts[0]], language)
    splits, languages, authors = (
        [index for index in range(width) if heads(headers[index]) and index not in texts]
        for heads in (heads_splits, heads_languages, heads_authors)
    )
    marked = any(value.startswith((f"{MACHINE}:", CORRECTED)) for index in authors for value in values[index])
    return Layout(
        photo=photos[0],
        texts=texts,
        box=box if len(box) == 4 else [],
        split=next(iter(splits), None),
        languages=languages,
        author=next(iter(authors), None),
        headers=headers,
        ids=next((index for index in [*photos, *range(width)] if heads_ids(headers[index])), None),
        photos_have_extensions=2 * sum(map(is_photo_name, values[photos[0]])) > len(values[photos[0]]),
        guards_formulas=marked or in_review or {"image", "caption", "pivot", "score"} <= set(headers),
        text_runs_on=worded == texts == [width - 1],
    )


def is_review_header(headers: list[str]) -> bool:
    return {WRITTEN_BY, SUGGESTION} <= set(headers)


def _photos(headers: list[str], values: list[list[str]]) -> list[int]:
    """Columns of file names come before columns of addresses, and those before columns that only have the header."""

    def rank(index: int) -> tuple[int, int]:
        names = [value for value in values[index] if is_photo_name(value)]
        kind = 2 if len(names) * 2 <= len(values[index]) else "://" in names[0]
        by_header = photo_header_rank(headers[index])
        return kind, 100 if by_header is None else by_header

    ranks = [rank(index) for index in range(len(headers))]
    return [index for index, own in enumerate(ranks) if own == min(ranks) != (2, 100)]


def _is_bookkeeping(values: list[str]) -> bool:
    return bool(values) and all(_NUMBER_OR_ID.fullmatch(value) or is_photo_name(value) for value in values)


def within_the_columns(file: SourceFile, layout: Layout, row: TableRow) -> TableRow:
    width = len(layout.headers)
    if row.delimiter and (last := row.filled()[-1]) >= width:
        if not layout.text_runs_on:
            remedy = "Give every column a header, and put text that holds the delimiter in quotation marks."
            raise file.error(f"this row has {last + 1} cells, but the table has {width}", remedy, row.line)
        row = row._replace(cells=[*row.cells[: width - 1], f"{row.delimiter} ".join(row.cells[width - 1 : last + 1])])
    return row


def _captions(file: SourceFile, layout: Layout, row: TableRow) -> Iterator[CaptionRow]:
    row = within_the_columns(file, layout, row)
    check_calculated(file, row, [layout.photo, layout.split, layout.author, *layout.languages, *layout.box])
    if layout.guards_formulas and not row.is_unguarded:
        row = row._replace(cells=list(map(unguard_formulas, row.cells)))

    photo, texts = row.cell(layout.photo), [text_at(file, row, index) for index in layout.texts]
    if not any(texts) and (not photo or (layout.photos_have_extensions and not is_photo_name(photo))):
        return  # a remark, or a row of totals
    if not photo:
        raise file.error("this row has a caption but no photo", "Fill in the photo on every row.", row.line)
    if layout.box:
        try:
            x, y, width, height = (round(float(row.cell(index))) for index in layout.box)
        except (ValueError, OverflowError):
            raise file.error(
                "the box is not four numbers", "Give x, y, width and height in pixels.", row.line
            ) from None
        photo = with_box(photo, (x, y, width, height))
    split = None if layout.split is None else row.cell(layout.split)
    mark = "" if layout.author is None else row.cell(layout.author)
    language = tuple(map(row.cell, layout.languages))
    photo_id = photo if layout.ids == layout.photo else None if layout.ids is None else row.cell(layout.ids) or None
    for index, cell in zip(layout.texts, texts, strict=True):
        for text in _listed(cell):
            by_machine = is_by_machine(text, mark, layout.headers[index])
            yield CaptionRow(photo, text, row.line, photo_id, split, by_machine=by_machine, language=language)


def _listed(cell: str) -> list[str]:
    """pandas and Hugging Face write a photo's several captions into one cell as a list, Label Studio in an object."""
    if _LIST_OF_TEXTS.fullmatch(cell):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                if all(isinstance(text, str) for text in unwrapped(parse(cell))):
                    return [text.encode(errors="ignore").decode() for text in unwrapped(parse(cell))]
    return [cell]

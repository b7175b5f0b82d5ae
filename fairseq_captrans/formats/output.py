"""The formats in which captions are written."""

from __future__ import annotations

import csv
import json
from collections.abc import Collection, Iterable
from itertools import starmap
from pathlib import Path
from typing import TextIO

from fairseq_captrans.formats.authorship import WRITTEN_BY, machine_mark
from fairseq_captrans.formats.formulas import guard_formulas
from fairseq_captrans.formats.results import Caption
from fairseq_captrans.formats.workbook_output import MOST_ROWS, write_workbook
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.vision.names import coco_id

Captions = Iterable[tuple[str, Caption]]

FORMATS = ("text", "jsonl", "coco", "csv", "xlsx")
WITH_CONFIDENCE = ("jsonl", "csv", "xlsx")
_BY_SUFFIX = {".jsonl": "jsonl", ".json": "coco", ".csv": "csv", ".xlsx": "xlsx"}
_COLUMNS = ("image", "caption", "pivot", "score", WRITTEN_BY, "confidence")


def format_for(path: Path | None) -> str:
    if path and path.suffix.lower() in (".xls", ".xlsm", ".ods"):
        raise UserError("captions are not written as this kind of workbook", "Let the name end in .xlsx or .csv.", path)
    return _BY_SUFFIX.get(path.suffix.lower(), "text") if path else "text"


def check_names(photos: Collection[str], format: str) -> None:
    if format == "xlsx" and len(photos) >= MOST_ROWS:
        raise UserError(f"a workbook has room for only {MOST_ROWS - 1:,} photos", "Write csv or jsonl.")
    by_id: dict[int | str, str] = {}
    for photo in photos if format == "coco" else ():
        if (other := by_id.setdefault(_image_id(photo), photo)) != photo:
            raise UserError(f"this photo and {other} would have one COCO id", "Rename one, or write jsonl.", photo)


def write_captions(captions: Captions, format: str, file: TextIO) -> None:
    """Write each photo's name and caption as it arrives."""
    {"text": _text, "jsonl": _jsonl, "coco": _coco, "csv": _csv, "xlsx": _xlsx}[format](captions, file)


def as_field(text: str) -> str:
    """For a line of tab-separated text."""
    return text.replace("\t", "\\t").replace("\n", "\\n").replace("\r", "\\r")


def _text(captions: Captions, file: TextIO) -> None:
    for photo, caption in captions:
        file.write(f"{as_field(photo)}\t{caption.caption}\n")


def _jsonl(captions: Captions, file: TextIO) -> None:
    for photo, caption in captions:
        record = {"image": photo, **caption.as_json(), WRITTEN_BY: machine_mark(caption.caption)}
        file.write(_in_unicode(json.dumps(record, ensure_ascii=False)) + "\n")


def _coco(captions: Captions, file: TextIO) -> None:
    """In ASCII, since pycocotools opens files in the system's encoding."""
    file.write("[")
    for count, (photo, caption) in enumerate(captions):
        record = {"image_id": _image_id(photo), "image": photo, "caption": caption.caption}
        record[WRITTEN_BY] = machine_mark(caption.caption)
        file.write(("," if count else "") + "\n" + json.dumps(record))
    file.write("\n]\n")


def _csv(captions: Captions, file: TextIO) -> None:
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    file.write(",".join(_COLUMNS) + "\r\n")
    for photo, caption in captions:
        writer.writerow(guard_formulas(cell) if isinstance(cell, str) else cell for cell in _row(photo, caption))


def _xlsx(captions: Captions, file: TextIO) -> None:
    write_workbook(dict(zip(_COLUMNS, (40, 70, 70, 10, 20, 12), strict=True)), starmap(_row, captions), file.buffer)


def _row(photo: str, own: Caption) -> list[str | float]:
    confidence = "" if own.confidence is None else own.confidence
    return [
        _in_unicode(photo),
        own.caption,
        own.pivot or "",
        round(own.score, 4),
        machine_mark(own.caption),
        confidence,
    ]


def _image_id(photo: str) -> int | str:
    number = coco_id(photo)
    return Path(photo).name if number is None else number


def _in_unicode(text: str) -> str:
    """A file's name may hold bytes that are no UTF-8. They become escapes, which JSON reads back as they were."""
    return text.encode(errors="backslashreplace").decode()

"""Reading caption files that name their photos."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from fairseq_captrans.corpus.lines import format_suffix, read_lines, read_text
from fairseq_captrans.errors import UserError
from fairseq_captrans.vision.photos import PHOTO_SUFFIXES

_SUFFIX = "|".join(sorted(suffix[1:] for suffix in PHOTO_SUFFIXES))
# "7.jpg", "7.jpg#0" or "7.jpg#zhc#0", then a tab and the caption. After an index, spaces will do for the tab.
_NAMED_LINE = re.compile(rf"([^\t]+?\.(?:{_SUFFIX}))(?:(?:#\w+)+(?:\s+|$)|\t)(.*)", re.IGNORECASE | re.DOTALL)
_PHOTO_KEYS = ("image", "file_name", "filename", "image_id")
_TABLE_SUFFIXES = (".csv", ".xlsx", ".xls", ".ods", ".tmx", ".zip")
_FORMATS = 'COCO\'s annotations or results, JSON lines with "image" and "caption", or lines of "photo<TAB>caption"'


class Caption(NamedTuple):
    photo: str
    text: str
    line: int | None  # None in a JSON document
    id: str | None = None  # what COCO's result files call the photo


def names_its_photos(path: Path) -> bool:
    if format_suffix(path) in _TABLE_SUFFIXES:
        raise UserError("this kind of file cannot be read", f"Save it as one sentence a line, or as {_FORMATS}.", path)
    if format_suffix(path) in (".json", ".jsonl"):
        return True
    # Not the first line alone: that may be a title or a header, which is then refused rather than taken for a caption.
    for line in islice(filter(str.strip, read_lines(path)), 5):
        if _NAMED_LINE.match(line) or line.startswith('{"'):
            return True
    return False


def read_captions(path: Path) -> Iterator[Caption]:
    if format_suffix(path) == ".json":
        return _read_json(path)
    return _read_line_by_line(path)


def find_line(path: Path, photo: str) -> int | None:
    """The first line of a JSON document that names `photo`. The parser does not tell, and only errors need it."""
    spellings = (json.dumps(photo), json.dumps(photo, ensure_ascii=False), photo)
    lines = list(read_lines(path))
    return next((number for name in spellings for number, line in enumerate(lines, 1) if name in line), None)


def _read_line_by_line(path: Path) -> Iterator[Caption]:
    for number, line in enumerate(read_lines(path), 1):
        if line.lstrip().startswith("{"):
            yield from _from_record(_parse(line, path, number), path, number)
        elif found := _NAMED_LINE.match(line):
            yield Caption(found[1].strip(), found[2].strip(), number)
        elif line.strip():
            raise UserError("this line does not begin with a photo's name", f"Use {_FORMATS}.", path, number)


def _read_json(path: Path) -> Iterator[Caption]:
    document = _parse(read_text(path), path, 1)
    if isinstance(document, list):
        for record in document:
            yield from _from_record(record, path, None)
        return
    try:
        names = {str(image["id"]): image.get("file_name") or str(image["id"]) for image in document["images"]}
        annotations = [(str(entry["image_id"]), entry["caption"]) for entry in document["annotations"]]
    except (KeyError, TypeError, AttributeError) as error:
        raise UserError(f"this is not a COCO caption file (it lacks {error})", f"Use {_FORMATS}.", path) from error
    for photo_id, text in annotations:
        if photo_id not in names or not isinstance(text, str):
            problem = "its caption is not text" if photo_id in names else 'that id is not among the "images"'
            raise UserError(
                f"an annotation has the image_id {photo_id}, but {problem}",
                "Correct or remove the annotation.",
                path,
                find_line(path, f'"image_id": {photo_id}'),
            )
        yield Caption(names[photo_id], text, None, photo_id)


def _from_record(record: Any, path: Path, line: int | None) -> Iterator[Caption]:
    fields = record if isinstance(record, dict) else {}
    photo = next((fields[key] for key in _PHOTO_KEYS if key in fields), None)
    texts = fields.get("caption")
    texts = texts if isinstance(texts, list) else [texts]
    if not isinstance(photo, str | int) or not all(isinstance(text, str) for text in texts):
        raise UserError(f"this entry lacks a photo or a caption: {str(record)[:80]}", f"Use {_FORMATS}.", path, line)
    for text in texts:
        yield Caption(str(photo), text, line, str(fields["image_id"]) if "image_id" in fields else None)


def _parse(text: str, path: Path, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        remedy = "Correct it there. A file with one object a line must end in .jsonl."
        raise UserError(f"this is not valid JSON ({error.msg})", remedy, path, first_line + error.lineno - 1) from error

"""The formats in which captions are written."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from fairseq_captrans.inference.loading import Caption

FORMATS = ("text", "jsonl", "coco")

# "42.jpg", "000000000042.jpg" or "COCO_val2014_000000000042.jpg"
_NUMBERED_PHOTO = re.compile(r"(?:COCO_\w+_)?([0-9]+)")


def write_captions(captions: Iterable[tuple[str, Caption]], format: str, file: TextIO) -> None:
    """Write each photo's name and caption as it arrives."""
    if format == "coco":
        file.write("[")
    for count, (photo, caption) in enumerate(captions):
        if format == "text":
            one_line = photo.replace("\t", "\\t").replace("\n", "\\n")
            file.write(f"{one_line}\t{caption.caption}\n")
        elif format == "jsonl":
            record = {"image": photo, "caption": caption.caption, "pivot": caption.pivot, "score": caption.score}
            file.write(json.dumps(record, ensure_ascii=False) + "\n")
        else:  # in ASCII, since pycocotools opens files in the system's encoding
            record = {"image_id": _coco_id(photo), "image": photo, "caption": caption.caption}
            file.write(("," if count else "") + "\n" + json.dumps(record))
    if format == "coco":
        file.write("\n]\n")


def _coco_id(photo: str) -> int | str:
    numbered = _NUMBERED_PHOTO.fullmatch(Path(photo).stem)
    return int(numbered[1]) if numbered else Path(photo).name

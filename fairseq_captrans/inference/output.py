"""The formats in which captions are written."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from fairseq_captrans.vision.names import coco_id

if TYPE_CHECKING:
    from fairseq_captrans.inference.loading import Caption

FORMATS = ("text", "jsonl", "coco")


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
    number = coco_id(photo)
    return Path(photo).name if number is None else number

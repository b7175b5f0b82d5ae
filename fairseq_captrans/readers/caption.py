"""One caption of one photo, as every reader gives it."""

from __future__ import annotations

from typing import NamedTuple


class Caption(NamedTuple):
    photo: str
    text: str
    line: int | None  # None in a JSON document
    id: str | None = None  # what COCO's result files call the photo

"""The photos under review, by the names that `learn` gives them."""

from __future__ import annotations

import io
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.progress import say
from fairseq_captrans.vision.images import open_photo
from fairseq_captrans.vision.names import tidy_name
from fairseq_captrans.vision.photo_index import PhotoIndex
from fairseq_captrans.vision.photos import Photo, no_photos, photos_below

_UNWRITABLE = re.compile("[\0-\x1f\udc80-\udcff]")  # line breaks, and bytes that are no UTF-8


class Album:
    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise UserError("this is not a folder", "Give the folder of the photos.", folder)
        self.folder = folder
        self._places: dict[str, str] = {}  # in the folder, by name
        self.names = self._places.keys()
        for raw_name, place in photos_below(folder):
            name = tidy_name(raw_name)
            if _UNWRITABLE.search(name) or name in self.names:
                say(f"warning: {str(folder / place)!a} is left out, since a table cannot tell its name. Rename it.")
            else:
                self._places[name] = place
        if not self.names:
            raise no_photos([folder])
        self._top = next(iter(self.names)).partition("/")[0]

    def photo(self, name: str) -> Photo:
        return Photo(self.folder / self._places[name], name)

    def find(self, written: str) -> str | None:
        """The name of the photo that a table means. The usual spellings need no index, which takes seconds to build."""
        if written in self.names:
            return written
        name = tidy_name(written)
        for usual in (name, f"{self._top}/{name}", name[name.rfind(f"/{self._top}/") + 1 :]):
            if usual in self.names:
                return usual
        with suppress(UserError):
            if name and (place := self._index.find(name)) is not None:
                return self._index.names[place]
        return None

    def jpeg(self, name: str, side: int) -> bytes:
        """Made anew from the pixels, so any browser shows it, and it does not say where it was taken."""
        image, file = open_photo(self.photo(name), least_side=side * 9 // 16), io.BytesIO()
        image.thumbnail((side, side))
        image.info = {}
        image.save(file, "JPEG", quality=88)
        return file.getvalue()

    @cached_property
    def _index(self) -> PhotoIndex:
        return PhotoIndex(list(self.names))

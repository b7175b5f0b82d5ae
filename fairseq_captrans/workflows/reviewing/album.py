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
from fairseq_captrans.vision.photos import Photo, find_photos, no_photos

_UNWRITABLE = re.compile("[\0-\x1f\udc80-\udcff]")  # line breaks, and bytes that are no UTF-8


class Album:
    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise UserError("this is not a folder", "Give the folder of the photos.", folder)
        self.folder = folder
        self.photos: dict[str, Photo] = {}
        for photo in find_photos([folder]):
            name = tidy_name(photo.name)
            if _UNWRITABLE.search(name) or name in self.photos:
                say(f"warning: {str(photo.path)!a} is left out, since a table cannot tell its name. Rename it.")
            else:
                self.photos[name] = photo
        if not self.photos:
            raise no_photos([folder])
        self._top = next(iter(self.photos)).partition("/")[0]

    def find(self, written: str) -> str | None:
        """The name of the photo that a table means. The usual spellings need no index, which takes seconds to build."""
        if written in self.photos:
            return written
        name = tidy_name(written)
        for usual in (name, f"{self._top}/{name}", name[name.rfind(f"/{self._top}/") + 1 :]):
            if usual in self.photos:
                return usual
        with suppress(UserError):
            if name and (place := self._index.find(name)) is not None:
                return self._index.names[place]
        return None

    def jpeg(self, name: str, side: int) -> bytes:
        """Made anew from the pixels, so any browser shows it, and it does not say where it was taken."""
        image, file = open_photo(self.photos[name]), io.BytesIO()
        image.thumbnail((side, side))
        image.info = {}
        image.save(file, "JPEG", quality=88)
        return file.getvalue()

    @cached_property
    def _index(self) -> PhotoIndex:
        return PhotoIndex(list(self.photos))

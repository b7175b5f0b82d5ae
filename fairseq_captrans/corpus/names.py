"""Matching a photo's name, as a caption file writes it, to one of the photos at hand."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from fairseq_captrans.errors import UserError
from fairseq_captrans.vision.photos import PHOTO_SUFFIXES

_FLICKR_NAME = re.compile(r"(\d+)_[0-9a-f]{10}")


class PhotoIndex:
    """Finds a photo by its file's name, with or without the extension. Folders choose among namesakes."""

    def __init__(self, names: Sequence[str], identity: Callable[[int], Hashable] = int) -> None:
        """Photos with the same `identity`, such as a digest of their content, may stand for each other."""
        self.names = names
        self._identity = identity
        self._by_stem: dict[str, list[int]] = defaultdict(list)
        for index, name in enumerate(names):
            self._by_stem[_split(name)[1]].append(index)

    def find(self, name: str) -> int | None:
        folders, stem, suffix = _split(name)
        agreement = {}
        for index in self._by_stem.get(stem, ()):
            their_folders, _, their_suffix = _split(self.names[index])
            if suffix == their_suffix or not suffix or not their_suffix:
                agreement[index] = _shared_ending(folders, their_folders)
        if not agreement:
            return None
        most = max(agreement.values())
        best = [index for index, shared in agreement.items() if shared == most]
        if len(best) > 1 and len(set(map(self._identity, best))) > 1:
            raise UserError(
                f"{name!r} could be any of these photos: {', '.join(self.names[index] for index in best[:4])}",
                f"Write enough of its path to tell them apart, such as {self.names[best[0]]!r}.",
            )
        return best[0]


def stem(name: str) -> str:
    return _split(name)[1]


def flickr_id(name: str) -> str | None:
    """Flickr8k calls "1000268201_693b08cb0e.jpg" the photo that Flickr30K and Multi30K call "1000268201.jpg"."""
    found = _FLICKR_NAME.fullmatch(stem(name))
    return found[1] if found else None


def _split(name: str) -> tuple[list[str], str, str]:
    """The folders, the stem and the extension. macOS stores accents decomposed, and Windows writes backslashes."""
    *folders, file = unicodedata.normalize("NFC", name.strip()).replace("\\", "/").split("/")
    file = re.sub(r"(?<=\w)(#\w+)*#\d+$", "", file)
    stem, dot, suffix = file.rpartition(".")
    if f"{dot}{suffix}".lower() in PHOTO_SUFFIXES:
        return folders, stem, suffix.lower()
    return folders, file, ""


def _shared_ending(one: list[str], other: list[str]) -> int:
    pairs = list(zip(reversed(one), reversed(other), strict=False))
    return next((count for count, (a, b) in enumerate(pairs) if a != b), len(pairs))

"""Matching a photo's name, as a caption file writes it, to one of the photos at hand."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from itertools import pairwise

from fairseq_captrans.support.errors import UserError
from fairseq_captrans.vision.names import Name, as_uploaded, coco_id, flickr_id, name_before_upload, parse_name

# "val", "valid", "validation" and "dev" are one split, so they capture alike.
_SPLIT = re.compile(r"(?<![a-z])(?:(train|test)(?:ing)?|val|valid|validation|dev)(?![a-z])")
# A name that tells no two sets apart.
_ANY_FOLDER = re.compile(
    r"\.*|data(?:set)?|files|(?:image|img|photo|foto|picture|pic)s?|bilder|im[aá]genes|фото|图片|照片"
)
# As in a data set's ids, but not in a camera's IMG_0001. COCO's have twelve digits, with their leading zeros.
_UNIQUE_NUMBER = re.compile(r"[1-9](?:\D*\d){5}|\d{12}")


class PhotoIndex:
    """Finds a photo by its file's name, with or without the extension. Folders and case choose among namesakes."""

    def __init__(self, names: Sequence[str], identity: Callable[[int], Hashable] = int) -> None:
        """Photos with the same `identity`, such as a digest of their content, may stand for each other."""
        self.names = names
        self._identity = identity
        self._places: dict[Hashable, list[int]] = defaultdict(list)
        self._uploads: dict[Hashable, list[int]] = defaultdict(list)
        self._folders: set[str] = set()
        for place, name in enumerate(names):
            parsed = parse_name(name)
            self._folders.update(map(str.casefold, parsed.folders))
            self._places[parsed.stem.casefold(), parsed.box].append(place)
            if (number := coco_id(name)) is not None:
                self._places[number, parsed.box].append(place)
            if original := name_before_upload(name):
                self._uploads[as_uploaded(parse_name(original).stem), parsed.box].append(place)

    def find(self, name: str) -> int | None:
        wanted, places = parse_name(name), self._namesakes(name)
        if not places:  # either side may be Label Studio's
            original = name_before_upload(name)
            wanted = parse_name(original or name)
            places = (self._as_uploaded if original else self._uploads).get((as_uploaded(wanted.stem), wanted.box), [])
        fits = {place: fit for place in places if (fit := self._fit(wanted, parse_name(self.names[place])))}
        if not fits:
            return None
        best_fit = max(fits.values())
        best = [place for place, fit in fits.items() if fit == best_fit]
        if len(best) > 1 and len(set(map(self._identity, best))) > 1:
            example = next(reversed(parse_name(self.names[best[0]]).folders), "train")
            raise UserError(
                f"{name!r} could be any of these photos: {', '.join(self.names[place] for place in best[:4])}",
                f"Write enough of its path to tell them apart, such as {self.names[best[0]]!r}. "
                f'Or give the section a folder that all its names lie in: folder = "{example}".',
            )
        return best[0]

    def why_not(self, name: str) -> str:
        """For a name that is not found: a clause on the photo that differs only in its folder, if there is one."""
        bare = name.rpartition("/")[2]
        near = (self.names[place] for place in self._namesakes(bare))
        other = next((own for own in near if parse_name(own).suffix in (parse_name(bare).suffix, "")), None)
        if not other:
            return ""
        return f" ({other!r} lies in another folder. If it is the same photo, take the folder out of the name)"

    def has_folder(self, name: str) -> bool:
        return name.casefold() in self._folders

    @cached_property
    def _as_uploaded(self) -> dict[Hashable, list[int]]:
        places: dict[Hashable, list[int]] = defaultdict(list)
        for place, parsed in enumerate(map(parse_name, self.names)):
            places[as_uploaded(parsed.stem), parsed.box].append(place)
        return places

    def _namesakes(self, name: str) -> list[int]:
        wanted = parse_name(name)
        places = self._places.get((wanted.stem.casefold(), wanted.box))
        if not places and not wanted.suffix:  # a bare id, which has lost its leading zeros
            places = self._places.get((coco_id(name), wanted.box))
        return places or []

    def _fit(self, wanted: Name, found: Name) -> tuple[int, bool] | None:
        """How many folders agree, counted from the file, and whether the case does. None if it is another photo."""
        if wanted.suffix and found.suffix and wanted.suffix != found.suffix:
            return None
        if wanted.folders and found.folders and self._lies_elsewhere(wanted, found):
            return None
        pairs = list(zip(reversed(wanted.folders), reversed(found.folders), strict=False))
        agreeing = next((count for count, (a, b) in enumerate(pairs) if a.casefold() != b.casefold()), len(pairs))
        return agreeing, wanted.stem == found.stem

    def _lies_elsewhere(self, wanted: Name, found: Name) -> bool:
        """A path from someone's own disk is let go, but a missing train/1.jpg must not be taken for val/1.jpg."""
        written, actual = ([folder.casefold() for folder in name.folders] for name in (wanted, found))
        if self.has_folder(written[-1]) and written[-1] not in actual:
            return True
        if _UNIQUE_NUMBER.search(wanted.stem):
            return False
        splits = [_splits(written, actual), _splits(actual, written)]
        if all(splits):
            return splits[0].isdisjoint(splits[1])
        # As cats/1.jpg is not photos/dogs/1.jpg. The first folder of a photo at hand is the one that the user gave.
        if len(actual) == 1 or any(
            _starts_elsewhere(path) or _ANY_FOLDER.fullmatch(path[-1]) for path in (written, actual)
        ):
            return False
        return not (_is_among(written[-1], actual) or _is_among(actual[-1], written))


def _splits(folders: list[str], others: list[str]) -> set[str]:
    """Far up someone's own disk, as in /home/val and /dev/projects/birds, such a word names no split."""
    if _starts_elsewhere(folders):
        telling = [folder for above, folder in pairwise(["", *folders]) if above not in ("home", "users")]
        telling = [folder for folder in telling if folder not in others or _SPLIT.search(folder)]
        folders = [folder for folder in telling if not _ANY_FOLDER.fullmatch(folder)][-1:]
    return {split for folder in folders for split in _SPLIT.findall(folder)}


def _starts_elsewhere(folders: list[str]) -> bool:
    return folders[0] in ("", "..", "~") or folders[0].endswith(":")


def _is_among(folder: str, others: list[str]) -> bool:
    """A copy may have a word more in its name, as "flickr30k-images" and "birds_small" have."""
    return any(re.search(rf"(?<![^\W_]){re.escape(folder)}(?![^\W_])", other) for other in others)


class IdIndex(PhotoIndex):
    """For imported features, which know a photo by its id: 42 is "COCO_val2014_000000000042.jpg" and "42.jpg"."""

    def _namesakes(self, name: str) -> list[int]:
        wanted = parse_name(name)
        number = coco_id(name)
        places = self._places.get((wanted.stem.casefold() if number is None else number, wanted.box))
        if not places and (on_flickr := flickr_id(name)):
            places = self._places.get((int(on_flickr), wanted.box))
        return places or []

    def _fit(self, wanted: Name, found: Name) -> tuple[int, bool] | None:
        """COCO and Flickr30K share some ids. Only a folder tells them apart, wherever in the path it stands."""
        named = {folder.casefold() for folder in wanted.folders if self.has_folder(folder)}
        agreeing = len(named.intersection(map(str.casefold, found.folders)))
        return None if named and not agreeing else (agreeing, True)

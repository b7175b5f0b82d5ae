"""Finding photos on disk, and telling them apart."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from PIL.Image import Image

from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.memo import remembered_digest
from fairseq_captrans.support.progress import say
from fairseq_captrans.vision.names import PHOTO_SUFFIXES, Box

_STRAY_PREFIXES = (".", "__MACOSX", "@eaDir")  # hidden files, and the thumbnails of macOS and Synology
_FILE_DIGITS = 48


@dataclass(frozen=True)
class Photo:
    path: Path
    name: str = ""
    """The path from the given folder down, that folder included: the photo's name in a feature store."""
    box: Box | None = None
    picture: Image | None = field(default=None, compare=False)
    """Of a photo that is in memory, whose path then only names it."""
    content: bytes | None = field(default=None, compare=False, repr=False)
    """Likewise, of a file that is in memory and not yet decoded."""


def find_photos(paths: Iterable[Path]) -> Iterator[Photo]:
    """Yield each given file, and the photos below each given folder in a stable order."""
    for path in paths:
        if path.is_dir():
            yield from (Photo(path / place, name) for name, place in photos_below(path))
        elif path.exists():
            yield Photo(path, "/".join(Path(os.path.abspath(path)).parts[1:][-2:]))
        else:
            raise UserError("no such photo or folder", "Check the path.", path)


def photos_below(folder: Path) -> Iterator[tuple[str, str]]:
    """Each photo's name, and its path from `folder`. As text, since making a `Path` takes longer than finding it."""
    top = "".join(f"{name}/" for name in Path(os.path.abspath(folder)).parts[1:][-1:])
    return ((top + place, place) for place in _places_below(folder, _has_photo_suffix))


def no_photos(places: Sequence[Path | str]) -> UserError:
    kinds = ", ".join(sorted(PHOTO_SUFFIXES))
    return UserError("no photos here", f"Photos are files that end in one of {kinds}.", ", ".join(map(str, places)))


def content_digest(photo: Photo) -> str:
    """The file's SHA-256: a photo's identity, whatever its name. For a part, the box makes the last digits."""
    try:
        if not photo.path.is_file():
            raise OSError("it is not an ordinary file")
        digest = remembered_digest(photo.path)
    except OSError as error:
        raise unreadable(photo.path, error) from error
    if photo.box is None:
        return digest
    return digest[:_FILE_DIGITS] + hashlib.sha256(repr(photo.box).encode()).hexdigest()[_FILE_DIGITS:]


def file_of(digest: str) -> str:
    """What the digests of a photo and of all its parts have in common."""
    return digest[:_FILE_DIGITS]


def unreadable(path: Path, cause: Exception) -> UserError:
    remedy = "Check its name. If it is damaged, replace it with a whole JPEG or PNG, or remove it."
    return UserError(f"cannot read this photo ({cause})", remedy, path)


def files_below(folder: Path, wanted: Callable[[str], bool]) -> Iterator[Path]:
    """Those with a `wanted` name. Links are followed, except back into a folder that holds them."""
    return (folder / place for place in _places_below(folder, wanted))


def _places_below(folder: Path, wanted: Callable[[str], bool], above: frozenset[Path] = frozenset()) -> Iterator[str]:
    if folder.resolve() in above:
        return
    if above and not os.access(folder, os.R_OK | os.X_OK):  # such as a disk's lost+found
        say(f"warning: {folder} may not be read, and is passed over")
        return
    with os.scandir(folder) as entries:
        listed = sorted((entry.is_dir(), entry.name) for entry in entries if not entry.name.startswith(_STRAY_PREFIXES))
    for is_folder, name in listed:
        if is_folder:
            yield from (f"{name}/{place}" for place in _places_below(folder / name, wanted, above | {folder.resolve()}))
        elif wanted(name):
            yield name


def _has_photo_suffix(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in PHOTO_SUFFIXES

"""Finding photos on disk and decoding them."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fairseq_captrans.errors import UserError

PHOTO_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"})


@dataclass(frozen=True)
class Photo:
    path: Path
    name: str
    """The path from the given folder down, that folder included: the photo's name in a feature store."""


def find_photos(paths: Iterable[Path]) -> Iterator[Photo]:
    """Yield each given file, and the photos below each given folder in a stable order."""
    for path in paths:
        if path.is_dir():
            top = Path(os.path.abspath(path)).name
            for file in _photos_below(path):
                yield Photo(file, (top / file.relative_to(path)).as_posix())
        elif path.exists():
            yield Photo(path, "/".join(Path(os.path.abspath(path)).parts[1:][-2:]))
        else:
            raise UserError("no such photo or folder", "Check the path.", path)


def count_photos(paths: Sequence[Path]) -> int:
    """How many `find_photos` yields. It is an error if there are none."""
    count = sum(1 for _ in find_photos(paths))
    if count == 0:
        kinds = ", ".join(sorted(PHOTO_SUFFIXES))
        raise UserError("no photos here", f"Photos are files that end in one of {kinds}.", ", ".join(map(str, paths)))
    return count


def _photos_below(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(files):
            if not name.startswith(".") and os.path.splitext(name)[1].lower() in PHOTO_SUFFIXES:
                yield Path(parent, name)


def content_digest(path: Path) -> str:
    """The SHA-256 of the file: a photo's identity, whatever its name."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise _unreadable(path, error) from error


def open_photo(path: Path) -> Image.Image:
    try:
        with Image.open(path) as image:
            return as_displayed(image)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise _unreadable(path, error) from error


def as_displayed(image: Image.Image) -> Image.Image:
    """The picture as a viewer shows it: upright, 8-bit RGB, transparency on white."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):  # Pillow's own conversion would clip everything above 255
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _unreadable(path: Path, cause: Exception) -> UserError:
    return UserError(f"cannot read this photo ({cause})", "Replace it with a whole JPEG or PNG, or remove it.", path)

"""Decoding a photo into the picture that a viewer shows."""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin

from fairseq_captrans.vision.names import Box
from fairseq_captrans.vision.photos import Photo, unreadable

MOST_PIXELS = 128_000_000
MOST_JPEG_PIXELS = 256_000_000  # the largest phones take 200 million, and a JPEG can be decoded at an eighth of that
SIDE_ENOUGH_FOR_ANY_ENCODER = 900

# Not every format that Pillow knows: for PostScript, under whatever name, it would run a program.
_FORMATS = ("PNG", "WEBP", "HEIF", "AVIF", "BMP", "GIF", "TIFF")
_TURNS: dict[object, str] = dict(
    enumerate(
        ["FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM", "TRANSPOSE", "ROTATE_270", "TRANSVERSE", "ROTATE_90"], 2
    )
)


def in_memory(image: Image.Image) -> Photo:
    """Decoded at once: the caller may close its file, and the decoding threads may get one image twice."""
    name = Path(os.fsdecode(getattr(image, "filename", "")) or "(a PIL image)")
    try:
        if not image.width * image.height:
            raise ValueError("it has no pixels")
        return Photo(name, picture=as_displayed(image))
    except Exception as error:
        raise unreadable(name, error) from error


def open_photo(photo: Photo) -> Image.Image:
    if photo.picture is not None:
        return photo.picture
    try:
        if not photo.path.is_file():
            raise OSError("it is not an ordinary file" if photo.path.exists() else "it does not exist")
        with photo.path.open("rb") as file:
            image = as_displayed(_open(file, whole_size=photo.box is not None))
        return image if photo.box is None else _crop(image, photo.box)
    except Exception as error:  # a damaged file raises whatever its decoder does
        raise unreadable(photo.path, error) from error


def as_displayed(image: Image.Image) -> Image.Image:
    """Upright, 8-bit RGB, with transparency on white."""
    image = _upright(image)
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip everything above 255
        levels = np.asarray(image, dtype=np.float32)
        white = next((top for top in (1, 255) if image.mode == "F" and levels.max() <= top), 65535)
        image = Image.fromarray((levels * (255 / white)).clip(0, 255).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _upright(image: Image.Image) -> Image.Image:
    """Not `ImageOps.exif_transpose`, which also rewrites the other tags and fails on a camera's faulty ones."""
    image.load()  # a TIFF is turned as it loads, and loses its tag
    try:
        turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation))
    except Exception:  # a viewer would show it unturned
        turn = None
    return image if turn is None else image.transpose(Image.Transpose[turn])


def _open(file: IO[bytes], *, whole_size: bool) -> Image.Image:
    is_jpeg = file.read(3) == b"\xff\xd8\xff"
    file.seek(0)
    try:
        # Directly, because `Image.open` has a lower limit on pixels, which only a global setting would raise.
        image = JpegImagePlugin.JpegImageFile(file) if is_jpeg else Image.open(file, formats=_known_formats())
    except Image.UnidentifiedImageError:
        raise ValueError("it is not a picture of a known kind") from None
    limit = MOST_JPEG_PIXELS if is_jpeg else MOST_PIXELS
    if image.width * image.height > limit:
        raise ValueError(f"it has {image.width:,} x {image.height:,} pixels, and the limit is {limit:,} in all")
    if is_jpeg and not whole_size:
        image.draft(None, (SIDE_ENOUGH_FOR_ANY_ENCODER, SIDE_ENOUGH_FOR_ANY_ENCODER))
    return image


@cache
def _known_formats() -> list[str]:
    import pillow_heif

    pillow_heif.register_heif_opener()
    Image.init()
    return [name for name in _FORMATS if name in Image.OPEN]


def _crop(image: Image.Image, box: Box) -> Image.Image:
    x, y, width, height = box
    left, top, right, bottom = max(x, 0), max(y, 0), min(x + width, image.width), min(y + height, image.height)
    if left >= right or top >= bottom:
        raise ValueError(f"the box {x}, {y}, {width}, {height} holds none of its {image.width} x {image.height} pixels")
    return image.crop((left, top, right, bottom))

"""Decoding a photo into the picture that a viewer shows."""

from __future__ import annotations

import io
import math
import os
import threading
import warnings
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin

from fairseq_captrans.support.errors import UserError
from fairseq_captrans.vision.names import Box
from fairseq_captrans.vision.photos import Photo, unreadable
from fairseq_captrans.vision.unended_jpeg import load_unended

MOST_PIXELS = 128_000_000
MOST_JPEG_PIXELS = 256_000_000  # the largest phones take 200 million, and a JPEG can be decoded at an eighth of that
SIDE_ENOUGH_FOR_ANY_ENCODER = 900
LARGE_PHOTO_PIXELS, SHRUNK_PIXELS = 32_000_000, 4_000_000
ROWS_OF_A_STRIP = 64  # after shrinking

_SHRINK = "Shrink it. About 2,000 pixels a side are enough for any encoder."
_one_large_photo_at_a_time = threading.Lock()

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


def open_photo(photo: Photo, least_side: int = SIDE_ENOUGH_FOR_ANY_ENCODER) -> Image.Image:
    """A whole JPEG is decoded at a half, a quarter or an eighth of its size, if both sides stay `least_side` long."""
    if photo.picture is not None:
        return photo.picture
    try:
        if photo.content is None and not photo.path.is_file():
            raise OSError("it is not an ordinary file" if photo.path.exists() else "it does not exist")
        with photo.path.open("rb") if photo.content is None else io.BytesIO(photo.content) as file:
            image = _decode(file, least_side if photo.box is None else None)
        return image if photo.box is None else _crop(image, photo.box)
    except Image.DecompressionBombError as error:
        raise UserError(f"this photo is too large: {error}", _SHRINK, photo.path) from error
    except Exception as error:  # a damaged file raises whatever its decoder does
        raise unreadable(photo.path, error) from error


def as_displayed(image: Image.Image, *, whole_size: bool = False) -> Image.Image:
    """Upright, 8-bit RGB, with transparency on white. A large photo is shrunk, unless its `whole_size` is needed."""
    image.load()  # a TIFF is turned as it loads, and loses its tag
    turn, white = _turn(image), _white_level(image)
    if _is_large(image):
        shown = _in_strips(image, white, 1 if whole_size else math.isqrt(image.width * image.height // SHRUNK_PIXELS))
    else:
        shown = _as_rgb(image, white)
    return shown if turn is None else shown.transpose(Image.Transpose[turn])


def _is_large(image: Image.Image) -> bool:
    return image.width * image.height > LARGE_PHOTO_PIXELS


def _in_strips(image: Image.Image, white: int, factor: int) -> Image.Image:
    """Converting the whole photo at once would hold four copies of it."""
    shown = Image.new("RGB", (math.ceil(image.width / factor), math.ceil(image.height / factor)))
    for top in range(0, image.height, factor * ROWS_OF_A_STRIP):
        strip = image.crop((0, top, image.width, min(top + factor * ROWS_OF_A_STRIP, image.height)))
        shown.paste(_as_rgb(strip, white).reduce(factor), (0, top // factor))
    return shown


def _white_level(image: Image.Image) -> int:
    """Files of 32-bit numbers do not say what their range is, so the brightest pixel must."""
    ranges = {"I": [255], "F": [1, 255]}.get(image.mode, [])
    return next((top for top in ranges if np.max(image.getextrema()) <= top), 65535)


def _as_rgb(image: Image.Image, white: int) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip everything above 255
        levels = np.asarray(image, dtype=np.float32)
        image = Image.fromarray((levels * (255 / white)).clip(0, 255).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _turn(image: Image.Image) -> str | None:
    """Not `ImageOps.exif_transpose`, which also rewrites the other tags and fails on a camera's faulty ones."""
    try:
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation))
    except Exception:  # a viewer would show it unturned
        return None


def _decode(file: IO[bytes], least_side: int | None) -> Image.Image:
    """Without `least_side`, at its whole size."""
    image = _open(file, least_side)
    with _one_large_photo_at_a_time if _is_large(image) else nullcontext():
        try:
            image.load()
        except OSError:
            if image.format != "JPEG":
                raise
            image = load_unended(file, lambda mended: _open(mended, least_side))
        return as_displayed(image, whole_size=least_side is None)


def open_undecoded(file: IO[bytes]) -> Image.Image:
    """For its metadata."""
    return _open(file, None)


def _open(file: IO[bytes], least_side: int | None) -> Image.Image:
    is_jpeg = file.read(3) == b"\xff\xd8\xff"
    file.seek(0)
    # The limits here replace Pillow's. `catch_warnings` is not safe in threads; a program's own filters come first.
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning, append=True)
    try:
        # Directly, because `Image.open` has a lower limit on pixels, which only a global setting would raise.
        image = JpegImagePlugin.JpegImageFile(file) if is_jpeg else Image.open(file, formats=_known_formats())
    except Image.UnidentifiedImageError:
        raise ValueError("it is not a picture of a known kind") from None
    except Image.DecompressionBombError:
        raise Image.DecompressionBombError(f"it is far over the limit of {MOST_PIXELS:,} pixels") from None
    limit = MOST_JPEG_PIXELS if is_jpeg else MOST_PIXELS
    if image.width * image.height > limit:
        size = f"{image.width:,} x {image.height:,}"
        raise Image.DecompressionBombError(f"it has {size} pixels, and the limit is {limit:,} in all")
    if is_jpeg and least_side:
        image.draft(None, (least_side, least_side))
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

"""The forms in which a program may give a photo to `Captioner`."""

from __future__ import annotations

import io
from os import PathLike
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeAlias

import numpy as np
from PIL import Image

from fairseq_captrans.support.errors import UserError
from fairseq_captrans.vision.images import in_memory
from fairseq_captrans.vision.photos import Photo, unreadable

if TYPE_CHECKING:
    from torch import Tensor

Input: TypeAlias = (
    "str | PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Image.Image | Photo | np.ndarray | Tensor"
)
"""A photo's path, its file, its picture or its pixels; or its features (regions, width) from the model's encoder."""

_BYTES = bytes | bytearray | memoryview
_CHANNELS = (1, 3, 4)


def is_one_photo(given: Any) -> bool:
    """Most of these can be iterated too, and their letters, lines or rows would pass for photos."""
    if _is_array(given):
        return given.ndim == 2 or (given.ndim == 3 and _is_one_picture(given))
    return isinstance(given, str | PathLike | Image.Image | _BYTES) or hasattr(given, "read")


def photo_or_features(given: Any, encoder: str, width: int) -> Photo | np.ndarray:
    """`encoder` and `width` are those of the features that the model reads."""
    if isinstance(given, Photo):
        return given
    if isinstance(given, Image.Image):
        return in_memory(given)
    if isinstance(given, _BYTES):
        return Photo(Path("(bytes)"), content=bytes(given))
    if hasattr(given, "read"):
        return _from_file(given)
    if not _is_array(given):
        return Photo(Path(given))
    array = _as_numpy(given)
    return _checked_features(array, encoder, width) if _holds_features(array) else _from_pixels(array)


def _is_array(given: Any) -> bool:
    return isinstance(given, np.ndarray) or (hasattr(given, "detach") and hasattr(given, "ndim"))


def _is_one_picture(array: np.ndarray | Tensor) -> bool:
    """Three axes may also be the features of several photos."""
    return array.shape[2] in _CHANNELS or "uint8" in str(array.dtype)


def _as_numpy(array: np.ndarray | Tensor) -> np.ndarray:
    if isinstance(array, np.ndarray):
        return array
    return (array.float() if array.is_floating_point() else array).numpy(force=True)  # NumPy has no bf16


def _from_file(file: IO[bytes]) -> Photo:
    """Read at once, since the caller may close it; and from its start, as Pillow reads."""
    name = getattr(file, "name", None)
    path = Path(name if isinstance(name, str) else "(an open file)")
    if isinstance(file, io.TextIOBase):
        raise UserError("this file is open as text", 'Open it with "rb".', path)
    try:
        if hasattr(file, "seekable") and file.seekable():
            file.seek(0)
        return Photo(path, content=file.read())
    except (OSError, ValueError) as error:
        raise unreadable(path, error) from error


def _holds_features(array: np.ndarray) -> bool:
    return array.ndim == 2 and array.dtype.kind == "f"


def _checked_features(array: np.ndarray, encoder: str, width: int) -> np.ndarray:
    if array.shape[1] != width or not len(array):
        problem = f"{encoder} features have the shape (regions, {width}), and these have {array.shape}"
        raise UserError(problem, "If these are the pixels of a grey photo, give them as uint8.")
    if not np.isfinite(array).all():
        raise UserError("these features are not all finite", "Extract them again.")
    return array.astype(np.float32)


def _from_pixels(array: np.ndarray) -> Photo:
    remedy = "Give (height, width, 3) in RGB, as uint8 or as floats from 0 to 1."
    pixels = array[:, :, None] if array.ndim == 2 else array
    if pixels.ndim == 3 and pixels.shape[2] not in _CHANNELS:
        pixels = pixels.transpose(1, 2, 0)  # torch's order
    if pixels.ndim != 3 or pixels.shape[2] not in _CHANNELS or not pixels.size:
        raise UserError(f"an array of shape {array.shape} holds neither a photo's pixels nor its features", remedy)
    if pixels.dtype.kind == "f" and pixels.min() >= 0 and pixels.max() <= 1:
        pixels = (pixels * 255).round().astype(np.uint8)
    if pixels.dtype != np.uint8:
        raise UserError(f"these pixels are {array.dtype} from {array.min():g} to {array.max():g}", remedy)
    return in_memory(Image.fromarray(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels))

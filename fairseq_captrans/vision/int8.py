"""Encoders in int8: converted to ONNX once, kept in the cache, and run by onnxruntime."""

from __future__ import annotations

import hashlib
import pkgutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import cache_folder, make_folder_once
from fairseq_captrans.support.progress import say
from fairseq_captrans.vision.encoder_names import ENCODERS, SIDE, has_int8, kind_of, source_of
from fairseq_captrans.vision.pretrained import Weights
from fairseq_captrans.vision.regions import Regions
from fairseq_captrans.vision.runtime import SideBySide, thread_count

CONVERSION = 1  # count it up with every change to what `conversion/` writes, or caches keep the old files


class OnnxEncoder(NamedTuple):
    """A file that takes `pixels`, one photo as RGB bytes (height, width, 3), to its `features`, (R, D)."""

    path: Path
    size: tuple[int, int]  # the width and the height to which Pillow squeezes the upright photo
    resample: str  # with this filter, such as "bicubic"


class Int8Encoder:
    least_side = SIDE * 3 // 2  # the decoder shrinks crudely, so the last step is left to a good filter

    def __init__(self, name: str) -> None:
        self._file = onnx_encoder(name)
        self._network = SideBySide(self._file.path)
        self.batch_size = 8 * thread_count()  # so that no thread is idle for long at the end of a batch

    def resize(self, image: Image.Image) -> np.ndarray:
        return np.asarray(image.resize(self._file.size, Image.Resampling[self._file.resample.upper()]))

    def encode(self, pixels: Sequence[np.ndarray]) -> list[Regions]:
        return [Regions(features.astype(np.float16)) for features in self._network.run(pixels)]


def onnx_encoder(name: str) -> OnnxEncoder:
    kind = kind_of(name)
    if not has_int8(name):
        others = ", ".join(filter(has_int8, ENCODERS))
        raise UserError(f"the encoder {name} cannot be converted to ONNX", f"Use one of: {others}.")

    def write(weights: Weights, path: Path) -> None:
        pkgutil.resolve_name(f"{__package__}.conversion.towers:{kind.converter}")(weights, path)

    return OnnxEncoder(converted(name, "image", write), (SIDE, SIDE), kind.resample)


def converted(name: str, tower: str, write: Callable[[Weights, Path], None]) -> Path:
    """The ONNX file of one tower of an encoder. Only the first call needs its published weights."""
    source = source_of(name)
    key = hashlib.sha256(repr((*source, CONVERSION)).encode()).hexdigest()[:16]
    path = cache_folder() / "converted" / f"{name}-{tower}-{key}" / "model.onnx"

    def fill(scratch: Path) -> None:
        weights = Weights.of(source)
        say(f"converting the {tower} tower of {name} to int8, which is done once")
        write(weights, scratch / path.name)

    if not path.parent.exists():  # a cache that is filled may be read-only
        make_folder_once(path.parent, fill)
    return path

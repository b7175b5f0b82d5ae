"""The encoders by name, and running one over a stream of photos."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Protocol

import numpy as np
from PIL import Image

from fairseq_captrans.errors import UserError
from fairseq_captrans.vision.photos import open_photo

BATCH_SIZE = 8
PHOTOS_AHEAD = 4 * BATCH_SIZE


class Encoder(Protocol):
    def resize(self, image: Image.Image) -> np.ndarray:
        """One RGB photo as the bytes that `encode` takes, (height, width, 3). Called from several threads."""

    def encode(self, pixels: np.ndarray) -> np.ndarray:
        """A stack of resized photos as half-precision features, (B, R, D)."""


def _siglip() -> Encoder:
    from fairseq_captrans.vision.siglip import SiglipEncoder

    return SiglipEncoder()


def _pixels() -> Encoder:
    from fairseq_captrans.vision.pixels import PixelEncoder

    return PixelEncoder()


ENCODERS: dict[str, Callable[[], Encoder]] = {"siglip": _siglip, "pixels": _pixels}


def load_encoder(name: str) -> Encoder:
    if name not in ENCODERS:
        raise UserError(f"unknown encoder {name!r}", f"Choose one of: {', '.join(ENCODERS)}.")
    return ENCODERS[name]()


def encode_photos(encoder: Encoder, paths: Iterable[Path]) -> Iterator[tuple[Path, np.ndarray | UserError]]:
    """Yield each path, in order, with its features (R, D) or the reason why it has none.

    Threads decode a bounded number of photos ahead, so the encoder does not wait and memory stays constant.
    """

    def decode(path: Path) -> np.ndarray | UserError:
        try:
            return encoder.resize(open_photo(path))
        except UserError as error:
            return error

    remaining = iter(paths)
    ahead: deque[tuple[Path, Future[np.ndarray | UserError]]] = deque()
    with ThreadPoolExecutor() as pool:
        while True:
            ahead.extend((path, pool.submit(decode, path)) for path in islice(remaining, PHOTOS_AHEAD - len(ahead)))
            if not ahead:
                return
            batch = [ahead.popleft() for _ in range(min(BATCH_SIZE, len(ahead)))]
            decoded = [future.result() for _, future in batch]
            readable = [pixels for pixels in decoded if isinstance(pixels, np.ndarray)]
            features = iter(encoder.encode(np.stack(readable)) if readable else ())
            for (path, _), outcome in zip(batch, decoded, strict=True):
                yield path, outcome if isinstance(outcome, UserError) else next(features)

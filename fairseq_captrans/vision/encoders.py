"""The encoders by name, and running one over a stream of photos."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import numpy as np
from PIL import Image

from fairseq_captrans.errors import UserError
from fairseq_captrans.parallel import chunks, map_ahead
from fairseq_captrans.vision.images import open_photo
from fairseq_captrans.vision.photos import Photo

BATCH_SIZE = 16
PHOTOS_AHEAD = 2 * BATCH_SIZE
DECODING_THREADS = 8  # each holds one photo at its full size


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
DEFAULT_ENCODER = "siglip"


def check_encoder(name: str) -> None:
    if name not in ENCODERS:
        raise UserError(f"unknown encoder {name!r}", f"Choose one of: {', '.join(ENCODERS)}.")


def load_encoder(name: str) -> Encoder:
    check_encoder(name)
    return ENCODERS[name]()


def encode_photos(encoder: Encoder, photos: Iterable[Photo]) -> Iterator[tuple[Photo, np.ndarray | UserError]]:
    """Yield each photo, in order, with its features (R, D) or the reason why it has none.

    Threads decode a bounded number of photos ahead, so the encoder does not wait and memory stays constant.
    """

    def decode(photo: Photo) -> tuple[Photo, np.ndarray | UserError]:
        try:
            return photo, encoder.resize(open_photo(photo))
        except UserError as error:
            return photo, error

    with ThreadPoolExecutor(DECODING_THREADS) as pool:
        for batch in chunks(map_ahead(pool, decode, photos, PHOTOS_AHEAD), BATCH_SIZE):
            readable = [pixels for _, pixels in batch if isinstance(pixels, np.ndarray)]
            features = iter(encoder.encode(np.stack(readable)) if readable else ())
            for photo, outcome in batch:
                yield photo, outcome if isinstance(outcome, UserError) else _if_finite(photo, next(features))


def _if_finite(photo: Photo, features: np.ndarray) -> np.ndarray | UserError:
    if np.isfinite(features).all():
        return features
    return UserError("the features of this photo are not finite", "Save it again, or remove it.", photo.path)

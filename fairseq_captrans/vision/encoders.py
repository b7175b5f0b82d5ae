"""The encoders by name, and running one over a stream of photos."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import numpy as np
from PIL import Image

from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.parallel import chunks, map_ahead
from fairseq_captrans.vision.encoder_names import kind_of
from fairseq_captrans.vision.images import SIDE_ENOUGH_FOR_ANY_ENCODER, open_photo
from fairseq_captrans.vision.int8 import Int8Encoder
from fairseq_captrans.vision.photos import Photo
from fairseq_captrans.vision.precision import precision_for
from fairseq_captrans.vision.regions import Regions

BATCH_SIZE = 16
PHOTOS_AHEAD = 2 * BATCH_SIZE
DECODING_THREADS = 8  # each holds one photo at its full size


class Encoder(Protocol):
    """It may also have its own `batch_size`, and a `least_side` down to which a JPEG is shrunk as it is decoded."""

    def resize(self, image: Image.Image) -> np.ndarray:
        """One RGB photo as the bytes that `encode` takes, (height, width, 3). Called from several threads."""

    def encode(self, pixels: Sequence[np.ndarray]) -> list[Regions]:
        """The regions of each resized photo."""


def load_encoder(name: str, precision: str = "auto") -> Encoder:
    """The encoder that a stored name stands for, in one of `PRECISIONS`."""
    if (builder := kind_of(name).builder) is None:
        raise UserError(
            f"{name} features are imported, and their detector is not here to encode new photos",
            "A model that reads them can be scored with `captrans evaluate`. "
            "To caption new photos, train one with another encoder, such as siglip or detr.",
        )
    if (precision := precision_for(name, precision)) == "int8":
        return Int8Encoder(name)
    encoder = pkgutil.resolve_name(f"{__package__}.{builder}")(name)  # only now, since most of them import torch
    encoder.precision = precision
    return encoder


def encode_photos(encoder: Encoder, photos: Iterable[Photo]) -> Iterator[tuple[Photo, np.ndarray | UserError]]:
    """Like `encode_regions`, with the features (R, D) alone."""
    for photo, outcome in encode_regions(encoder, photos):
        yield photo, outcome if isinstance(outcome, UserError) else outcome.features


def encode_regions(encoder: Encoder, photos: Iterable[Photo]) -> Iterator[tuple[Photo, Regions | UserError]]:
    """Yield each photo, in order, with its regions or the reason why it has none.

    Threads decode a bounded number of photos ahead, so the encoder does not wait and memory stays constant.
    """
    least_side = getattr(encoder, "least_side", SIDE_ENOUGH_FOR_ANY_ENCODER)
    batch_size = getattr(encoder, "batch_size", BATCH_SIZE)

    def decode(photo: Photo) -> tuple[Photo, np.ndarray | UserError]:
        try:
            return photo, encoder.resize(open_photo(photo, least_side))
        except UserError as error:
            return photo, error

    with ThreadPoolExecutor(DECODING_THREADS) as pool:
        for batch in chunks(map_ahead(pool, decode, photos, max(PHOTOS_AHEAD, batch_size)), batch_size):
            readable = [pixels for _, pixels in batch if isinstance(pixels, np.ndarray)]
            regions = iter(encoder.encode(readable) if readable else ())
            for photo, outcome in batch:
                yield photo, outcome if isinstance(outcome, UserError) else _if_usable(photo, next(regions))


def _if_usable(photo: Photo, regions: Regions) -> Regions | UserError:
    if len(regions.features) == 0:
        return UserError("the detector finds no region in this photo", "Check its weights, or remove it.", photo.path)
    if not np.isfinite(regions.features).all():
        return UserError("the features of this photo are not finite", "Save it again, or remove it.", photo.path)
    return regions

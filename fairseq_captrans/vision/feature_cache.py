"""The features that commands have made before, found by a photo's content, so that none is encoded twice."""

from __future__ import annotations

import hashlib
import io
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import tee
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import cache_folder
from fairseq_captrans.support.memo import open_memo
from fairseq_captrans.vision.encoder_names import as_file_name
from fairseq_captrans.vision.encoders import Encoder, encode_regions
from fairseq_captrans.vision.photos import Photo, content_digest
from fairseq_captrans.vision.regions import Regions
from fairseq_captrans.vision.store import ANY_PRECISION, FeatureStore

MOST_BYTES = 4 << 30  # of the features outside stores: about 70,000 photos of SigLIP's
_DIGITS = 16
_EXPLICIT_PRECISIONS = ("fp32", "bf16", "int8")


def cache_path(folder: Path, encoder: str, only_for: Path | None = None) -> Path:
    """Of the store in which `prepare` keeps all the photos of a folder, or those that one corpus needs."""
    key = os.fsencode(folder.resolve()) + (os.fsencode(only_for.resolve()) if only_for else b"")
    return cache_folder() / f"{as_file_name(encoder)}-{hashlib.sha256(key).hexdigest()[:_DIGITS]}.h5"


def cached_stores(encoder: str) -> Iterator[FeatureStore]:
    for path in sorted(cache_folder().glob(f"{as_file_name(encoder)}-{'?' * _DIGITS}.h5")):
        with suppress(UserError):  # the corpus that it belongs to mends it
            if (store := FeatureStore(path)).encoder == encoder:
                yield store


class FeatureCache:
    """The stores of `prepare`, and the loose features of other commands.

    A named precision gets only features that were asked for by that name. `auto` takes any.
    """

    def __init__(self, encoder: str, precision: str = ANY_PRECISION) -> None:
        self._encoder, self._precision = encoder, precision
        self._accepted = (precision, *_EXPLICIT_PRECISIONS) if precision == ANY_PRECISION else (precision,)
        self._loose = open_memo(cache_folder() / "features", MOST_BYTES)
        self._open = lru_cache(maxsize=8)(FeatureStore)  # there may be more than a process can have open

    def get(self, digest: str) -> Regions | None:
        if place := self._in_stores.get(digest):
            with suppress(UserError, OSError, IndexError):  # another command may have replaced the store since
                photo = self._open(place[0]).photo(place[1])
                if photo.digest == digest and np.isfinite(photo.features).all():
                    return Regions(photo.features, photo.boxes)
        for precision in self._accepted:
            if kept := self._loose.get(self._key(digest, precision)):
                with suppress(ValueError, BadZipFile), np.load(io.BytesIO(kept)) as arrays:
                    return Regions(arrays["features"], arrays.get("boxes"))
        return None

    def put(self, digest: str, regions: Regions) -> None:
        file = io.BytesIO()
        np.savez(file, **{key: array for key, array in regions._asdict().items() if array is not None})
        self._loose.put(self._key(digest, self._precision), file.getvalue())

    def encode(self, photos: Iterable[Photo], encoder: Callable[[], Encoder]) -> Iterator[Regions | UserError]:
        """For each photo in order. `encoder` is called only if one is new, and what it makes is kept."""
        digested = ((photo, digest_if_readable(photo)) for photo in photos)
        in_turn, ahead = tee((photo, digest, bool(digest and self.get(digest))) for photo, digest in digested)

        def encode_new() -> Iterator[tuple[Photo, Regions | UserError]]:
            yield from encode_regions(encoder(), (photo for photo, _, is_known in ahead if not is_known))

        new = encode_new()
        for photo, digest, is_known in in_turn:
            if digest and is_known:  # read again, since any number of known photos may lie between two new ones
                yield self.get(digest) or next(encode_regions(encoder(), [photo]))[1]
                continue
            _, outcome = next(new)
            if digest and isinstance(outcome, Regions) and digest == digest_if_readable(photo):
                self.put(digest, outcome)
            yield outcome

    @cached_property
    def _in_stores(self) -> dict[str, tuple[Path, int]]:
        stores = (store for store in cached_stores(self._encoder) if store.precision in self._accepted)
        return {digest: (store.path, row) for store in stores for row, digest in enumerate(store.digests)}

    def _key(self, digest: str, precision: str) -> bytes:
        return f"{self._encoder} {precision} {digest}".encode()


def digest_if_readable(photo: Photo) -> str | None:
    """None also for a photo in memory, which may be a stranger's upload, and so is never kept."""
    if photo.picture is None and photo.content is None:
        with suppress(UserError):
            return content_digest(photo)
    return None

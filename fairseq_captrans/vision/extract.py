"""Bringing a feature store up to date with a set of photos."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np

from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import only_writer
from fairseq_captrans.support.parallel import chunks
from fairseq_captrans.support.progress import Progress
from fairseq_captrans.vision.encoder_names import kind_of
from fairseq_captrans.vision.encoders import encode_regions, load_encoder
from fairseq_captrans.vision.feature_cache import FeatureCache, cached_stores, digest_if_readable
from fairseq_captrans.vision.photos import Photo, content_digest, find_photos, no_photos
from fairseq_captrans.vision.regions import Regions
from fairseq_captrans.vision.store import ANY_PRECISION, FeatureStore, StoredPhoto, add_to_store, write_store

PHOTOS_PER_SHARD = 128


@dataclass
class Extraction:
    encoded: int = 0
    reused: int = 0
    failures: list[UserError] = field(default_factory=list)


def extract_features(paths: Sequence[Path], output: Path, encoder: str, precision: str = ANY_PRECISION) -> Extraction:
    """Add the photos at `paths`, files or folders, to the store `output`."""
    if not (photos := list(find_photos(paths))):
        raise no_photos(paths)
    return update_store(photos, output, encoder, precision, keep_others=True)


def update_store(
    photos: Sequence[Photo], output: Path, encoder: str, precision: str = ANY_PRECISION, *, keep_others: bool
) -> Extraction:
    """Encode only content that neither the store nor the cache has seen.

    With `keep_others`, what the store has beside `photos` stays in it. Without, it gets just `photos`, in their order.
    New features go to small shards beside the store, so a killed extraction loses one shard at most.
    """
    kind_of(encoder)  # refuses an unknown one before any photo is read
    with only_writer(output), ExitStack() as stack:
        old = stack.enter_context(closing(open_store(output, encoder))) if output.exists() else None
        shards = _Shards(output, encoder, _precision_for(old, precision))
        result = _update(photos, output, old, shards, keep_others)
        shards.remove()
        return result


def open_store(path: Path, encoder: str) -> FeatureStore:
    store = FeatureStore(path)
    if store.encoder != encoder:
        raise UserError(
            f"these features come from the encoder {store.encoder!r}, not {encoder!r}",
            f"Write to another file, or pass --encoder {store.encoder}.",
            path,
        )
    return store


def _precision_for(store: FeatureStore | None, precision: str) -> str:
    """A store keeps the precision that it began with."""
    if store and precision not in (ANY_PRECISION, store.precision):
        problem = f"these features were made with --precision {store.precision}, not {precision}"
        raise UserError(problem, "Write to another file, or leave out --precision.", store.path)
    return store.precision if store else precision


class _Shards:
    """The photos that are on their way into a store."""

    def __init__(self, output: Path, encoder: str, precision: str) -> None:
        self.encoder, self.precision = encoder, precision
        self.places: dict[str, tuple[Path, int]] = {}  # by digest
        self._folder = output.with_name(f"{output.name}.partial")
        self._open = lru_cache(maxsize=8)(FeatureStore)  # there may be more than a process can have open
        for path in self._folder.glob("shard-*.h5"):
            self._note(path)

    def add(self, photos: Iterable[StoredPhoto]) -> None:
        for shard in chunks(photos, PHOTOS_PER_SHARD):
            path = self._folder / f"shard-{uuid.uuid4().hex}.h5"
            write_store(path, self.encoder, shard, self.precision)
            self._note(path)

    def photo(self, digest: str) -> StoredPhoto:
        path, row = self.places[digest]
        return self._open(path).photo(row)

    def remove(self) -> None:
        self._open.cache_clear()
        for path in self._folder.glob("*shard-*.h5*"):
            path.unlink()
        with suppress(OSError):
            self._folder.rmdir()

    def _note(self, path: Path) -> None:
        shard = open_store(path, self.encoder)
        if self.precision in (ANY_PRECISION, shard.precision):
            self.places |= {digest: (path, row) for row, digest in enumerate(shard.digests)}


def _update(
    found: Sequence[Photo], output: Path, old: FeatureStore | None, shards: _Shards, keep_others: bool
) -> Extraction:
    result = Extraction()
    photos = _digest_photos(found, result)
    before = dict(zip(old.names, old.digests, strict=True)) if old else {}
    rows = {digest: row for row, digest in enumerate(old.digests)} if old else {}
    if new := {digest: photo for photo, digest in photos if digest not in rows and digest not in shards.places}:
        shards.add(_features_of(new, shards.encoder, shards.precision, result))

    done = {photo.name: digest for photo, digest in photos if digest in rows or digest in shards.places}
    result.reused = len(done) - result.encoded
    given = {photo.name for photo in found}  # a photo that has become unreadable must not keep its old features
    others = {name: digest for name, digest in before.items() if name not in given} if keep_others else {}
    if not (wanted := others | done):
        raise result.failures[0]

    def stored(name: str) -> StoredPhoto:
        digest = wanted[name]
        photo = old.photo(rows[digest]) if old and digest not in shards.places else shards.photo(digest)
        return photo._replace(name=name)

    if old and keep_others and before.items() <= wanted.items():
        if added := [name for name in done if name not in before]:
            # Copies of its own photos, which cannot be read from the store while it is amended.
            shards.add(stored(name) for name in added if wanted[name] not in shards.places)
            add_to_store(old, map(stored, added))
    elif list(wanted.items()) != list(before.items()):
        if old and not keep_others:
            _keep_in_cache(old, sorted(rows[digest] for digest in rows.keys() - wanted.values()))
        if not keep_others and (twin := _cached_twin(wanted, shards)):
            twin.share_as(output)
        else:
            write_store(output, shards.encoder, map(stored, wanted), shards.precision)
    return result


def _keep_in_cache(store: FeatureStore, rows: list[int]) -> None:
    """A corpus that leaves photos out today may name them again tomorrow."""
    cache = FeatureCache(store.encoder, store.precision)
    for photo in map(store.photo, rows):
        if np.isfinite(photo.features).all():
            cache.put(photo.digest, Regions(photo.features, photo.boxes))


def _cached_twin(wanted: dict[str, str], shards: _Shards) -> FeatureStore | None:
    """Corpora that need the same photos share one file."""
    content = shards.precision, list(wanted), list(wanted.values())
    alike = (store for store in cached_stores(shards.encoder) if len(store) == len(wanted))
    return next((store for store in alike if (store.precision, store.names, store.digests) == content), None)


def _digest_photos(photos: Sequence[Photo], result: Extraction) -> list[tuple[Photo, str]]:
    by_name: dict[str, tuple[Photo, str]] = {}
    with Progress("reading photos", len(photos), "photos") as progress:
        for photo in photos:
            progress.advance()
            try:
                digest = content_digest(photo)
            except UserError as error:
                result.failures.append(error)
                continue
            twin, twin_digest = by_name.setdefault(photo.name, (photo, digest))
            if twin_digest != digest:
                raise UserError(
                    f"this photo and {twin.path} differ, but both would be stored as {photo.name!r}",
                    "Give a folder that holds both, so that their names differ.",
                    photo.path,
                )
    return list(by_name.values())


def _features_of(photos: dict[str, Photo], encoder: str, precision: str, result: Extraction) -> Iterator[StoredPhoto]:
    cache, unknown = FeatureCache(encoder, precision), {}
    for digest, photo in photos.items():
        if regions := cache.get(digest):
            yield StoredPhoto(photo.name, digest, *regions)
        else:
            unknown[digest] = photo
    if unknown:
        yield from _encode(unknown, encoder, precision, result)


def _encode(photos: dict[str, Photo], encoder: str, precision: str, result: Extraction) -> Iterator[StoredPhoto]:
    outcomes = encode_regions(load_encoder(encoder, precision), photos.values())
    with Progress(f"encoding with {encoder}", len(photos), "photos") as progress:
        for (digest, photo), (_, outcome) in zip(photos.items(), outcomes, strict=True):
            progress.advance()
            if isinstance(outcome, UserError):
                result.failures.append(outcome)
            elif digest_if_readable(photo) != digest:  # or its new features would stand for its old content
                result.failures.append(UserError("this photo changed meanwhile", "Repeat the command.", photo.path))
            else:
                result.encoded += 1
                yield StoredPhoto(photo.name, digest, *outcome)

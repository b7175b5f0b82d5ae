"""The feature store: one HDF5 file that grows at its end and is read a photo at a time.

    attributes  format, version, encoder; optional: precision
    names       (N,) UTF-8         the photos
    digests     (N,) 64 bytes      the SHA-256 of each photo's file, or of its imported features, in hexadecimal
    offsets     (N + 1,) int64     photo i owns the rows offsets[i]:offsets[i + 1] of `features`
    features    (rows, D) float16  one row a region, so photos may differ in their number of regions
    boxes       (rows, 4) float32  optional: each region's place, as in `Regions`; NaN for a photo without any

HDF5 does not survive a kill in mid-write, so it never touches the file itself: see `support/amending.py`.
"""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterable
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from fairseq_captrans.support.amending import Amendment, Snapshot, amending, creating
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import link_or_copy

FORMAT = "captrans-features"
VERSION = 1
ROWS_PER_CHUNK = 16
ENTRIES_PER_CHUNK = 256  # of the other datasets
ANY_PRECISION = "auto"


class StoredPhoto(NamedTuple):
    name: str
    digest: str
    features: np.ndarray
    boxes: np.ndarray | None = None


class FeatureStore:
    """Reads a store lazily, as it was when it was opened. It can be pickled, and a forked process may read on."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise UserError("no such feature store", "Check the path, or make it with `captrans features`.", path)
        try:
            self._snapshot = Snapshot.of(path)
            file = h5py.File(self._snapshot, "r", rdcc_nbytes=0)  # no chunk cache: reads go straight to the asked rows
        except (OSError, OverflowError) as error:
            remedy = "Make one with `captrans features`."
            raise UserError(f"cannot read this as a feature store ({error})", remedy, path) from error
        # Also at exit, where HDF5 would otherwise call into a Python that is gone.
        self.close = weakref.finalize(self, _close, file, self._snapshot)
        if file.attrs.get("format") != FORMAT:
            raise UserError("this HDF5 file is not a feature store", "Make one with `captrans features`.", path)
        try:
            self._read_header(file)
        except (KeyError, TypeError, ValueError, IndexError, OSError) as error:
            raise UserError(f"this feature store is damaged ({error})", "Extract it again.", path) from error
        self._datasets = {key: file[key] for key in ("names", "digests", *self._by_region)}

    def _read_header(self, file: h5py.File) -> None:
        if file.attrs["version"] > VERSION:
            raise UserError("a newer release wrote this feature store", "Upgrade fairseq-captrans.", self.path)
        self._by_region = ["features", "boxes"] if file.get("boxes", getlink=True) else ["features"]
        for key in ("names", "digests", "offsets", *self._by_region):
            # HDF5 would follow links into other files, and load a library for a filter that the file names.
            if not isinstance(file.get(key, getlink=True), h5py.HardLink) or file[key].external or file[key].is_virtual:
                raise ValueError(f"{key!r} is missing, or lies in another file")
            if file[key].id.get_create_plist().get_nfilters() or file[key].nbytes > self._snapshot.size:
                raise ValueError(f"{key!r} is compressed, or larger than the file")
        self.encoder = str(file.attrs["encoder"])
        self.precision = str(file.attrs.get("precision", ANY_PRECISION))  # as it was asked for
        self.can_grow = file["features"].maxshape[0] is None  # another program may have fixed its size
        rows, self.width = map(int, file["features"].shape)
        self._offsets: np.ndarray = file["offsets"][:]
        counts = {len(self), len(file["names"]), len(file["digests"])}
        if len(counts) > 1 or (self._offsets[0], self._offsets[-1]) != (0, rows) or self.region_counts.min() < 1:
            raise ValueError("its parts do not fit together")
        if "boxes" in self._by_region and file["boxes"].shape != (rows, 4):
            raise ValueError("its boxes do not fit its features")

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, row: int) -> np.ndarray:
        """The features of one photo, (R, D) in half precision."""
        return self._read("features", row)

    def boxes(self, row: int) -> np.ndarray | None:
        """The boxes of one photo's regions, (R, 4), if they are known."""
        boxes = self._read("boxes", row) if "boxes" in self._by_region else None
        return None if boxes is None or np.isnan(boxes).any() else boxes

    def photo(self, row: int) -> StoredPhoto:
        return StoredPhoto(self.names[row], self.digests[row], self[row], self.boxes(row))

    def share_as(self, destination: Path) -> None:
        """A hard link where the file system allows, else a copy. A store with two names is never amended in place."""
        link_or_copy(self.path, destination)
        if not self._snapshot.is_at(self.path):  # another command has replaced it since it was opened
            write_store(destination, self.encoder, map(self.photo, range(len(self))), self.precision)

    def __reduce__(self) -> tuple[Any, ...]:
        return FeatureStore, (self.path,)

    @property
    def region_counts(self) -> np.ndarray:
        return np.diff(self._offsets)

    @cached_property
    def names(self) -> list[str]:
        return self._strings("names")

    @cached_property
    def digests(self) -> list[str]:
        return self._strings("digests")

    def _read(self, key: str, row: int) -> np.ndarray:
        return self._datasets[key][self._offsets[row] : self._offsets[row + 1]]

    def _strings(self, key: str) -> list[str]:
        return [os.fsdecode(value) for value in self._datasets[key][:].tolist()]


def _close(file: h5py.File, snapshot: Snapshot) -> None:
    file.close()
    snapshot.close()


def write_store(path: Path, encoder: str, photos: Iterable[StoredPhoto], precision: str = ANY_PRECISION) -> None:
    """Stream at least one photo into a new store, which appears only when it is whole."""
    with creating(path) as raw, h5py.File(raw, "w") as file:
        file.attrs.update(format=FORMAT, version=VERSION, encoder=encoder, precision=precision)
        _extend(file, "offsets", np.zeros(1, np.int64))
        _add(file, photos, raw)


def add_to_store(store: FeatureStore, photos: Iterable[StoredPhoto]) -> None:
    """All of them or none, after those that it has. This closes `store`. Hold `only_writer` around both."""
    if not store.can_grow:
        write_store(store.path, store.encoder, chain(map(store.photo, range(len(store))), photos), store.precision)
        store.close()
        return
    store.close()
    with amending(store.path) as raw, h5py.File(raw, "r+") as file:
        file.flush()  # which tells `raw` where HDF5's content ends
        raw.drop_leftovers()
        _add(file, photos, raw)


def _add(file: h5py.File, photos: Iterable[StoredPhoto], raw: Amendment) -> None:
    names, digests, rows = [], [], file.get("features")
    offsets = [0 if rows is None else len(rows)]
    boxes_by_offset = {}  # a few hundred bytes a photo, so they can wait in memory
    for name, digest, features, boxes in photos:
        if rows is None:
            width = features.shape[1]
            rows = file.create_dataset(
                "features", (0, width), "float16", maxshape=(None, width), chunks=(ROWS_PER_CHUNK, width)
            )
        names.append(os.fsencode(name))
        digests.append(digest)
        if boxes is not None:
            boxes_by_offset[offsets[-1]] = boxes
        offsets.append(offsets[-1] + len(features))
        rows.resize(offsets[-1], axis=0)
        rows[offsets[-2] :] = features.astype(np.float16, copy=False)
        if raw.failure:
            return
    _extend(file, "names", np.array(names, dtype=h5py.string_dtype()))
    _extend(file, "digests", np.array(digests, dtype="S64"))
    _extend(file, "offsets", np.array(offsets[1:], dtype=np.int64))
    if boxes_by_offset or "boxes" in file:
        first = offsets[0] if "boxes" in file else 0
        table = np.full((offsets[-1] - first, 4), np.nan, dtype=np.float32)
        for offset, boxes in boxes_by_offset.items():
            table[offset - first : offset - first + len(boxes)] = boxes
        _extend(file, "boxes", table)


def _extend(file: h5py.File, key: str, values: np.ndarray) -> None:
    dataset, rest = file.get(key), values.shape[1:]
    if dataset is not None and dataset.maxshape[0] is None and dataset.dtype == values.dtype:
        start = len(dataset)
        dataset.resize(start + len(values), axis=0)
        dataset[start:] = values
        return
    dtype = values.dtype
    if dataset is not None:  # release 0.1 fixed its size
        values = np.concatenate([dataset[:].astype(dtype), values])
        del file[key]
    file.create_dataset(key, data=values, dtype=dtype, maxshape=(None, *rest), chunks=(ENTRIES_PER_CHUNK, *rest))

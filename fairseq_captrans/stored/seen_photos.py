"""The photos that a model has trained on, along with every model that it descends from by `--from`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fairseq_captrans.stored.data_files import read_column
from fairseq_captrans.stored.manifest import TRAINING_TABLES, Manifest, read_manifest
from fairseq_captrans.stored.run_folder import BEST_CHECKPOINT, locate_data, read_run_record
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import file_digest, read_record, write_record
from fairseq_captrans.vision.store import FeatureStore

FILE_NAME = "seen_photos.json"
FORMAT, VERSION = "captrans-seen-photos", 1
DIGITS = 16  # of a file's SHA-256; the boxes of one photo share them


@dataclass(frozen=True)
class SeenPhotos:
    digests: frozenset[str]
    complete: bool = True  # or else it has trained on others too, of which nothing is known

    def __or__(self, other: SeenPhotos) -> SeenPhotos:
        return SeenPhotos(self.digests | other.digests, self.complete and other.complete)

    def write(self, folder: Path) -> None:
        write_record(folder / FILE_NAME, FORMAT, VERSION, {"complete": self.complete, "digests": sorted(self.digests)})


UNKNOWN = SeenPhotos(frozenset(), complete=False)


def photos_in(data: Path, manifest: Manifest, tables: Sequence[str] = TRAINING_TABLES) -> frozenset[str]:
    """In the tables of these names, of every target."""
    digests = [digest for name in manifest.stores for digest in FeatureStore(data / name).digests]
    seen: set[str] = set()
    for table in filter(None, (own.tables.get(name) for own in manifest.each_target() for name in tables)):
        if table.photos_file in manifest.files:
            seen.update(digests[place][:DIGITS] for place in read_column(data / table.photos_file, table).tolist())
    return frozenset(seen)


def seen_by(model: Path) -> SeenPhotos:
    """`model` is a run or a bundle."""
    with suppress(UserError, OSError, KeyError, TypeError):
        fields = read_record(model / FILE_NAME, FORMAT, VERSION)
        return SeenPhotos(frozenset(fields["digests"]), bool(fields["complete"]))
    return _traced(model)


def _traced(run: Path) -> SeenPhotos:
    """Release 0.1 kept no list. The run's data may still be there, though, and its parent beside it."""
    if not (record := read_run_record(run)):
        return UNKNOWN
    own = UNKNOWN
    with suppress(UserError, OSError):
        data = locate_data(run, Path(record.data), record.data_fingerprint)
        if (manifest := read_manifest(data)).fingerprint == record.data_fingerprint:
            own = SeenPhotos(photos_in(data, manifest))
    if not record.started_from:
        return own
    for model in run.resolve().parent.glob(f"*/{BEST_CHECKPOINT}"):
        with suppress(UserError, OSError):
            if not model.parent.samefile(run) and file_digest(model).startswith(record.started_from):
                return own | seen_by(model.parent)
    return own | UNKNOWN

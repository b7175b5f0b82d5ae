"""The fingerprint by which a run knows its `DATA`."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from pathlib import Path

import numpy as np

from fairseq_captrans.corpus import summary
from fairseq_captrans.corpus.catalog import Catalog
from fairseq_captrans.corpus.config import Corpus
from fairseq_captrans.stored.manifest import PHOTO_FOLDERS, Manifest, read_manifest
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import file_digest
from fairseq_captrans.vision.store import FeatureStore


def fingerprint_of(corpus: Corpus, catalog: Catalog, folder: Path, replaced: Path) -> str:
    """`folder` has the tables and dictionaries so far, and will take the place of `replaced`.

    Release 0.1 also stored the photos that no row names. Its runs go on only if their data keeps its fingerprint.
    """
    encoder = catalog.stores[0].encoder
    with suppress(UserError, OSError, ValueError, EOFError, IndexError):  # there is none, or it is damaged
        old = read_manifest(replaced)
        if (old.encoder, old.letters) == (encoder, corpus.letters) and _has_same_rows(replaced, old, folder, catalog):
            return old.fingerprint
    fingerprint = hashlib.sha256("".join([encoder, *catalog.digests, *corpus.letters.values()]).encode())
    for path in sorted(folder.iterdir()):
        fingerprint.update(bytes.fromhex(file_digest(path)))
    return fingerprint.hexdigest()


def _has_same_rows(old: Path, manifest: Manifest, new: Path, catalog: Catalog) -> bool:
    """The old stores may hold more photos, so that the same photo has another number."""
    names = set(manifest.files) - {summary.FILE_NAME, PHOTO_FOLDERS, *manifest.stores}
    digests = [digest for name in manifest.stores for digest in FeatureStore(old / name).digests]
    if names != {path.name for path in new.iterdir()} or not set(catalog.digests) <= set(digests):
        return False
    of_photos = names & {table.photos_file for table in manifest.tables.values()}
    return all(file_digest(old / name) == file_digest(new / name) for name in names - of_photos) and all(
        _photos(old / name, digests) == _photos(new / name, catalog.digests) for name in of_photos
    )


def _photos(column: Path, digests: list[str]) -> list[str]:
    return [digests[place] for place in np.load(column).tolist()]

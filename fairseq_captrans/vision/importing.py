"""Adding features that were made elsewhere to a store."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path

from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import only_writer
from fairseq_captrans.support.progress import Progress
from fairseq_captrans.vision.bottom_up import Imported, find_feature_files, read_features
from fairseq_captrans.vision.extract import Extraction, open_store
from fairseq_captrans.vision.store import FeatureStore, StoredPhoto, add_to_store, write_store

MOST_FAILURES = 100  # the published files have a few damaged lines; a file with this many is of another kind


def import_features(paths: Sequence[Path], output: Path, encoder: str) -> Extraction:
    """Add the bottom-up features at `paths`, files or folders, to the store `output`."""
    files, result = find_feature_files(paths), Extraction()
    with only_writer(output):
        old = [open_store(output, encoder)] if output.exists() else []
        new = _new_photos(_readable(files, result), old, result)
        if first := next(new, None):
            if old:
                _add_at_once(old[0], chain([first], new))
            else:
                write_store(output, encoder, chain([first], new))
        elif not result.reused:
            raise result.failures[0]
    return result


def _add_at_once(store: FeatureStore, photos: Iterator[StoredPhoto]) -> None:
    """They gather in a file of their own, since reading them may take hours, and the store's readers would wait."""
    gathered = store.path.with_name(f".{store.path.name}.imported")
    try:
        write_store(gathered, store.encoder, photos)
        with closing(FeatureStore(gathered)) as new:
            add_to_store(store, map(new.photo, range(len(new))))
    finally:
        gathered.unlink(missing_ok=True)


def _readable(files: list[Path], result: Extraction) -> Iterator[Imported]:
    with Progress("importing", None, "photos") as progress:
        for outcome in chain.from_iterable(map(read_features, files)):
            progress.advance()
            if not isinstance(outcome, UserError):
                yield outcome
                continue
            result.failures.append(outcome)
            if len(result.failures) > MOST_FAILURES:
                first = result.failures[0]
                problem = f"{first.problem}; after {MOST_FAILURES} more failures, nothing was imported"
                raise UserError(problem, first.remedy, first.path, first.line)


def _new_photos(photos: Iterator[Imported], old: list[FeatureStore], result: Extraction) -> Iterator[StoredPhoto]:
    seen: dict[str, tuple[str, Path]] = {}
    for store in old:
        seen |= {name: (digest, store.path) for name, digest in zip(store.names, store.digests, strict=True)}
    shape = (old[0].width, old[0].path) if old else None
    for name, (features, boxes), path, line in photos:
        width, origin = shape = shape or (features.shape[1], path)
        if features.shape[1] != width:
            problem = f"these features have width {features.shape[1]}, but those of {origin} have {width}"
            raise UserError(problem, "One store holds one detector's features. Write to another file.", path, line)
        # There is no photo to digest, but its copies have the same features, whatever their id and the kind of file.
        digest = hashlib.sha256(features.tobytes()).hexdigest()
        if name not in seen:
            seen[name] = digest, path
            result.encoded += 1
            yield StoredPhoto(name, digest, features, boxes)
        elif seen[name][0] == digest:
            result.reused += 1
        else:
            raise UserError(
                f"{seen[name][1]} already has other features for {name!r}",
                "If these are two data sets, put their files in folders with different names. Otherwise keep one.",
                path,
                line,
            )

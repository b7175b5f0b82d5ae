"""`captrans train --from`: setting a new run up to go on from an old one."""

from __future__ import annotations

from pathlib import Path

from fairseq_captrans.corpus.manifest import FILE_NAME, Manifest, dictionary_file, read_manifest
from fairseq_captrans.errors import UserError
from fairseq_captrans.files import file_digest, link_or_copy, replacing
from fairseq_captrans.recipes.run_folder import BEST_CHECKPOINT, EXTENDED_DATA, STARTING_MODEL


def identify(old_run: Path, manifest: Manifest) -> str:
    """Check that `old_run` fits the new data, and return a digest of its model."""
    if not (old_run / BEST_CHECKPOINT).is_file() or not (old_run / FILE_NAME).is_file():
        raise UserError("this is not a finished run of `captrans train`", "Correct --from.", old_run)
    old = read_manifest(old_run)
    for key in ("pivot", "target", "text", "encoder"):
        if getattr(old, key) != getattr(manifest, key):
            problem = f"this run has {key} = {getattr(old, key)!r}, and the new data {getattr(manifest, key)!r}"
            raise UserError(problem, "Prepare the data with the run's value, or leave --from out.", old_run)
    return file_digest(old_run / BEST_CHECKPOINT)[:16]


def set_up(old_run: Path, data: Path, manifest: Manifest, run: Path) -> None:
    """Give `run` the old model, and a view of `data` whose dictionaries also have the old model's words.

    Those go at the end, so that the ids in the data stay right.
    """
    for name in [*read_manifest(old_run).text_files(), FILE_NAME, BEST_CHECKPOINT]:
        link_or_copy(old_run / name, run / STARTING_MODEL / name)
    dictionaries = [dictionary_file(language) for language in (manifest.pivot, manifest.target)]
    for name in set(manifest.files) - set(dictionaries):
        link_or_copy(data / name, run / EXTENDED_DATA / name)
    for name in dictionaries:
        lines, old_lines = ((folder / name).read_bytes().splitlines(keepends=True) for folder in (data, old_run))
        known = {line.rpartition(b" ")[0] for line in lines}
        with replacing(run / EXTENDED_DATA / name) as scratch:
            scratch.write_bytes(b"".join(lines + [line for line in old_lines if line.rpartition(b" ")[0] not in known]))
    manifest.write(run / EXTENDED_DATA)

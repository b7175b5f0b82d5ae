"""`captrans train --from`: setting a new run up to go on from an old one."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import torch

from fairseq_captrans.corpus.manifest import FILE_NAME, Manifest, dictionary_file, read_manifest
from fairseq_captrans.errors import UserError
from fairseq_captrans.files import file_digest, link_or_copy, replacing
from fairseq_captrans.recipes.run_folder import BEST_CHECKPOINT, EXTENDED_DATA, MEMBERS, STARTING_MODEL, stage_folder
from fairseq_captrans.recipes.stages import Stage


def identify(old_run: Path, manifest: Manifest) -> str:
    """Check that `old_run` fits the new data, and return a digest of its model."""
    if not (old_run / BEST_CHECKPOINT).is_file() or not (old_run / FILE_NAME).is_file():
        raise UserError("this is not a finished run of `captrans train`", "Correct --from.", old_run)
    if (old_run / MEMBERS).exists():
        raise UserError("an ensemble cannot be trained on", "Give --from one of its members.", old_run)
    old = read_manifest(old_run)
    for key in ("pivot", "target", "text", "encoder"):
        if getattr(old, key) != getattr(manifest, key):
            problem = f"this run has {key} = {getattr(old, key)!r}, and the new data {getattr(manifest, key)!r}"
            raise UserError(problem, "Prepare the data with the run's value, or leave --from out.", old_run)
    return file_digest(old_run / BEST_CHECKPOINT)[:16]


def starting_models(old_run: Path, stages: list[Stage]) -> dict[str, Path]:
    """For each stage that starts from the old run, its model's folder below `old_run`."""
    checkpoint = torch.load(old_run / BEST_CHECKPOINT, map_location="cpu", weights_only=True, mmap=True)
    if checkpoint["cfg"]["model"].get("caption_language") != "target":  # it holds its parts
        return {stage.name: Path() for stage in stages if not stage.parts}
    parts = {part: stage_folder(Path(), part) for part in ("captioner", "translator")}
    kept = {part: folder for part, folder in parts.items() if (old_run / folder / BEST_CHECKPOINT).is_file()}
    return {stage.name: kept.get(stage.name, Path()) for stage in stages if stage.continues or not stage.parts}


def set_up(old_run: Path, models: Iterable[Path], data: Path, manifest: Manifest, run: Path) -> None:
    """Give `run` the old `models`, and a view of `data` whose dictionaries also have the old model's words.

    Those go at the end, so that the ids in the data stay right.
    """
    for model in set(models):
        link_or_copy(old_run / model / BEST_CHECKPOINT, run / STARTING_MODEL / model / BEST_CHECKPOINT)
        for name in read_manifest(old_run).text_files():
            link_or_copy(old_run / name, run / STARTING_MODEL / model / name)
    dictionaries = [dictionary_file(language) for language in (manifest.pivot, manifest.target)]
    for name in set(manifest.files) - set(dictionaries):
        link_or_copy(data / name, run / EXTENDED_DATA / name)
    for name in dictionaries:
        lines, old_lines = ((folder / name).read_bytes().splitlines(keepends=True) for folder in (data, old_run))
        known = {line.rpartition(b" ")[0] for line in lines}
        with replacing(run / EXTENDED_DATA / name) as scratch:
            scratch.write_bytes(b"".join(lines + [line for line in old_lines if line.rpartition(b" ")[0] not in known]))
    manifest.write(run / EXTENDED_DATA)

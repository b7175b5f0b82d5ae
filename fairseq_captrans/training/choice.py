"""Choosing among a run's finished stages."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from fairseq_captrans.metrics.set_size import counted
from fairseq_captrans.recipes.stages import Stage
from fairseq_captrans.stored.manifest import VALID_CAPTIONS, VALID_TRANSLATIONS, Manifest
from fairseq_captrans.stored.run_folder import stage_result, write_choice

# Where [valid] has no pivot text, these stages have a set of their own.
_VALIDATED_APART = {
    "captioner": (VALID_CAPTIONS, "photo"),
    "translator": (VALID_TRANSLATIONS, "sentence"),
    "autoencoder": ("valid", "sentence"),
}


def validation_size(manifest: Manifest, stage: str) -> str:
    """Such as "15 photos". Targets mostly share their photos, so the largest set counts."""
    own, thing = _VALIDATED_APART.get(stage, ("valid", "photo"))
    sizes = [target.rows(own) or target.rows("valid") for target in manifest.each_target()]
    if stage == "captioner":  # it writes the pivot, which is validated on one target's set
        sizes = [next(filter(None, sizes), 0)]
    return counted(max(sizes), thing)


def pick(run: Path, stages: list[Stage]) -> str:
    """The stage whose model becomes the run's."""
    if not (margins := {stage.name: stage.margin for stage in stages if stage.competes}):
        return stages[-1].name
    scores = _scores(run, list(margins))
    picked = max(scores, key=lambda stage: scores[stage] / (1 + margins[stage]))
    write_choice(run, picked, scores)
    return picked


def best_of(run: Path, stages: Sequence[str]) -> str:
    """Of equal ones the first, which is the simplest. In a dry run none has a score, and the last stands in."""
    scores = _scores(run, stages)
    return max(scores, key=scores.__getitem__, default=stages[-1])


def _scores(run: Path, stages: Sequence[str]) -> dict[str, float]:
    return {stage: result["valid_cider"] for stage in stages if (result := stage_result(run, stage))}

"""The stages of each method."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fairseq_captrans.corpus.manifest import Manifest
from fairseq_captrans.data.streams import (
    PHOTO_TO_PIVOT,
    PHOTO_TO_TARGET,
    PIVOT_TO_TARGET,
    TARGET_TO_TARGET,
    WHOLE_TRIPLETS,
    Stream,
)
from fairseq_captrans.errors import UserError
from fairseq_captrans.recipes.flags import Flags
from fairseq_captrans.recipes.stages import Settings, Stage, StageBuilder

# With `favour_captions`: the pairs that the translator reads, and how often it reads each triplet.
FEWEST_PAIRS, PAIRS_PER_TRIPLET, TRIPLET_REPEATS = 15_000, 5, 3
BOTH_PARTS = ("captioner", "translator")


def plan(data: Path, manifest: Manifest, settings: Settings) -> list[Stage]:
    if "valid" not in manifest.tables:
        raise UserError("there is no validation set", "Add [valid] to corpus.toml, and prepare again.", data)
    method, possible = METHODS[settings.method], possible_methods(manifest)
    if settings.method not in possible:
        lacking = next(stream for stream in method.streams if not stream.is_in(manifest))
        others = f"this data allows --method {' or '.join(possible)}" if possible else "no method can without it"
        problem = f"the method {settings.method} cannot train on this data"
        raise UserError(problem, f"It needs {lacking.needs}; {others}.", data)
    build = StageBuilder(manifest, settings)
    stages = method.stages(build)
    build.user.check_used({stage.name: stage.holds for stage in stages})
    build.user.check_removed()
    return stages


def possible_methods(manifest: Manifest) -> list[str]:
    return [name for name, method in METHODS.items() if all(stream.is_in(manifest) for stream in method.streams)]


def _monolingual(build: StageBuilder) -> list[Stage]:
    flags: Flags = {"arch": "attention_captioner", "caption-language": "target", **build.preset.captioner_shape}
    return [build.training("monolingual", PHOTO_TO_TARGET, build.preset.monolingual, flags, holds=("captioner",))]


def _pipeline(build: StageBuilder) -> list[Stage]:
    return [_captioner(build), _translator(build), build.assembly("pipeline", _both_parts(build), BOTH_PARTS)]


def _joint(build: StageBuilder) -> list[Stage]:
    flags, holds = _both_parts(build), ("joint", "several losses")
    joint = build.training("joint", PHOTO_TO_TARGET, build.preset.joint, flags, holds=holds, parts=BOTH_PARTS)
    return [_captioner(build), _translator(build), joint]


def _dual_attention(build: StageBuilder, *, cycle: bool) -> list[Stage]:
    """The captioner has learnt from all the pivot captions, and is left as it is."""
    preset, holds = build.preset, ("dual", "cycle") if cycle else ("dual",)
    flags: Flags = {"arch": "dual_attention_captioner", **preset.captioner_shape, **preset.dual_shape}
    flags |= {"caption-weight": 0, "cycle-weight": preset.cycle_weight if cycle else 0}
    dual = build.training("dual", WHOLE_TRIPLETS, preset.dual, flags, holds=holds, parts=("captioner",))
    return [_captioner(build), dual]


def _language_pivot(build: StageBuilder) -> list[Stage]:
    """The autoencoder serves the second tie alone, so without that tie, or without target text, it is not trained."""
    preset, holds = build.preset, ("ties", "several losses")
    width = preset.translator_shape.get("translator-dim", 512)  # the tied embeddings all have the translator's
    one_vector: Flags = {"captioner-dim": width, "captioner-one-vector": True}
    autoencoder: Flags = {"autoencoder-dim": width, **preset.autoencoder_shape}
    flags = _both_parts(build) | one_vector | autoencoder
    flags |= {"arch": "language_pivot_captioner", "criterion": "tied_embeddings"}
    if not TARGET_TO_TARGET.is_in(build.manifest):
        flags["target-tie-weight"] = 0

    stages = [_captioner(build, one_vector), _translator(build)]
    if not _is_zero(build.user.apply(flags, "ties", holds).get("target-tie-weight")):
        alone: Flags = {"arch": "sentence_autoencoder", **autoencoder}
        stages += [build.training("autoencoder", TARGET_TO_TARGET, preset.autoencoder, alone, holds=("autoencoder",))]
    parts = tuple(stage.name for stage in stages)
    ties = build.training("ties", PIVOT_TO_TARGET, preset.ties, flags, holds=(*holds, "autoencoder"), parts=parts)
    return [*stages, ties]


def _captioner(build: StageBuilder, changes: Flags | None = None) -> Stage:
    flags: Flags = {"arch": "attention_captioner", **build.preset.captioner_shape, **(changes or {})}
    return build.training("captioner", PHOTO_TO_PIVOT, build.preset.captioner, flags, holds=("captioner",))


def _translator(build: StageBuilder) -> Stage:
    flags: Flags = {"arch": "attention_translator", **build.preset.translator_shape, **_mix(build)}
    return build.training("translator", PIVOT_TO_TARGET, build.preset.translator, flags, holds=("translator",))


def _both_parts(build: StageBuilder) -> Flags:
    return {"arch": "pivot_captioner", **build.preset.captioner_shape, **build.preset.translator_shape, **_mix(build)}


def _mix(build: StageBuilder) -> Flags:
    triplets = build.manifest.rows("triplets")
    if not build.preset.favour_captions or not triplets:
        return {}
    pairs = max(FEWEST_PAIRS, PAIRS_PER_TRIPLET * triplets)
    return {"max-translation-pairs": pairs, "triplet-repeats": TRIPLET_REPEATS}


def _is_zero(value: object) -> bool:
    try:
        return float(str(value)) == 0
    except ValueError:
        return False


class Method(NamedTuple):
    stages: Callable[[StageBuilder], list[Stage]]
    streams: tuple[Stream, ...]  # that the data must have


METHODS = {
    "joint": Method(_joint, (PHOTO_TO_PIVOT, PIVOT_TO_TARGET, PHOTO_TO_TARGET)),
    "pipeline": Method(_pipeline, (PHOTO_TO_PIVOT, PIVOT_TO_TARGET)),
    "monolingual": Method(_monolingual, (PHOTO_TO_TARGET,)),
    "dual-attention": Method(partial(_dual_attention, cycle=False), (WHOLE_TRIPLETS,)),
    "cycle-attention": Method(partial(_dual_attention, cycle=True), (WHOLE_TRIPLETS,)),
    "language-pivot": Method(_language_pivot, (PHOTO_TO_PIVOT, PIVOT_TO_TARGET)),
}

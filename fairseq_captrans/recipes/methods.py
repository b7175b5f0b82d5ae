"""The stages of each method."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fairseq_captrans.data.streams import (
    PHOTO_TO_PIVOT,
    PHOTO_TO_TARGET,
    PIVOT_TO_TARGET,
    SAMPLE_SPLIT,
    TARGET_TO_TARGET,
    WHOLE_TRIPLETS,
    Stream,
)
from fairseq_captrans.recipes.options import Options
from fairseq_captrans.recipes.presets import Training
from fairseq_captrans.recipes.stages import Settings, Stage, StageBuilder, Starts
from fairseq_captrans.stored.manifest import CAPTIONS_OF, TRANSLATED_CAPTIONS, VALID_CAPTIONS, Manifest
from fairseq_captrans.support.errors import UserError

# With `favour_captions`: the pairs that the translator reads, and how often it reads each triplet.
FEWEST_PAIRS, PAIRS_PER_TRIPLET, TRIPLET_REPEATS = 15_000, 5, 3
BLEND_MARGIN = 0.03  # a blend's captions are shorter, which a smaller gain in CIDEr does not pay for
# Two models' CIDEr on one photo differ by about as much as their mean CIDEr, so this is two standard errors.
CHANCE_LEAD = 2.0
NO_CHANGES = Options()
FROM_CAPTIONER: Starts = {"captioner": ("captioner",)}
BOTH_PARTS: Starts = FROM_CAPTIONER | {"translator": ("translator",)}


def plan(data: Path, manifest: Manifest, settings: Settings, old_captioner: str | None = None) -> list[Stage]:
    """`old_captioner` is the kind of network that the model of --from has."""
    pooled = manifest.pooled()
    from_drafts_alone = not PHOTO_TO_TARGET.is_in(pooled) and not _lacking_for_a_student(pooled)
    if "valid" not in pooled.tables and not (from_drafts_alone and settings.method == "auto"):
        raise UserError("there is no validation set", "Add [valid] to corpus.toml, and prepare again.", data)
    method, possible = METHODS[settings.method], possible_methods(manifest)
    for own in manifest.each_target():
        if lacking := method.lacking(own):
            others = f"this data allows --method {' or '.join(possible)}" if possible else "no method can without it"
            problem = f"the method {settings.method} cannot train on this data"
            whose = f"For {own.target!r}, it" if manifest.other_targets else "It"
            raise UserError(problem, f"{whose} needs {lacking}; {others}.", data)
    build = StageBuilder(manifest, settings, old_captioner)
    # A translator that the user gives is tried first, so that one which does not fit costs no training.
    stages = sorted(method.stages(build), key=lambda stage: stage.learns or bool(stage.starts))
    build.user.check_used({stage.name: stage.holds for stage in stages})
    build.user.check_removed()
    return stages


def possible_methods(manifest: Manifest) -> list[str]:
    return [name for name, method in METHODS.items() if not any(map(method.lacking, manifest.each_target()))]


def _monolingual(build: StageBuilder) -> list[Stage]:
    options = _target_captioner(build)
    return [build.training("monolingual", PHOTO_TO_TARGET, build.preset.monolingual, options, holds=("captioner",))]


def _pipeline(build: StageBuilder) -> list[Stage]:
    return [_captioner(build), _translator(build), _joined_parts(build)]


def _joint(build: StageBuilder) -> list[Stage]:
    options, holds = _both_parts(build), ("joint", "pivot", "several losses")
    joint = build.training("joint", PHOTO_TO_TARGET, build.preset.joint, options, holds=holds, starts=BOTH_PARTS)
    return [_captioner(build), _translator(build), joint]


def _marginal(build: StageBuilder) -> list[Stage]:
    options = _both_parts(build) | Options(criterion="marginal_likelihood")
    training, holds = build.preset.marginal, ("marginal", "pivot", "several losses")
    marginal = build.training("marginal", PHOTO_TO_TARGET, training, options, holds=holds, starts=BOTH_PARTS)
    return [_captioner(build), _translator(build), marginal]


def _dual_attention(build: StageBuilder, *, cycle: bool) -> list[Stage]:
    """The captioner has learnt from all the pivot captions, and is left as it is."""
    preset, holds = build.preset, ("dual", "pivot", *["cycle"] * cycle)
    options = Options(arch="dual_attention_captioner") | preset.captioner_shape | preset.dual_shape
    options |= Options(caption_weight=0, cycle_weight=preset.cycle_weight if cycle else 0)
    dual = build.training("dual", WHOLE_TRIPLETS, preset.dual, options, holds=holds, starts=FROM_CAPTIONER)
    return [_captioner(build), dual]


def _language_pivot(build: StageBuilder) -> list[Stage]:
    """The autoencoder serves the second tie alone, so without that tie, or without target text, it is not trained."""
    preset, holds = build.preset, ("ties", "pivot", "several losses")
    width = preset.translator_shape.translator_dim or 512  # the tied embeddings all have the translator's
    one_vector = Options(captioner_dim=width, captioner_one_vector=True)
    autoencoder = Options(autoencoder_dim=width) | preset.autoencoder_shape
    options = _both_parts(build) | one_vector | autoencoder
    options |= Options(arch="language_pivot_captioner", criterion="tied_embeddings")
    if not TARGET_TO_TARGET.is_in(build.manifest):
        options |= Options(target_tie_weight=0)

    stages = [_captioner(build, one_vector), _translator(build)]
    if build.user.apply(options, "ties", holds).target_tie_weight != 0:
        alone = Options(arch="sentence_autoencoder") | autoencoder
        stages += [build.training("autoencoder", TARGET_TO_TARGET, preset.autoencoder, alone, holds=("autoencoder",))]
    starts: Starts = {stage.name: (stage.name,) for stage in stages}
    ties = build.training("ties", PIVOT_TO_TARGET, preset.ties, options, holds=(*holds, "autoencoder"), starts=starts)
    return [*stages, ties]


def _translate_train(build: StageBuilder) -> list[Stage]:
    stages = [_captioner(build)] if _has_pivot_captioner(build.manifest) else []
    if not build.manifest.rows(TRANSLATED_CAPTIONS):
        stages.append(_translator(build))
    return stages + _students(build)


def _auto(build: StageBuilder) -> list[Stage]:
    """Rival models, as far as the data allows and from the simplest on. The best on the validation set is kept."""
    manifest, preset, stages = build.manifest, build.preset, []
    if "valid" not in manifest.tables:
        return _unscored(build)
    if _has_pivot_captioner(manifest):
        stages.append(_captioner(build))
        if PIVOT_TO_TARGET.is_in(manifest) and not manifest.rows(TRANSLATED_CAPTIONS):
            stages.append(_translator(build))
            stages += [replace(_joined_parts(build), competes=True)] if build.every_target_has(PIVOT_TO_TARGET) else []
            stages += [_adapted(build)] if _adapts(build) else []
        if build.every_target_has(PHOTO_TO_TARGET):
            stages.append(replace(_in_target(build, "direct", preset.direct, FROM_CAPTIONER), continues=True))
    elif build.every_target_has(PHOTO_TO_TARGET):
        stages += [replace(stage, competes=True) for stage in _monolingual(build)]
    if not _lacking_for_a_student(manifest):
        if not manifest.rows(TRANSLATED_CAPTIONS) and not _has_pivot_captioner(manifest):
            stages.append(_translator(build))
        stages += _students(build)

    if build.too_few_to_choose_on():
        return _in_the_usual_order(stages, build.validation_photos)
    captioners = tuple(stage.name for stage in stages if stage.competes and stage.learns)
    return stages + _rewarded(build, captioners) if len(build.targets) == 1 else stages


def _adapts(build: StageBuilder) -> bool:
    """Most target captions have no pivot, so the translator has learnt little of their wording."""
    manifest = build.manifest
    has_pipeline = _has_pivot_captioner(manifest) and build.every_target_has(PIVOT_TO_TARGET)
    lack_pivots = manifest.rows(CAPTIONS_OF["target"]) > manifest.rows("triplets")
    lack_pivots &= build.every_target_has(PHOTO_TO_TARGET)
    return build.settings.method == "auto" and has_pipeline and lack_pivots and not manifest.rows(TRANSLATED_CAPTIONS)


def _adapted(build: StageBuilder) -> Stage:
    """The translator learns each target caption from those of its photo's pivots that explain it best."""
    drawn = Options(criterion="marginal_likelihood", marginal_pivots=8, marginal_choice="draw")
    options, holds = _both_parts(build) | _search(build) | drawn, ("marginal", "pivot", "several losses")
    training = build.preset.adapted
    return build.training("adapted", PHOTO_TO_TARGET, training, options, holds=holds, starts=BOTH_PARTS, competes=True)


def _unscored(build: StageBuilder) -> list[Stage]:
    """No person has captioned a photo in the target, and a machine's caption is no reference. So nothing is chosen."""
    *parts, student = _translate_train(build)
    unvalidated = Options(disable_validation=True, valid_subset=SAMPLE_SPLIT)  # fairseq loads a set all the same
    return [*parts, replace(student, options=student.options | unvalidated, competes=False)]


def _in_the_usual_order(stages: list[Stage], photos: int) -> list[Stage]:
    """So few photos would choose by chance. A stage keeps its last epoch, and the last stage wins unless far behind."""
    favourite = [stage for stage in stages if stage.competes][-1]

    def as_rival(stage: Stage) -> Stage:
        options = Options(validate_interval=stage.options.max_epoch) | stage.options
        return replace(stage, options=options, margin=0.0 if stage is favourite else CHANCE_LEAD / math.sqrt(photos))

    return [as_rival(stage) if stage.competes else stage for stage in stages]


def _rewarded(build: StageBuilder, captioners: tuple[str, ...]) -> list[Stage]:
    """The reward narrows a model's wording, so it competes only when blended with a captioner that never had it."""
    preset, (options, teacher) = build.preset, _translated_captions(build)
    starts, reward = {"captioner": captioners} | teacher, options | Options(criterion="self_critical")
    rewarded = _in_target(build, "self-critical", preset.self_critical, starts, reward, holds=("reward",))
    starts = {"captioner": (rewarded.name,), "blend": ("direct",) if "direct" in captioners else captioners} | teacher
    blend = build.assembly("blend", _target_captioner(build) | options, starts, competes=True)
    return [replace(rewarded, competes=False), replace(blend, margin=BLEND_MARGIN)]


def _students(build: StageBuilder) -> list[Stage]:
    """A target captioner learns from translated captions and real ones, then from the real ones alone."""
    options, teacher = _translated_captions(build)
    start = FROM_CAPTIONER if _has_pivot_captioner(build.manifest) else {}
    stages = [replace(_in_target(build, "student", build.preset.student, start | teacher, options), continues=True)]
    if build.every_target_has(PHOTO_TO_TARGET):
        stages.append(_in_target(build, "finish", build.preset.finish, {"captioner": ("student",)}))
    return stages


def _translated_captions(build: StageBuilder) -> tuple[Options, Starts]:
    """What makes a stage learn from them too, if there are any. The user's own prevail over the translator's."""
    if build.manifest.rows(TRANSLATED_CAPTIONS):
        return Options(use_translated_captions=True), {}
    teachers = ("pipeline", "adapted") if _adapts(build) else ("translator",)
    return Options(), {} if _lacking_for_a_student(build.manifest) else {"teacher": teachers}


def _in_target(
    build: StageBuilder,
    name: str,
    training: Training,
    starts: Starts,
    changes: Options = NO_CHANGES,
    holds: tuple[str, ...] = (),
) -> Stage:
    options, holds = _target_captioner(build) | changes, ("captioner", *holds)
    return build.training(name, PHOTO_TO_TARGET, training, options, holds=holds, starts=starts, competes=True)


def _target_captioner(build: StageBuilder) -> Options:
    return (
        Options(arch="attention_captioner", caption_language="target") | build.preset.captioner_shape | _search(build)
    )


def _search(build: StageBuilder) -> Options:
    """The papers' systems search as the papers do."""
    return build.preset.auto_search if build.settings.method == "auto" else NO_CHANGES


def _captioner(build: StageBuilder, changes: Options = NO_CHANGES) -> Stage:
    options = Options(arch="attention_captioner") | build.preset.captioner_shape | changes
    return build.training("captioner", PHOTO_TO_PIVOT, build.preset.captioner, options, holds=("captioner",))


def _translator(build: StageBuilder) -> Stage:
    options = Options(arch="attention_translator") | build.preset.translator_shape | _pair_choice(build)
    if build.user.gives_translator():
        return build.assembly("translator", options, {}, holds=("translator",))
    return build.training("translator", PIVOT_TO_TARGET, build.preset.translator, options, holds=("translator",))


def _joined_parts(build: StageBuilder) -> Stage:
    return build.assembly("pipeline", _both_parts(build) | _search(build), BOTH_PARTS, holds=("pivot",))


def _both_parts(build: StageBuilder) -> Options:
    shapes = build.preset.captioner_shape | build.preset.translator_shape
    return Options(arch="pivot_captioner") | shapes | _pair_choice(build)


def _pair_choice(build: StageBuilder) -> Options:
    triplets = build.manifest.rows("triplets")
    if not build.preset.favour_captions or not (triplets or _adapts(build)):
        return Options()
    pairs = max(FEWEST_PAIRS, PAIRS_PER_TRIPLET * triplets)
    return Options(max_translation_pairs=pairs, triplet_repeats=TRIPLET_REPEATS)


def _has_pivot_captioner(manifest: Manifest) -> bool:
    """It is validated on people's pivot captions, and a machine's cannot stand in for those."""
    valid = manifest.tables.get("valid")
    can_validate = VALID_CAPTIONS in manifest.tables or (valid is not None and manifest.pivot in valid.languages)
    return PHOTO_TO_PIVOT.is_in(manifest) and can_validate


def _needs(*streams: Stream) -> Callable[[Manifest], str | None]:
    return lambda manifest: next((stream.needs for stream in streams if not stream.is_in(manifest)), None)


def _lacking_for_a_student(manifest: Manifest) -> str | None:
    can_teach = manifest.rows(CAPTIONS_OF["pivot"]) and PIVOT_TO_TARGET.is_in(manifest)
    if can_teach or manifest.rows(TRANSLATED_CAPTIONS):
        return None
    return f"[[captions]] in the pivot with {PIVOT_TO_TARGET.needs}, or else [[translated_captions]]"


def _lacking_for_any(manifest: Manifest) -> str | None:
    if PHOTO_TO_TARGET.is_in(manifest) or not _lacking_for_a_student(manifest):
        return None
    return "captions in the target, or [[captions]] in the pivot with [[translations]]"


class Method(NamedTuple):
    stages: Callable[[StageBuilder], list[Stage]]
    lacking: Callable[[Manifest], str | None]  # what the data would need, if anything


METHODS = {
    "auto": Method(_auto, _lacking_for_any),
    "joint": Method(_joint, _needs(PHOTO_TO_PIVOT, PIVOT_TO_TARGET, PHOTO_TO_TARGET)),
    "pipeline": Method(_pipeline, _needs(PHOTO_TO_PIVOT, PIVOT_TO_TARGET)),
    "monolingual": Method(_monolingual, _needs(PHOTO_TO_TARGET)),
    "dual-attention": Method(partial(_dual_attention, cycle=False), _needs(WHOLE_TRIPLETS)),
    "cycle-attention": Method(partial(_dual_attention, cycle=True), _needs(WHOLE_TRIPLETS)),
    "language-pivot": Method(_language_pivot, _needs(PHOTO_TO_PIVOT, PIVOT_TO_TARGET)),
    "translate-train": Method(_translate_train, _lacking_for_a_student),
    "marginal": Method(_marginal, _needs(PHOTO_TO_PIVOT, PIVOT_TO_TARGET, PHOTO_TO_TARGET)),
}

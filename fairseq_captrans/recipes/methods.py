"""The stages of each method."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from fairseq_captrans.corpus.manifest import Manifest
from fairseq_captrans.data.streams import PHOTO_TO_PIVOT, PHOTO_TO_TARGET, PIVOT_TO_TARGET, Mix, Stream
from fairseq_captrans.errors import UserError
from fairseq_captrans.recipes.presets import PRESETS, Flags, Training

MOST_EPOCHS = 50
WARM_UP_SHARE = 0.05
# With `favour_captions`: the pairs that the translator reads, and how often it reads each triplet.
FEWEST_PAIRS, PAIRS_PER_TRIPLET, TRIPLET_REPEATS = 15_000, 5, 3


@dataclass(frozen=True, kw_only=True)
class Settings:
    """All that decides a run's result, beside its data."""

    method: str = "joint"
    preset: str = "default"
    seed: int = 1
    max_epoch: int | None = None
    ranks: int = 1
    fairseq_flags: list[str] = field(default_factory=list)  # for every stage, after the preset's


@dataclass(frozen=True)
class Stage:
    name: str
    flags: list[str]  # for fairseq-train, less the paths
    updates: int
    parts: tuple[str, ...] = ()  # the earlier stages whose best checkpoints it starts from


class Planner:
    def __init__(self, data: Path, manifest: Manifest, settings: Settings) -> None:
        self._data, self._manifest, self._settings = data, manifest, settings
        self._preset = PRESETS[settings.preset]

    def stages(self) -> list[Stage]:
        if "valid" not in self._manifest.tables:
            raise UserError("there is no validation set", "Add [valid] to corpus.toml, and prepare again.", self._data)
        possible = possible_methods(self._manifest)
        if self._settings.method not in possible:
            lacking = next(
                stream for stream in STREAMS_OF[self._settings.method] if not Mix().epoch(self._manifest, stream)
            )
            others = f"this data allows --method {' or '.join(possible)}" if possible else "no method can without it"
            problem = f"the method {self._settings.method} cannot train on this data"
            raise UserError(problem, f"It needs {lacking.needs}; {others}.", self._data)
        return METHODS[self._settings.method](self)

    def monolingual(self) -> list[Stage]:
        flags: Flags = {"arch": "attention_captioner", "caption-language": "target", **self._preset.captioner_shape}
        return [self._stage("monolingual", PHOTO_TO_TARGET, self._preset.monolingual, flags)]

    def pipeline(self) -> list[Stage]:
        """Its last stage changes no weight. It puts the parts in one checkpoint, and scores them together."""
        flags = self._both_parts() | {"batch-size": self._preset.joint.batch_size, "no-save-optimizer-state": True}
        unchanged: Flags = {"joint-weight": 0, "lr": 0, "max-update": 1}
        return [*self._parts(), Stage("pipeline", self._command_line(flags, last=unchanged), 1, PARTS)]

    def joint(self) -> list[Stage]:
        return [*self._parts(), self._stage("joint", PHOTO_TO_TARGET, self._preset.joint, self._both_parts(), PARTS)]

    def _parts(self) -> list[Stage]:
        preset = self._preset
        captioner: Flags = {"arch": "attention_captioner", **preset.captioner_shape}
        translator: Flags = {"arch": "attention_translator", **preset.translator_shape, **self._mix()}
        return [
            self._stage("captioner", PHOTO_TO_PIVOT, preset.captioner, captioner),
            self._stage("translator", PIVOT_TO_TARGET, preset.translator, translator),
        ]

    def _both_parts(self) -> Flags:
        return {
            "arch": "pivot_captioner",
            **self._preset.captioner_shape,
            **self._preset.translator_shape,
            **self._mix(),
        }

    def _mix(self) -> Flags:
        triplets = self._manifest.rows("triplets")
        if not self._preset.favour_captions or not triplets:
            return {}
        return {
            "max-translation-pairs": max(FEWEST_PAIRS, PAIRS_PER_TRIPLET * triplets),
            "triplet-repeats": TRIPLET_REPEATS,
        }

    def _stage(self, name: str, stream: Stream, training: Training, flags: Flags, parts: tuple[str, ...] = ()) -> Stage:
        settings = self._settings
        flags = flags | {"lr": training.learning_rate, "batch-size": math.ceil(training.batch_size / settings.ranks)}
        given = _amounts(self._command_line(flags))
        mix = Mix(max_translation_pairs=given.max_translation_pairs, triplet_repeats=given.triplet_repeats)
        examples = sum(mix.epoch(self._manifest, stream).values())
        per_epoch = math.ceil(max(1, examples) / max(1, given.batch_size * given.update_freq * settings.ranks))

        usual_epochs = max(training.epochs, min(MOST_EPOCHS, math.ceil(training.min_updates / per_epoch)))
        epochs = given.max_epoch or math.ceil(given.max_update / per_epoch) or usual_epochs
        epochs = min(epochs, settings.max_epoch or epochs)
        updates = min(epochs * per_epoch, given.max_update or epochs * per_epoch)
        if self._preset.decay and given.lr_scheduler is None:
            if given.max_tokens and not given.max_update:
                raise UserError("--max-tokens hides how long the learning rate must last", "Add --max-update.")
            # One past the end, so that the last update still has a learning rate.
            flags |= {"lr-scheduler": "polynomial_decay", "total-num-update": updates + 1}
            flags["warmup-updates"] = int(WARM_UP_SHARE * updates)
        return Stage(name, self._command_line(flags, last={"max-epoch": epochs}), updates, parts)

    def _command_line(self, flags: Flags, last: Flags | None = None) -> list[str]:
        common: Flags = {
            "task": "triplet_pair_caption",
            "criterion": "joint_gumbel",
            "optimizer": "fused_adam",
            "seed": self._settings.seed,
            "required-batch-size-multiple": 1,
            "batch-size-valid": 128,
            "best-checkpoint-metric": "cider",
            "maximize-best-checkpoint-metric": True,
            "no-epoch-checkpoints": True,
        }
        own = _as_words(common | self._preset.every_stage | flags)
        return [*own, *_flags_for(str(flags["arch"]), self._settings.fairseq_flags), *_as_words(last or {})]


PARTS = ("captioner", "translator")
METHODS: dict[str, Callable[[Planner], list[Stage]]] = {
    "joint": Planner.joint,
    "pipeline": Planner.pipeline,
    "monolingual": Planner.monolingual,
}
STREAMS_OF = {
    "joint": (PHOTO_TO_PIVOT, PIVOT_TO_TARGET, PHOTO_TO_TARGET),
    "pipeline": (PHOTO_TO_PIVOT, PIVOT_TO_TARGET),
    "monolingual": (PHOTO_TO_TARGET,),
}
_FOREIGN_FLAGS = {
    "attention_captioner": ("--translator-",),
    "attention_translator": ("--captioner-", "--normalize-features"),
}


def possible_methods(manifest: Manifest) -> list[str]:
    return [method for method in METHODS if all(Mix().epoch(manifest, stream) for stream in STREAMS_OF[method])]


def _amounts(words: list[str]) -> argparse.Namespace:
    """The flags that decide how many updates there are. The user's count too, or the schedule would miss its end."""
    parser = argparse.ArgumentParser(prog="captrans train --", add_help=False, allow_abbrev=False)
    for flag in ("batch-size", "max-tokens", "max-epoch", "max-update", "max-translation-pairs"):
        parser.add_argument(f"--{flag}", type=int, default=0)
    for flag in ("update-freq", "triplet-repeats"):
        parser.add_argument(f"--{flag}", type=int, default=1)
    parser.add_argument("--lr-scheduler")
    return parser.parse_known_args(words)[0]


def _as_words(flags: Flags) -> list[str]:
    return [word for flag, value in flags.items() for word in ([f"--{flag}", str(value)][: 1 if value is True else 2])]


def _flags_for(architecture: str, words: list[str]) -> list[str]:
    """The user's flags, less those that shape a part which this architecture lacks."""
    kept, keeping = [], True
    for word in words:
        if word.startswith("--"):
            keeping = not word.startswith(_FOREIGN_FLAGS.get(architecture, ()))
        if keeping:
            kept.append(word)
    return kept

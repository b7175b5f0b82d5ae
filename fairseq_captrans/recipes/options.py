"""A stage's settings, with their types. They become fairseq's flags only for a command line or a run's record."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import Any

from fairseq_captrans.data.streams import TRAIN_ON
from fairseq_captrans.stored.run_folder import split_flags
from fairseq_captrans.support.errors import UserError

# A stage's length is worked out from these, so a wrong value cannot be left for fairseq to find.
_COUNTS = "batch_size update_freq max_epoch max_update max_tokens epoch_size max_translation_pairs triplet_repeats"
_REMEDIES = dict.fromkeys(_COUNTS.split(), "Give one whole number.") | {
    "teacher_keep": "Give a number above 0, and at most 1.",
    "train_on": f"Choose one of: {', '.join(TRAIN_ON)}.",
}


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each field is the flag of that name, and None leaves it at its default. In `a | b`, those of `b` prevail.

    A run that has begun keeps the flags that it has recorded. So a flag's own default must never change: let a preset
    ask for new behaviour.
    """

    task: str | None = None
    arch: str | None = None
    seed: int | None = None
    max_caption_tokens: int | None = None
    ban_repeats: bool | None = None
    ban_unfinished: bool | None = None

    caption_language: str | None = None
    captioner_network: str | None = None
    captioner_dim: int | None = None
    captioner_layers: int | None = None
    captioner_encoder_layers: int | None = None
    captioner_heads: int | None = None
    captioner_ffn_dim: int | None = None
    captioner_dropout: float | None = None
    captioner_feature_dropout: float | None = None
    captioner_query_new_state: bool | None = None
    captioner_tie_embeddings: bool | None = None
    captioner_one_vector: bool | None = None
    normalize_features: bool | None = None

    translator_dim: int | None = None
    translator_layers: int | None = None
    translator_encoder_layers: int | None = None
    translator_heads: int | None = None
    translator_ffn_dim: int | None = None
    translator_dropout: float | None = None
    translator_query_new_state: bool | None = None
    translator_tie_embeddings: bool | None = None

    dual_dim: int | None = None
    dual_dropout: float | None = None
    dual_feature_dropout: float | None = None
    dual_query_new_state: bool | None = None
    dual_tie_embeddings: bool | None = None

    autoencoder_dim: int | None = None
    autoencoder_dropout: float | None = None
    autoencoder_tie_embeddings: bool | None = None

    train_on: str | None = None
    max_translation_pairs: int | None = None
    triplet_repeats: int | None = None
    teacher_keep: float | None = None
    use_translated_captions: bool | None = None
    epoch_size: int | None = None

    criterion: str | None = None
    label_smoothing: float | None = None
    joint_weight: float | None = None
    caption_weight: float | None = None
    cycle_weight: float | None = None
    target_tie_weight: float | None = None
    marginal_pivots: int | None = None
    marginal_choice: str | None = None

    optimizer: str | None = None
    lr: float | None = None
    lr_scheduler: str | None = None
    total_num_update: int | None = None
    warmup_updates: int | None = None
    clip_norm: float | None = None
    batch_size: int | None = None
    max_tokens: int | None = None
    update_freq: int | None = None
    required_batch_size_multiple: int | None = None
    max_epoch: int | None = None
    max_update: int | None = None
    patience: int | None = None

    batch_size_valid: int | None = None
    valid_subset: str | None = None
    disable_validation: bool | None = None
    validate_interval: int | None = None
    save_interval: int | None = None
    best_checkpoint_metric: str | None = None
    maximize_best_checkpoint_metric: bool | None = None
    no_epoch_checkpoints: bool | None = None
    no_save_optimizer_state: bool | None = None
    tensorboard_logdir: str | None = None

    passed_on: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The user's other flags, without their dashes, and each one's values as typed."""

    def __or__(self, other: Options) -> Options:
        kept = self.without(other.flags())
        return replace(kept, **other._given(), passed_on={**kept.passed_on, **other.passed_on})

    def without(self, flags: Collection[str]) -> Options:
        unset: dict[str, Any] = {_FIELDS[flag].name: None for flag in flags if flag in _FIELDS}
        return replace(self, **unset, passed_on={flag: v for flag, v in self.passed_on.items() if flag not in flags})

    def flags(self) -> dict[str, Sequence[str]]:
        """Without their dashes, each with its values."""
        given = {name.replace("_", "-"): value for name, value in self._given().items() if value is not False}
        return {**{flag: [] if value is True else [str(value)] for flag, value in given.items()}, **self.passed_on}

    def words(self) -> list[str]:
        return [word for flag, values in self.flags().items() for word in (f"--{flag}", *values)]

    @staticmethod
    def of_flag(flag: str, values: Sequence[str]) -> Options:
        """What fits no field, such as `--lr 0.1,0.01` or a plugin's flag, is for fairseq to judge."""
        if flag in _FIELDS:
            name = _FIELDS[flag].name
            with suppress(ValueError):
                return Options(**{name: _checked(name, _parsed(str(_FIELDS[flag].type), values))})
            if name in _REMEDIES:
                raise UserError(f"--{flag} cannot be {' '.join(values) or 'empty'}", _REMEDIES[name])
        return Options(passed_on={flag: list(values)})

    @staticmethod
    def of_words(words: Sequence[str]) -> Options:
        """The reverse of `words`."""
        options = Options()
        for flag, *values in split_flags(words):
            options |= Options.of_flag(flag, values)
        return options

    def _given(self) -> dict[str, Any]:
        return {one.name: value for one in _FIELDS.values() if (value := getattr(self, one.name)) is not None}


_FIELDS = {one.name.replace("_", "-"): one for one in fields(Options) if one.name != "passed_on"}


def _parsed(annotation: str, values: Sequence[str]) -> Any:
    kind = annotation.removesuffix(" | None")
    if kind == "bool" and not values:
        return True
    [value] = values
    if kind in ("int", "float") and value.isdecimal():
        return int(value)
    if kind in ("float", "str"):
        return float(value) if kind == "float" else value
    raise ValueError(value)


def _checked(name: str, value: Any) -> Any:
    if (name == "teacher_keep" and not 0 < value <= 1) or (name == "train_on" and value not in TRAIN_ON):
        raise ValueError(value)
    return value

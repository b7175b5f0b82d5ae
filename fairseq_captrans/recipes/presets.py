"""The settings of every stage, by preset."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from fairseq_captrans.recipes.options import Options


@dataclass(frozen=True)
class Training:
    epochs: int
    learning_rate: float
    batch_size: int
    min_updates: int = 0  # little data gets more epochs
    epoch_share: float = 1.0  # of the examples, those that one epoch draws
    warm_up_share: float = 0.05  # of the updates, under a preset with `decay`


@dataclass(frozen=True, kw_only=True)
class Preset:
    captioner: Training
    translator: Training
    monolingual: Training
    joint: Training
    dual: Training
    autoencoder: Training
    ties: Training
    student: Training
    direct: Training
    finish: Training
    self_critical: Training
    marginal: Training
    adapted: Training
    captioner_shape: Options = Options()
    translator_shape: Options = Options()
    dual_shape: Options = Options()
    autoencoder_shape: Options = Options()
    cycle_weight: float = 1.0
    every_stage: Options = Options()
    auto_search: Options = Options()  # of the models among which `auto` picks
    photos_to_choose_on: int = 0  # with fewer in the validation set, `auto` trusts its stages' usual order
    decay: bool = False  # warm the learning rate up, then lower it linearly to 0
    favour_captions: bool = False  # the translator repeats the triplets, and reads only the pairs most like captions
    transformer_below: int = 0  # with fewer captions than this, a Transformer captioner is the default
    # By part: the fields that differ when that part is a Transformer.
    for_transformers: dict[str, dict[str, Any]] = field(default_factory=dict)


def _captioner(width: int, dropout: float) -> Options:
    return Options(
        captioner_dim=width,
        captioner_dropout=dropout,
        captioner_query_new_state=True,
        captioner_tie_embeddings=True,
        normalize_features=True,
    )


def _translator(width: int, dropout: float) -> Options:
    return Options(
        translator_dim=width,
        translator_dropout=dropout,
        translator_query_new_state=True,
        translator_tie_embeddings=True,
    )


def _transformer_captioner(width: int, layers: int, dropout: float) -> Options:
    return Options(
        captioner_dim=width,
        captioner_layers=layers,
        captioner_encoder_layers=0,  # the photo's encoder has let the regions attend to each other already
        captioner_ffn_dim=2 * width,
        captioner_dropout=dropout,
        captioner_tie_embeddings=True,
        normalize_features=True,
    )


def _transformer_translator(width: int, layers: int, dropout: float) -> Options:
    return Options(
        translator_dim=width,
        translator_layers=layers,
        translator_encoder_layers=layers,
        translator_ffn_dim=2 * width,
        translator_dropout=dropout,
        translator_tie_embeddings=True,
    )


def _small_transformers(captioner_width: int, translator_width: int) -> dict[str, dict[str, Any]]:
    return {
        "captioner": {"captioner_shape": _transformer_captioner(captioner_width, 1, 0.1)},
        "translator": {"translator_shape": _transformer_translator(translator_width, 1, 0.1)},
    }


def _dual(width: int, dropout: float) -> Options:
    return Options(dual_dim=width, dual_dropout=dropout, dual_query_new_state=True, dual_tie_embeddings=True)


_DEFAULT = Preset(
    captioner=Training(5, 1.5e-3, 64, min_updates=1200),
    translator=Training(7, 3e-3, 64, min_updates=1200),
    monolingual=Training(10, 1.5e-3, 32, min_updates=600),
    joint=Training(2, 4e-5, 32),
    dual=Training(10, 3e-3, 32, min_updates=600),
    autoencoder=Training(2, 3e-3, 64, min_updates=600),
    ties=Training(2, 1.5e-3, 64, min_updates=400),
    student=Training(2, 1.5e-3, 64, min_updates=600),
    direct=Training(5, 1e-3, 32, min_updates=200),
    finish=Training(2, 2e-4, 32),
    self_critical=Training(2, 3e-4, 16, epoch_share=0.1),
    marginal=Training(2, 3e-4, 32),
    adapted=Training(2, 1e-3, 32),
    captioner_shape=_captioner(384, 0.4) | Options(captioner_feature_dropout=0.25),
    translator_shape=_translator(256, 0.25),
    dual_shape=_dual(256, 0.3) | Options(dual_feature_dropout=0.25),
    autoencoder_shape=Options(autoencoder_dropout=0.25, autoencoder_tie_embeddings=True),
    every_stage=Options(label_smoothing=0.1, clip_norm=1.0),
    auto_search=Options(ban_repeats=True, ban_unfinished=True),
    photos_to_choose_on=100,
    decay=True,
    favour_captions=True,
    transformer_below=1000,  # its lead is clear at 300, and may be chance at 3,000
    for_transformers={
        "captioner": {
            "captioner_shape": _transformer_captioner(256, 2, 0.2) | Options(captioner_feature_dropout=0.25),
            "captioner": Training(5, 1e-3, 64, min_updates=1200, warm_up_share=0.1),
            "monolingual": Training(10, 1e-3, 32, min_updates=600, warm_up_share=0.1),
            "student": Training(2, 1e-3, 64, min_updates=600, warm_up_share=0.1),
            "direct": Training(5, 5e-4, 32, min_updates=200, warm_up_share=0.1),
            "finish": Training(2, 1e-4, 32),
            "self_critical": Training(2, 1e-4, 16, epoch_share=0.1),
        },
        "translator": {
            "translator_shape": _transformer_translator(256, 2, 0.1),
            "translator": Training(7, 1.5e-3, 64, min_updates=1200, warm_up_share=0.1),
            "adapted": Training(2, 5e-4, 32, warm_up_share=0.1),
            "ties": Training(2, 5e-4, 64, min_updates=400, warm_up_share=0.1),
        },
    },
)

PRESETS = {
    "default": _DEFAULT,
    # The architectures' and the criterion's own defaults are the paper's.
    "paper": Preset(
        captioner=Training(50, 4e-4, 32),
        translator=Training(50, 4e-4, 32),
        monolingual=Training(50, 4e-4, 32),
        joint=Training(50, 4e-5, 32),
        dual=Training(50, 4e-4, 32),
        autoencoder=Training(50, 4e-4, 32),
        ties=Training(50, 4e-4, 32),
        # The papers have none of these six.
        student=Training(50, 4e-4, 32),
        direct=Training(50, 4e-4, 32),
        finish=Training(50, 4e-5, 32),
        self_critical=Training(50, 4e-5, 16, epoch_share=0.1),
        marginal=Training(50, 4e-5, 32),
        adapted=Training(50, 4e-5, 32),
        every_stage=Options(patience=20, max_caption_tokens=50),
    ),
    "demo": replace(
        _DEFAULT,
        captioner=Training(16, 5e-3, 64),
        translator=Training(8, 8e-3, 64),
        monolingual=Training(40, 5e-3, 32),
        joint=Training(3, 2e-4, 32),
        dual=Training(40, 8e-3, 32),
        autoencoder=Training(4, 8e-3, 64),
        ties=Training(4, 4e-3, 64),
        student=Training(8, 5e-3, 64),
        direct=Training(20, 5e-3, 32),
        finish=Training(2, 5e-4, 32),
        self_critical=Training(1, 2e-4, 16),
        captioner_shape=_captioner(96, 0.1),
        translator_shape=_translator(64, 0.1),
        dual_shape=_dual(64, 0.1),
        every_stage=Options(clip_norm=1.0, max_caption_tokens=16),
        auto_search=Options(),  # its true captions do repeat phrases
        transformer_below=0,
        for_transformers=_small_transformers(96, 64),
    ),
    "tiny": replace(
        _DEFAULT,
        captioner=Training(2, 1e-2, 32),
        translator=Training(2, 1e-2, 32),
        monolingual=Training(2, 1e-2, 32),
        joint=Training(1, 1e-3, 32),
        dual=Training(2, 1e-2, 32),
        autoencoder=Training(1, 1e-2, 32),
        ties=Training(1, 1e-3, 32),
        student=Training(2, 1e-2, 32),
        direct=Training(2, 1e-2, 32),
        finish=Training(1, 1e-3, 32),
        self_critical=Training(1, 1e-3, 32),
        marginal=Training(1, 1e-3, 32),
        adapted=Training(1, 1e-3, 32),
        captioner_shape=_captioner(32, 0.1),
        translator_shape=_translator(32, 0.1),
        dual_shape=_dual(32, 0.1),
        every_stage=Options(clip_norm=1.0, max_caption_tokens=20),
        auto_search=Options(),
        photos_to_choose_on=0,
        transformer_below=0,
        for_transformers=_small_transformers(32, 32),
    ),
}

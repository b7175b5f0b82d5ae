"""A model that is ready to decode, and what it says of a photo."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
from torch import Tensor

from fairseq_captrans.decoding.options import DEFAULT_SEARCH, Search
from fairseq_captrans.decoding.pivot import Decoded
from fairseq_captrans.formats.results import Attention, Candidate, Caption
from fairseq_captrans.inference.attention import attention_of
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.vision.encoders import Encoder, load_encoder

if TYPE_CHECKING:
    from fairseq_captrans.data.folder import DataFolder
    from fairseq_captrans.models.base import CaptransModel


@dataclass(frozen=True)
class TrainedModel:
    model: CaptransModel
    text: DataFolder  # for its dictionaries
    role: str  # the language that the model writes: "pivot" or "target"
    device: torch.device
    data: Path | None  # where its prepared data was; a bundle does not say
    chosen_on: str = "valid"  # the held-out set that picked its best epoch

    @property
    def config(self) -> dict[str, Any]:
        """The model's fairseq configuration, in plain values."""
        from omegaconf import OmegaConf

        return cast(dict[str, Any], OmegaConf.to_container(self.model.cfg, resolve=True, enum_to_str=True))

    @property
    def language(self) -> str:
        return self.text.manifest.language(self.role)

    @property
    def languages(self) -> list[str]:
        """All that it has learnt to write, beginning with `language`."""
        return self.text.manifest.targets if self.role == "target" else [self.language]

    @property
    def pivot_language(self) -> str:
        return self.text.manifest.language("pivot")

    @property
    def writes_a_pivot(self) -> bool:
        return any(system.captioner for system in self.model.systems)

    @property
    def feature_encoder(self) -> str:
        return self.model.cfg.feature_encoder

    @property
    def feature_width(self) -> int:
        return self.model.cfg.feature_dim

    def load_encoder(self, precision: str = "auto") -> Encoder:
        with torch.random.fork_rng(devices=[]):  # some encoders draw first weights before they load their own
            return load_encoder(self.feature_encoder, precision)

    def describe(
        self, features: Sequence[Tensor | np.ndarray], search: Search = DEFAULT_SEARCH, *, attention: bool = False
    ) -> list[Caption]:
        """Captions for a batch of photos' features, each (R, D)."""
        from fairseq_captrans.data.examples import pad

        source, lengths = (tensor.to(self.device) for tensor in pad(list(map(torch.as_tensor, features))))
        prefixes = self._prefix(search).expand(len(source), -1) if search.prefix else None
        with self.model.autocast("auto"):
            decoded = self.model.decode(source, lengths, search, prefixes)
        attentions = attention_of(self, source, lengths, decoded) if attention else [None] * len(decoded)
        return [self._caption(found, looked) for found, looked in zip(decoded, attentions, strict=True)]

    def _prefix(self, search: Search) -> Tensor:
        """The tokens of `search.prefix`."""
        from fairseq_captrans.tasks.interactive import LineReader

        reader, unknown = LineReader(self.text), self.text.dictionaries[self.role].unk()
        words = search.prefix.split()
        tokens, *by_word = reader.sentences([" ".join(words), *words], self.role)
        if unknown in tokens:
            word = next((word for word, own in zip(words, by_word, strict=True) if unknown in own), search.prefix)
            raise UserError(f"this model cannot write {word!r}", "Give a prefix in the words of its training captions.")
        if len(tokens) - 1 > (longest := self.model.own_search(search).longest):
            raise UserError(f"the prefix is longer than this model's captions, of {longest} tokens", "Shorten it.")
        return tokens[:-1].to(self.device)

    def _caption(self, found: Decoded, attention: Attention | None) -> Caption:
        scores: dict[str, float] = {}  # other subwords may spell the same caption
        for hypothesis in found.hypotheses:
            scores.setdefault(self.text.ids_to_caption(hypothesis.tokens, self.role), hypothesis.score)
        n_best = tuple(Candidate(*item) for item in scores.items())
        pivot = self.text.ids_to_caption(found.pivot, "pivot") if found.pivot else None
        log_probability = sum(found.hypotheses[0].token_scores)
        return Caption(n_best[0].caption, pivot, n_best[0].score, n_best, attention, log_probability)

"""Several models that decode together: those of `fairseq-generate --path a:b`, or of one `captrans ensemble`."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from fairseq.models import build_model, register_model
from omegaconf import OmegaConf
from torch import Tensor, nn

from fairseq_captrans.data.streams import PHOTO_TO_TARGET, Stream
from fairseq_captrans.decoding.options import Search
from fairseq_captrans.decoding.pivot import System
from fairseq_captrans.models.base import CaptransModel, ModelConfig, option
from fairseq_captrans.modules.network import Network, shift_right
from fairseq_captrans.modules.symbols import PAD
from fairseq_captrans.support.errors import UserError

ARCHITECTURE = "captioner_ensemble"


@dataclass
class EnsembleConfig(ModelConfig):
    members: str = option("[]", "the members' configurations, as JSON; written by `captrans ensemble`")
    member_weights: str = option("[]", "their weights, as JSON; without any, all models count the same")
    feature_dim: int = option(0, "width of the features; taken from the data")
    feature_encoder: str = option("", "name of the features' encoder; taken from the data")


def check_weights(weights: Sequence[float], models: int) -> None:
    if weights and len(weights) != models:
        problem = f"the number of weights, {len(weights)}, is not that of the models, {models}"
        raise UserError(problem, "Give one weight for each model, in their order.")
    for weight in weights:
        if not 0 < weight < math.inf:
            raise UserError(f"a model's weight cannot be {weight}", "Give a number above 0, or leave the model out.")


@register_model(ARCHITECTURE, dataclass=EnsembleConfig)
class Ensemble(CaptransModel):
    def __init__(self, cfg: Any, members: Sequence[CaptransModel], weights: Sequence[float] = ()) -> None:
        super().__init__(cfg, {})
        if len({member.stream(member.cfg) for member in members}) > 1:
            remedy = "All must read photos, or all sentences, and they must write the same language."
            raise UserError("these models cannot decode together", remedy)
        self.members: Any = nn.ModuleList(members)
        check_weights(weights, len(members))
        weights = weights or [len(member.systems) for member in members]  # a member may be an ensemble itself
        self._shares = [weight / sum(weights) for weight in weights]

    @classmethod
    def build_model(cls, cfg: EnsembleConfig, task: Any) -> "Ensemble":
        if not (members := json.loads(cfg.members)):
            raise UserError("an ensemble is not trained", "Make one of finished runs with `captrans ensemble`.")
        models = [build_model(OmegaConf.create(member), task, from_checkpoint=True) for member in members]
        return cls(cfg, models, json.loads(cfg.member_weights))

    @classmethod
    def stream(cls, cfg: EnsembleConfig) -> Stream:
        return PHOTO_TO_TARGET

    @property
    def systems(self) -> list[System]:
        """Those with a pivot come first, since the first one's attention is the one that is shown. Weights sum to 1."""
        shares = zip(self.members, self._shares, strict=True)
        systems = [one._replace(weight=share * one.weight) for member, share in shares for one in member.systems]
        return sorted(systems, key=lambda system: system.captioner is None)

    @property
    def pivots(self) -> int:
        return max(member.pivots for member in self.members)

    def own_search(self, search: Search) -> Search:
        """A ban of one member holds for all."""
        own = [member.own_search(search) for member in self.members]
        return search.with_defaults(
            max_length=self.cfg.max_caption_tokens or None,
            length_penalty=max(one.length_penalty for one in own),
            ban_repeats=any(one.ban_repeats for one in own),
            ban_unfinished=any(one.ban_unfinished for one in own),
        )

    @property
    def network(self) -> Network:
        return self.systems[0].writer

    def logits(self, src_tokens: Tensor, src_lengths: Tensor, prev_output_tokens: Tensor) -> Tensor:
        each = [member.logits(src_tokens, src_lengths, prev_output_tokens).float() for member in self.members]
        weighted = [own.log_softmax(dim=-1) + math.log(share) for own, share in zip(each, self._shares, strict=True)]
        return torch.stack(weighted).logsumexp(dim=0)

    def loss(self, source: Tensor, lengths: Tensor, target: Tensor, *, label_smoothing: float = 0.0) -> Tensor:
        logits = self.logits(source, lengths, shift_right(target)).transpose(1, 2)
        return nn.functional.cross_entropy(logits, target, ignore_index=PAD, label_smoothing=label_smoothing)

"""`--criterion self_critical`: a captioner learns from the CIDEr of its own samples (Rennie et al. 2017)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from fairseq import metrics
from fairseq.criterions import register_criterion
from torch import Tensor

from fairseq_captrans.criterions.base import LossesConfig, WeightedLosses
from fairseq_captrans.data.examples import Batch, tensors
from fairseq_captrans.decoding.predictors import Reading
from fairseq_captrans.decoding.sampling import sample_sentences
from fairseq_captrans.metrics.cider import Cider
from fairseq_captrans.models.base import CaptransModel, option
from fairseq_captrans.modules.modes import without_dropout
from fairseq_captrans.support.errors import UserError


@dataclass
class SelfCriticalConfig(LossesConfig):
    reward_samples: int = option(5, "sentences drawn for each photo; each is judged against the mean of the others")
    reward_top_words: int = option(5, "each of their words is drawn among this many likeliest ones")
    likelihood_weight: float = option(0.0, "weight of the usual cross-entropy, beside the reward")


@register_criterion("self_critical", dataclass=SelfCriticalConfig)
class SelfCriticalCriterion(WeightedLosses):
    """The reward counts the model's own tokens, end-of-sentence among them, so that it pays to finish a sentence."""

    def __init__(self, cfg: SelfCriticalConfig, task: Any) -> None:
        super().__init__(cfg, task)
        for name in ("reward_samples", "reward_top_words"):
            if getattr(cfg, name) < 2:
                raise UserError(f"--{name.replace('_', '-')} leaves no samples to compare", "Give 2 or more.")
        if task.data.manifest.other_targets and task.stream.writes == "target":
            raise UserError("self-critical training takes one target", "Prepare data of one, or use joint_gumbel.")
        self._mean_reward = 0.0

    def losses(self, model: Any, sample: Batch) -> dict[str, Tensor]:
        if model.auxiliary_streams or "photos" not in sample:
            raise UserError("this criterion cannot train this architecture", "It takes --arch attention_captioner.")
        features, lengths, target = tensors(sample)
        count = self.cfg.reward_samples
        chance = torch.rand(len(features), count, model.cfg.max_caption_tokens, device=features.device)
        with without_dropout(model):
            reading = Reading(model.network, features, lengths)
            sentences, sizes = sample_sentences([reading], chance, self.cfg.reward_top_words)
        torch.clear_autocast_cache()  # older torch would keep the sampler's weights, which have no gradient
        rewards = self._rewards(sample["photos"].tolist(), sentences, sizes).to(features.device)
        advantages = (rewards - rewards.mean(dim=1, keepdim=True)) * count / (count - 1)
        log_probabilities = model.network.log_probabilities(features, lengths, sentences).sum(dim=1)
        losses = {"policy": -(advantages.flatten() / 100 * log_probabilities).sum() / sizes.sum()}
        if self.weights["likelihood"]:
            losses["likelihood"] = model.loss(features, lengths, target, label_smoothing=self.cfg.label_smoothing)
        self._mean_reward = float(rewards.mean())
        return losses

    def forward(self, model: CaptransModel, sample: Batch, reduce: bool = True) -> tuple[Tensor, int, dict[str, Any]]:
        loss, size, log = super().forward(model, sample, reduce)
        return loss, size, log | ({"reward": self._mean_reward} if model.training else {})

    @classmethod
    def reduce_metrics(cls, logging_outputs: list[dict[str, Any]]) -> None:
        super().reduce_metrics(logging_outputs)
        if rewards := [float(log["reward"]) for log in logging_outputs if "reward" in log]:
            batches = float(sum(log.get("batches", 0) for log in logging_outputs))
            metrics.log_scalar("reward", sum(rewards) / batches, batches, round=1)

    def _rewards(self, photos: list[int], sentences: Tensor, sizes: Tensor) -> Tensor:
        """(B, K), times 100."""
        drawn = [sentence[:size] for sentence, size in zip(sentences.tolist(), sizes.tolist(), strict=True)]
        count = len(drawn) // len(photos)
        own = (drawn[start : start + count] for start in range(0, len(drawn), count))
        references = (self._references[photo] for photo in photos)
        return torch.tensor(list(map(self._cider.scores, own, references)))

    @cached_property
    def _references(self) -> dict[int, list[list[int]]]:
        return self.task.training.captions_by_photo(self.task.stream)

    @cached_property
    def _cider(self) -> Cider:
        return Cider(self._references.values())

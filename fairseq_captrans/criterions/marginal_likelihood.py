"""`--criterion marginal_likelihood`: several pivots a photo, each counting by how well it explains the gold target."""

from dataclasses import dataclass
from typing import Any

import torch
from fairseq.criterions import register_criterion
from fairseq.dataclass import ChoiceEnum
from torch import Tensor

from fairseq_captrans.criterions.joint import JointConfig, JointLosses
from fairseq_captrans.data.examples import Batch, tensors
from fairseq_captrans.decoding.beam import beam_search
from fairseq_captrans.decoding.options import Search
from fairseq_captrans.decoding.pivot import as_batch
from fairseq_captrans.decoding.predictors import Reading
from fairseq_captrans.decoding.sampling import sample_sentences
from fairseq_captrans.models.base import option
from fairseq_captrans.models.pivot import PivotCaptioner
from fairseq_captrans.modules.modes import without_dropout
from fairseq_captrans.modules.symbols import PAD
from fairseq_captrans.support.errors import UserError

LEAST_POSTERIOR = 1e-3  # of the best pivot's; one that counts for less is not worth the translator's backward pass

Choice: Any = ChoiceEnum(["draw", "search"])


@dataclass
class MarginalLikelihoodConfig(JointConfig):
    marginal_pivots: int = option(8, "pivot sentences for each photo")
    marginal_choice: Choice = option("draw", "draw them from the captioner, or take those of its beam search")
    marginal_top_words: int = option(5, "each word of a drawn pivot is among this many likeliest ones")


@register_criterion("marginal_likelihood", dataclass=MarginalLikelihoodConfig)
class MarginalLikelihoodCriterion(JointLosses):
    def __init__(self, cfg: MarginalLikelihoodConfig, task: Any) -> None:
        super().__init__(cfg, task)
        for name, least in (("marginal_pivots", 1), ("marginal_top_words", 2)):
            if getattr(cfg, name) < least:
                raise UserError(f"--{name.replace('_', '-')} leaves no pivots to compare", f"Give {least} or more.")
        self._draws = str(cfg.marginal_choice) == "draw"

    def joint_loss(self, model: PivotCaptioner, batch: Batch) -> Tensor:
        """`-log sum_k prior(pivot_k | photo) * p(target | pivot_k)` a target token, in value and in gradient.

        It is computed as a mean under the posterior of the pivots. That is found without dropout, which would favour
        pivots by chance, and the translator then learns from each pivot with dropout.
        """
        features, lengths, target = tensors(batch)
        with without_dropout(model):
            pivots, sizes = self.pivots(model, features, lengths)
            targets = target.repeat_interleave(len(pivots) // len(target), dim=0)
            with torch.no_grad():
                fit = model.translator.log_probabilities(pivots, sizes, targets).sum(dim=1).view(len(target), -1)
            torch.clear_autocast_cache()  # older torch would keep those passes' weights, which have no gradient
            prior = model.captioner.log_probabilities(features, lengths, pivots).sum(dim=1).view_as(fit)
        if self._draws:  # likely pivots are drawn more often already, so all count the same; the gradient remains
            prior = prior - prior.detach()
        prior = prior.log_softmax(dim=1)
        posterior = (prior.detach() + fit).softmax(dim=1)

        is_slight = posterior < LEAST_POSTERIOR * posterior.amax(dim=1, keepdim=True)
        used = ~is_slight.flatten()  # so that a NaN reaches the loss
        learnt = model.translator.log_probabilities(
            pivots[used], sizes[used], targets[used], label_smoothing=self.cfg.label_smoothing
        )
        fit = fit.masked_scatter(used.view_as(fit), learnt.sum(dim=1))
        return (posterior.xlogy(posterior) - posterior * (prior + fit)).sum() / (target != PAD).sum()

    def pivots(self, model: PivotCaptioner, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """K for each photo: their tokens (B * K, S) and their lengths (B * K,)."""
        readings, count = [Reading(model.captioner, features, lengths)], self.cfg.marginal_pivots
        if self._draws:
            chance = torch.rand(len(features), count, model.cfg.max_caption_tokens, device=features.device)
            return sample_sentences(readings, chance, self.cfg.marginal_top_words)
        found = beam_search(readings, model.own_search(Search(beam_size=count)), model.vocabularies["pivot"])
        if not (count := min(map(len, found))):  # fewer where the limits allow few sentences, and none after a NaN
            raise FloatingPointError("the captioner's probabilities are not finite")
        return as_batch([one.tokens for of_photo in found for one in of_photo[:count]], features.device)

"""`--criterion joint_gumbel`: the objectives of Wu et al., or a part's own cross-entropy when it trains alone."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from fairseq.criterions import register_criterion
from fairseq.dataclass import ChoiceEnum
from torch import Tensor

from fairseq_captrans.criterions.joint import JointConfig, JointLosses
from fairseq_captrans.data.examples import Batch, tensors
from fairseq_captrans.models.base import option
from fairseq_captrans.models.dual_attention import DualAttentionCaptioner
from fairseq_captrans.models.pivot import PivotCaptioner
from fairseq_captrans.modules.gumbel import Noise, gumbel_noise, joint_loss
from fairseq_captrans.modules.modes import without_dropout
from fairseq_captrans.modules.network import attention_weights
from fairseq_captrans.modules.penalties import CYCLE_NORMS, cycle_penalty
from fairseq_captrans.modules.symbols import PAD
from fairseq_captrans.support.errors import UserError

CycleNorm: Any = ChoiceEnum(list(CYCLE_NORMS))


@dataclass
class JointGumbelConfig(JointConfig):
    """The defaults are the paper's."""

    gumbel_temperature: float = option(0.5, "temperature of the soft sample")
    gumbel_scale: float = option(1.0, "of the noise: under 1 samples nearer the mode, and 0 takes the likeliest words")
    gumbel_without_dropout: bool = option(False, "switch the captioner's dropout off while it samples")
    cycle_weight: float = option(0.0, "weight of the cycle penalty, under dual attention")
    cycle_norm: CycleNorm = option("l2", "its norm over a photo's regions")


@register_criterion("joint_gumbel", dataclass=JointGumbelConfig)
class JointGumbelCriterion(JointLosses):
    def __init__(self, cfg: JointGumbelConfig, task: Any) -> None:
        super().__init__(cfg, task)
        if cfg.gumbel_temperature <= 0:
            raise UserError("--gumbel-temperature must be above 0", "The paper uses 0.5.")
        if cfg.gumbel_scale < 0:
            raise UserError("--gumbel-scale cannot be negative", "The paper uses 1.")

    def losses(self, model: Any, sample: Batch) -> dict[str, Tensor]:
        if isinstance(model, DualAttentionCaptioner):
            return self._dual(model, sample) | self.auxiliary_losses(sample, caption=model.captioner)
        return super().losses(model, sample)

    def noise(self, model: PivotCaptioner) -> Noise | None:
        scale = self.cfg.gumbel_scale
        return gumbel_noise(model.captioner.decoder.output.out_features, scale) if scale else None

    def joint_loss(self, model: PivotCaptioner, batch: Batch) -> Tensor:
        with without_dropout(model.captioner) if self.cfg.gumbel_without_dropout else nullcontext():
            return joint_loss(
                model.captioner,
                model.translator,
                *tensors(batch),
                temperature=self.cfg.gumbel_temperature,
                max_length=model.cfg.max_caption_tokens,
                noise=self.noise(model),
                label_smoothing=self.cfg.label_smoothing,
            )

    def _dual(self, model: DualAttentionCaptioner, batch: Batch) -> dict[str, Tensor]:
        (features, lengths, target), (pivot, pivot_lengths) = tensors(batch), batch["pivot"]
        trace = model.dual.follow((features, pivot), (lengths, pivot_lengths), target)
        losses = {"target": model.dual.cross_entropy(trace, target, self.cfg.label_smoothing)}
        if self.weights["cycle"]:
            if model.cfg.captioner_one_vector:
                raise UserError("a captioner of one vector has no attention to compare", "Pass --cycle-weight 0.")
            with torch.no_grad(), without_dropout(model.captioner):  # it has seen more captions, so it is the teacher
                pivot_to_photo = attention_weights(model.captioner.follow(features, lengths, pivot))
            norm = str(self.cfg.cycle_norm)
            losses["cycle"] = cycle_penalty(attention_weights(trace), pivot_to_photo, target != PAD, norm)
        return losses

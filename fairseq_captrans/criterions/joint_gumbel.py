"""`--criterion joint_gumbel`: equation 1, or a part's own cross-entropy when it trains alone."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from fairseq import metrics
from fairseq.criterions import FairseqCriterion, register_criterion
from fairseq.dataclass import FairseqDataclass
from torch import Tensor

from fairseq_captrans.data.examples import Batch, tensors
from fairseq_captrans.errors import UserError
from fairseq_captrans.hardware import autocast
from fairseq_captrans.models.base import CaptransModel, option
from fairseq_captrans.models.pivot import PivotCaptioner
from fairseq_captrans.modules.gumbel import Noise, gumbel_noise, joint_loss

LOSSES = ("joint", "caption", "translation")


@dataclass
class JointGumbelConfig(FairseqDataclass):
    joint_weight: float = option(1.0, "weight of the joint loss")
    caption_weight: float = option(0.8, "weight of the caption loss")
    translation_weight: float = option(0.8, "weight of the translation loss")
    gumbel_temperature: float = option(0.5, "temperature of the soft sample")
    label_smoothing: float = option(0.0, "probability that each loss spreads over all words")


@register_criterion("joint_gumbel", dataclass=JointGumbelConfig)
class JointGumbelCriterion(FairseqCriterion):
    def __init__(self, cfg: JointGumbelConfig, task: Any) -> None:
        super().__init__(task)
        self.weights = {name: float(getattr(cfg, f"{name}_weight")) for name in LOSSES}
        self.temperature, self.label_smoothing = cfg.gumbel_temperature, cfg.label_smoothing
        self.precision = getattr(task, "precision", "auto")
        if min(self.weights.values()) < 0 or not any(self.weights.values()):
            raise UserError("the loss weights leave nothing to learn", "None may be negative, and one must be above 0.")
        if self.temperature <= 0:
            raise UserError("--gumbel-temperature must be above 0", "The paper uses 0.5.")

    def forward(self, model: CaptransModel, sample: Batch, reduce: bool = True) -> tuple[Tensor, int, dict[str, Any]]:
        """The sample size is 1: the losses count different tokens, so each is its own mean already."""
        with autocast(sample["target"].device, self.precision):
            loss, parts = model(through=partial(self._losses, sample=sample))
        log = {"loss": loss.detach(), "batches": 1, "ntokens": sample["ntokens"], "nsentences": sample["nsentences"]}
        for name in LOSSES:  # every rank must log the same keys
            log[f"{name}_loss"] = parts[name].detach() if name in parts else 0.0
        return loss, 1, log

    def noise(self, model: PivotCaptioner) -> Noise:
        return gumbel_noise(model.captioner.decoder.output.out_features)

    def _losses(self, model: CaptransModel, sample: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        if not isinstance(model, PivotCaptioner):
            return model.loss(*tensors(sample), label_smoothing=self.label_smoothing), {}
        if not model.training:  # without noise, so that checkpoints are compared on equal terms
            return self._joint(model, sample, noise=None), {}

        parts = {}
        if self.weights["joint"]:
            if not self.task.has_target_captions:
                raise UserError("the data has nothing for the joint loss", "Pass --joint-weight 0.")
            parts["joint"] = self._joint(model, sample, self.noise(model))
        for name, network in [("caption", model.captioner), ("translation", model.translator)]:
            if self.weights[name]:
                if name not in sample:
                    raise UserError(f"the data has nothing for the {name} loss", f"Pass --{name}-weight 0.")
                parts[name] = network.loss(*tensors(sample[name]), label_smoothing=self.label_smoothing)
        return torch.stack([self.weights[name] * part for name, part in parts.items()]).sum(), parts

    def _joint(self, model: PivotCaptioner, batch: Batch, noise: Noise | None) -> Tensor:
        return joint_loss(
            model.captioner,
            model.translator,
            *tensors(batch),
            temperature=self.temperature,
            max_length=model.cfg.max_caption_tokens,
            noise=noise,
            label_smoothing=self.label_smoothing,
        )

    @classmethod
    def reduce_metrics(cls, logging_outputs: list[dict[str, Any]]) -> None:
        """In bits a token, as fairseq logs its own losses."""

        def total(key: str) -> float:
            return float(sum(log.get(key, 0) for log in logging_outputs))

        for key in ("loss", *(f"{name}_loss" for name in LOSSES)):
            if key == "loss" or total(key):
                metrics.log_scalar(key, total(key) / total("batches") / math.log(2), total("ntokens"), round=3)

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True

"""Equation 1 of Wu et al., with the joint loss left open."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from fairseq.dataclass import ChoiceEnum
from torch import Tensor

from fairseq_captrans.criterions.base import LossesConfig, WeightedLosses
from fairseq_captrans.data.examples import Batch
from fairseq_captrans.data.streams import PHOTO_TO_TARGET
from fairseq_captrans.models.base import option
from fairseq_captrans.models.pivot import PivotCaptioner
from fairseq_captrans.modules.modes import held_fixed
from fairseq_captrans.support.errors import UserError

Moved: Any = ChoiceEnum(["both", "captioner", "translator"])


@dataclass
class JointConfig(LossesConfig):
    """The defaults are the paper's."""

    joint_weight: float = option(1.0, "weight of the joint loss")
    caption_weight: float = option(0.8, "weight of the caption loss")
    translation_weight: float = option(0.8, "weight of the translation loss")
    joint_moves: Moved = option("both", "the parts whose weights the joint loss changes")


class JointLosses(WeightedLosses):
    def joint_loss(self, model: PivotCaptioner, batch: Batch) -> Tensor:
        """Of the batch's target captions, given its photos alone."""
        raise NotImplementedError

    def losses(self, model: Any, sample: Batch) -> dict[str, Tensor]:
        if not isinstance(model, PivotCaptioner):
            return super().losses(model, sample)
        losses = {}
        if self.weights["joint"]:
            if not self.task.training.has(PHOTO_TO_TARGET):
                raise UserError("the data has nothing for the joint loss", "Pass --joint-weight 0.")
            fixed = {"captioner": model.translator, "translator": model.captioner}.get(str(self.cfg.joint_moves))
            with nullcontext() if fixed is None else held_fixed(fixed):
                losses["joint"] = self.joint_loss(model, sample)
        return losses | self.auxiliary_losses(sample, caption=model.captioner, translation=model.translator)

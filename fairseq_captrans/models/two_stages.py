"""What the architectures that caption through a pivot sentence have in common."""

from dataclasses import dataclass
from typing import Any

from fairseq.data import Dictionary
from torch import Tensor

from fairseq_captrans.data.streams import PHOTO_TO_TARGET, Stream
from fairseq_captrans.decoding.options import Search
from fairseq_captrans.decoding.pivot import System, best_pivots
from fairseq_captrans.decoding.predictors import Reading
from fairseq_captrans.models.base import CaptransModel, check_task, option
from fairseq_captrans.models.captioner import CaptionerOptions, captioner_network
from fairseq_captrans.support.errors import UserError


@dataclass
class TwoStageConfig(CaptionerOptions):
    pivots: int = option(1, "translate this many pivots of a photo, and take the caption most like the others")


class TwoStageModel(CaptransModel):
    """`captioner` writes the pivot, and `network` reads it. A part's weights are named as in its own checkpoint."""

    def __init__(self, cfg: Any, pivot: Dictionary, target: Dictionary) -> None:
        super().__init__(cfg, {"pivot": pivot, "target": target})
        if cfg.pivots < 1:
            raise UserError(f"--pivots cannot be {cfg.pivots}", "Give 1 or more.")
        self.captioner = captioner_network(cfg, pivot)

    @classmethod
    def build_model(cls, cfg: Any, task: Any) -> "TwoStageModel":
        check_task(task)
        return cls(cfg, task.pivot_dictionary, task.target_dictionary)

    @classmethod
    def stream(cls, cfg: Any) -> Stream:
        return PHOTO_TO_TARGET

    @property
    def systems(self) -> list[System]:
        return [System(self.network, self.captioner, self.vocabularies["target"], self.vocabularies["pivot"])]

    def logits(self, src_tokens: Tensor, src_lengths: Tensor, prev_output_tokens: Tensor) -> Tensor:
        """Given the pivot that the default search finds."""
        reading = self._through_pivot(src_tokens, src_lengths, Search.beam_size)
        return self.network(reading.source, reading.lengths, prev_output_tokens)

    def loss(self, source: Tensor, lengths: Tensor, target: Tensor, *, label_smoothing: float = 0.0) -> Tensor:
        """For validation: given the greedy pivot, so that no noise enters the comparison of checkpoints."""
        reading = self._through_pivot(source, lengths, 1)
        return self.network.loss(reading.source, reading.lengths, target, label_smoothing=label_smoothing)

    def _through_pivot(self, features: Tensor, lengths: Tensor, beam_size: int) -> Reading:
        search = self.own_search(Search(beam_size=beam_size))
        return self.systems[0].reading(features, lengths, best_pivots(self.systems, features, lengths, search))

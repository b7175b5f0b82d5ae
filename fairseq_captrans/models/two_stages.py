"""What the architectures that caption through a pivot sentence have in common."""

from typing import Any

from fairseq.data import Dictionary
from torch import Tensor

from fairseq_captrans.data.streams import PHOTO_TO_TARGET, Stream
from fairseq_captrans.decoding.beam import Search
from fairseq_captrans.decoding.pivot import Decoded, decode_through_pivot, find_pivots
from fairseq_captrans.models.base import CaptransModel
from fairseq_captrans.models.captioner import captioner_network
from fairseq_captrans.modules.network import Source


class TwoStageModel(CaptransModel):
    """`captioner` writes the pivot, and `network` reads it. A part's weights are named as in its own checkpoint."""

    def __init__(self, cfg: Any, pivot: Dictionary, target: Dictionary) -> None:
        super().__init__(cfg, {"pivot": pivot, "target": target})
        self.captioner = captioner_network(cfg, pivot)

    @classmethod
    def build_model(cls, cfg: Any, task: Any) -> "TwoStageModel":
        return cls(cfg, task.pivot_dictionary, task.target_dictionary)

    @classmethod
    def stream(cls, cfg: Any) -> Stream:
        return PHOTO_TO_TARGET

    def logits(self, src_tokens: Tensor, src_lengths: Tensor, prev_output_tokens: Tensor) -> Tensor:
        """Given the pivot that the default search finds."""
        return self.network(*self._through_pivot(src_tokens, src_lengths, Search.beam_size), prev_output_tokens)

    def loss(self, source: Tensor, lengths: Tensor, target: Tensor, *, label_smoothing: float = 0.0) -> Tensor:
        """For validation: given the greedy pivot, so that no noise enters the comparison of checkpoints."""
        return self.network.loss(*self._through_pivot(source, lengths, 1), target, label_smoothing=label_smoothing)

    def decode(self, source: Tensor, lengths: Tensor, search: Search) -> list[Decoded]:
        return decode_through_pivot(self.captioner, self.network, source, lengths, search)

    def _through_pivot(self, features: Tensor, lengths: Tensor, beam_size: int) -> tuple[Source, Source]:
        search = Search(beam_size=beam_size, max_length=self.cfg.max_caption_tokens)
        return find_pivots(self.captioner, self.network, features, lengths, search)[1:]

"""`--arch pivot_captioner`: a captioner into the pivot language, and a translator out of it."""

from dataclasses import dataclass
from typing import Any

from fairseq.data import Dictionary
from fairseq.models import register_model
from torch import Tensor

from fairseq_captrans.data.streams import PHOTO_TO_TARGET, Stream
from fairseq_captrans.decoding.beam import Search, beam_search
from fairseq_captrans.decoding.pivot import Decoded, as_source, decode_through_pivot
from fairseq_captrans.models.base import CaptransModel
from fairseq_captrans.models.captioner import CaptionerOptions, captioner_network
from fairseq_captrans.models.translator import TranslatorConfig, translator_network
from fairseq_captrans.modules.network import Network


@dataclass
class PivotConfig(CaptionerOptions, TranslatorConfig):
    pass


@register_model("pivot_captioner", dataclass=PivotConfig)
class PivotCaptioner(CaptransModel):
    """Its weights have the names that they have in the two parts' own checkpoints."""

    def __init__(self, cfg: PivotConfig, pivot: Dictionary, target: Dictionary) -> None:
        super().__init__(cfg, {"pivot": pivot, "target": target})
        self.captioner = captioner_network(cfg, pivot)
        self.translator = translator_network(cfg, pivot, target)

    @classmethod
    def build_model(cls, cfg: PivotConfig, task: Any) -> "PivotCaptioner":
        return cls(cfg, task.pivot_dictionary, task.target_dictionary)

    @classmethod
    def stream(cls, cfg: PivotConfig) -> Stream:
        return PHOTO_TO_TARGET

    @property
    def network(self) -> Network:
        return self.translator

    def logits(self, src_tokens: Tensor, src_lengths: Tensor, prev_output_tokens: Tensor) -> Tensor:
        """The translator's, given the pivot that the default search finds."""
        found = beam_search(self.captioner, src_tokens, src_lengths, Search(max_length=self.cfg.max_caption_tokens))
        return self.translator(*as_source([best for best, *_ in found], src_tokens.device), prev_output_tokens)

    def decode(self, source: Tensor, lengths: Tensor, search: Search) -> list[Decoded]:
        return decode_through_pivot(self.captioner, self.translator, source, lengths, search)

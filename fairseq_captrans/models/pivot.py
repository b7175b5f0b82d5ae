"""`--arch pivot_captioner`: a captioner into the pivot language, and a translator out of it."""

from dataclasses import dataclass
from typing import ClassVar

from fairseq.data import Dictionary
from fairseq.models import register_model

from fairseq_captrans.data.streams import PHOTO_TO_PIVOT, PHOTO_TO_TARGET, PIVOT_TO_TARGET, Stream
from fairseq_captrans.models.translator import TranslatorConfig, translator_network
from fairseq_captrans.models.two_stages import TwoStageConfig, TwoStageModel
from fairseq_captrans.modules.network import Network


@dataclass
class PivotConfig(TwoStageConfig, TranslatorConfig):
    pass


@register_model("pivot_captioner", dataclass=PivotConfig)
class PivotCaptioner(TwoStageModel):
    parts = ("captioner", "translator")
    auxiliary_streams: ClassVar = {"caption": PHOTO_TO_PIVOT, "translation": PIVOT_TO_TARGET}

    def __init__(self, cfg: PivotConfig, pivot: Dictionary, target: Dictionary) -> None:
        super().__init__(cfg, pivot, target)
        self.translator = translator_network(cfg, pivot, target)

    @classmethod
    def training_streams(cls, cfg: PivotConfig) -> tuple[Stream, ...]:
        return PHOTO_TO_TARGET, PHOTO_TO_PIVOT  # pairs alone still train or assemble a pipeline

    @property
    def network(self) -> Network:
        return self.translator

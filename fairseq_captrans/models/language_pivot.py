"""`--arch language_pivot_captioner`: Gu et al.'s captioner, translator and autoencoder, tied by their embeddings."""

from dataclasses import dataclass
from typing import ClassVar

from fairseq.data import Dictionary
from fairseq.models import register_model

from fairseq_captrans.data.streams import PHOTO_TO_PIVOT, PIVOT_TO_TARGET, TARGET_TO_TARGET, Stream
from fairseq_captrans.models.autoencoder import AutoencoderConfig, autoencoder_network
from fairseq_captrans.models.translator import TranslatorConfig, translator_network
from fairseq_captrans.models.two_stages import TwoStageConfig, TwoStageModel
from fairseq_captrans.modules.network import Network
from fairseq_captrans.support.errors import UserError


@dataclass
class LanguagePivotConfig(TwoStageConfig, TranslatorConfig, AutoencoderConfig):
    pass


@register_model("language_pivot_captioner", dataclass=LanguagePivotConfig)
class LanguagePivotCaptioner(TwoStageModel):
    parts = ("captioner", "translator", "autoencoder")
    auxiliary_streams: ClassVar = {"caption": PHOTO_TO_PIVOT, "autoencoder": TARGET_TO_TARGET}

    def __init__(self, cfg: LanguagePivotConfig, pivot: Dictionary, target: Dictionary) -> None:
        super().__init__(cfg, pivot, target)
        self.translator = translator_network(cfg, pivot, target)
        read, written = self.translator.source_embedding, self.translator.decoder.embedding
        if (cfg.captioner_dim, cfg.autoencoder_dim) != (read.embedding_dim, written.embedding_dim):
            raise UserError(
                "embeddings of different widths cannot be tied",
                "Give --captioner-dim, --translator-dim and --autoencoder-dim one value, in the parts too.",
            )
        self.autoencoder = autoencoder_network(cfg, target)
        self.captioner.decoder.embedding.requires_grad_(False)  # learnt already: the others move to them

    @classmethod
    def training_streams(cls, cfg: LanguagePivotConfig) -> tuple[Stream, ...]:
        return (PIVOT_TO_TARGET,)

    @property
    def network(self) -> Network:
        return self.translator

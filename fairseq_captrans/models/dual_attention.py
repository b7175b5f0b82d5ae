"""`--arch dual_attention_captioner`: a target decoder that attends to the photo and to a pivot caption of it."""

from dataclasses import dataclass
from typing import ClassVar

from fairseq.data import Dictionary
from fairseq.models import register_model

from fairseq_captrans.data.streams import PHOTO_TO_PIVOT, WHOLE_TRIPLETS, Stream
from fairseq_captrans.models.base import option
from fairseq_captrans.models.two_stages import TwoStageConfig, TwoStageModel
from fairseq_captrans.modules.network import Network, build_dual_reader


@dataclass
class DualAttentionConfig(TwoStageConfig):
    dual_dim: int = option(512, "width of the target decoder and of its two encoders")
    dual_dropout: float = option(0.5, "their dropout")
    dual_feature_dropout: float = option(0.0, "their dropout on the features themselves")
    dual_query_new_state: bool = option(False, "attend with the LSTM's new state, not its previous one")
    dual_tie_embeddings: bool = option(False, "use the target embeddings as the output layer")


@register_model("dual_attention_captioner", dataclass=DualAttentionConfig)
class DualAttentionCaptioner(TwoStageModel):
    """The pivot caption is the gold one in training, and the captioner's otherwise."""

    parts = ("captioner",)
    auxiliary_streams: ClassVar = {"caption": PHOTO_TO_PIVOT}

    def __init__(self, cfg: DualAttentionConfig, pivot: Dictionary, target: Dictionary) -> None:
        super().__init__(cfg, pivot, target)
        self.dual = build_dual_reader(
            cfg.feature_dim,
            len(pivot),
            len(target),
            cfg.dual_dim,
            dropout=cfg.dual_dropout,
            feature_dropout=cfg.dual_feature_dropout,
            normalize_features=cfg.normalize_features,
            query_new_state=cfg.dual_query_new_state,
            tie_embeddings=cfg.dual_tie_embeddings,
        )

    @classmethod
    def training_streams(cls, cfg: DualAttentionConfig) -> tuple[Stream, ...]:
        return (WHOLE_TRIPLETS,)

    @property
    def network(self) -> Network:
        return self.dual

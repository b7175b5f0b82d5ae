"""`--arch attention_captioner`: a photo to one language."""

from dataclasses import dataclass
from typing import Any

from fairseq.data import Dictionary
from fairseq.dataclass import ChoiceEnum
from fairseq.models import register_model

from fairseq_captrans.data.streams import PHOTO_TO_PIVOT, PHOTO_TO_TARGET, Stream
from fairseq_captrans.models.base import CaptransModel, ModelConfig, check_task, option
from fairseq_captrans.models.networks import NetworkKind, is_transformer, transformer_stacks
from fairseq_captrans.modules.encoders import RegionEncoder
from fairseq_captrans.modules.network import Network, build_captioner
from fairseq_captrans.modules.transformer import build_transformer_captioner

Language: Any = ChoiceEnum(["pivot", "target"])


@dataclass
class CaptionerOptions(ModelConfig):
    """The defaults are the paper's."""

    captioner_network: NetworkKind = option("recurrent", "the kind of network that the captioner is")
    captioner_dim: int = option(512, "width of the captioner's regions, embeddings and layers")
    captioner_layers: int = option(3, "layers of a Transformer captioner's decoder")
    captioner_encoder_layers: int = option(1, "its layers over the regions, which may be 0")
    captioner_heads: int = option(4, "its attention heads")
    captioner_ffn_dim: int = option(0, "width of its feed-forward layers (0: four times --captioner-dim)")
    captioner_dropout: float = option(0.5, "the captioner's dropout")
    captioner_feature_dropout: float = option(0.0, "dropout on the features themselves")
    captioner_query_new_state: bool = option(False, "attend with the LSTM's new state, not its previous one")
    captioner_tie_embeddings: bool = option(False, "use the word embeddings as the output layer")
    captioner_one_vector: bool = option(False, "read the mean of a photo's regions, and nothing else")
    normalize_features: bool = option(False, "layer-normalise each region's features")
    feature_dim: int = option(0, "width of the features; taken from the data")
    feature_encoder: str = option("", "name of the features' encoder; taken from the data")


@dataclass
class CaptionerConfig(CaptionerOptions):
    caption_language: Language = option("pivot", "the language to caption in")


def captioner_network(cfg: CaptionerOptions, dictionary: Dictionary) -> Network:
    if is_transformer(cfg, "captioner"):
        stacks = transformer_stacks(cfg, "captioner")
        regions = RegionEncoder(
            cfg.feature_dim,
            cfg.captioner_dim,
            dropout=cfg.captioner_dropout,
            feature_dropout=cfg.captioner_feature_dropout,
            normalize=cfg.normalize_features,
            one_vector=cfg.captioner_one_vector,
        )
        return build_transformer_captioner(
            regions, len(dictionary), *stacks, tie_embeddings=cfg.captioner_tie_embeddings
        )
    return build_captioner(
        cfg.feature_dim,
        len(dictionary),
        cfg.captioner_dim,
        dropout=cfg.captioner_dropout,
        feature_dropout=cfg.captioner_feature_dropout,
        normalize_features=cfg.normalize_features,
        one_vector=cfg.captioner_one_vector,
        query_new_state=cfg.captioner_query_new_state,
        tie_embeddings=cfg.captioner_tie_embeddings,
    )


@register_model("attention_captioner", dataclass=CaptionerConfig)
class AttentionCaptioner(CaptransModel):
    parts = ("captioner",)

    def __init__(self, cfg: CaptionerConfig, dictionary: Dictionary) -> None:
        super().__init__(cfg, {self.stream(cfg).writes: dictionary})
        self.captioner = captioner_network(cfg, dictionary)

    @classmethod
    def build_model(cls, cfg: CaptionerConfig, task: Any) -> "AttentionCaptioner":
        check_task(task)
        return cls(cfg, task.target_dictionary)

    @classmethod
    def stream(cls, cfg: CaptionerConfig) -> Stream:
        return PHOTO_TO_TARGET if str(cfg.caption_language) == "target" else PHOTO_TO_PIVOT

    @property
    def network(self) -> Network:
        return self.captioner

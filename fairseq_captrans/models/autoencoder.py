"""`--arch sentence_autoencoder`: the target language to itself, which teaches embeddings the style of captions."""

from dataclasses import dataclass
from typing import Any

from fairseq.data import Dictionary
from fairseq.models import register_model

from fairseq_captrans.data.streams import TARGET_TO_TARGET, Stream
from fairseq_captrans.models.base import CaptransModel, ModelConfig, option
from fairseq_captrans.modules.network import Network, build_autoencoder


@dataclass
class AutoencoderConfig(ModelConfig):
    autoencoder_dim: int = option(512, "width of the autoencoder's embeddings, GRU and LSTM")
    autoencoder_dropout: float = option(0.5, "the autoencoder's dropout")
    autoencoder_tie_embeddings: bool = option(False, "use the embeddings as the output layer")


def autoencoder_network(cfg: AutoencoderConfig, target: Dictionary) -> Network:
    return build_autoencoder(
        len(target), cfg.autoencoder_dim, dropout=cfg.autoencoder_dropout, tie_embeddings=cfg.autoencoder_tie_embeddings
    )


@register_model("sentence_autoencoder", dataclass=AutoencoderConfig)
class SentenceAutoencoder(CaptransModel):
    def __init__(self, cfg: AutoencoderConfig, target: Dictionary) -> None:
        super().__init__(cfg, {"target": target})
        self.autoencoder = autoencoder_network(cfg, target)

    @classmethod
    def build_model(cls, cfg: AutoencoderConfig, task: Any) -> "SentenceAutoencoder":
        return cls(cfg, task.target_dictionary)

    @classmethod
    def stream(cls, cfg: AutoencoderConfig) -> Stream:
        return TARGET_TO_TARGET

    @property
    def network(self) -> Network:
        return self.autoencoder

"""`--arch attention_translator`: the pivot to the target. It also runs under fairseq's stock `translation` task."""

from dataclasses import dataclass
from typing import Any

from fairseq.data import Dictionary
from fairseq.models import register_model
from torch import Tensor

from fairseq_captrans.data.streams import PIVOT_TO_TARGET, Stream
from fairseq_captrans.models.base import CaptransModel, ModelConfig, check_task_knows_the_targets, option
from fairseq_captrans.models.generator_adapters import (
    DecoderAdapter,
    EncoderAdapter,
    pad_on_the_right,
    source_attention,
)
from fairseq_captrans.models.networks import NetworkKind, is_transformer, transformer_stacks
from fairseq_captrans.models.stock import stock_network
from fairseq_captrans.modules.network import Network, build_translator
from fairseq_captrans.modules.transformer import build_transformer_translator


@dataclass
class TranslatorConfig(ModelConfig):
    """The defaults are the paper's."""

    translator_network: NetworkKind = option("recurrent", "the kind of network that the translator is")
    translator_dim: int = option(512, "width of the translator's embeddings and layers")
    translator_layers: int = option(3, "layers of a Transformer translator's decoder")
    translator_encoder_layers: int = option(3, "layers of its encoder")
    translator_heads: int = option(4, "its attention heads")
    translator_ffn_dim: int = option(0, "width of its feed-forward layers (0: four times --translator-dim)")
    translator_dropout: float = option(0.5, "the translator's dropout")
    translator_query_new_state: bool = option(False, "attend with the LSTM's new state, not its previous one")
    translator_tie_embeddings: bool = option(False, "use the target embeddings as the output layer")
    translator_stock: str = option("", "the shape of a translator from fairseq's own task; not to be set by hand")


def translator_network(cfg: TranslatorConfig, pivot: Dictionary, target: Dictionary) -> Network:
    if cfg.translator_stock:
        return stock_network(cfg.translator_stock, len(pivot), len(target), tied=cfg.translator_tie_embeddings)
    if is_transformer(cfg, "translator"):
        stacks, tied = transformer_stacks(cfg, "translator"), cfg.translator_tie_embeddings
        return build_transformer_translator(len(pivot), len(target), *stacks, tie_embeddings=tied)
    return build_translator(
        len(pivot),
        len(target),
        cfg.translator_dim,
        dropout=cfg.translator_dropout,
        query_new_state=cfg.translator_query_new_state,
        tie_embeddings=cfg.translator_tie_embeddings,
    )


@register_model("attention_translator", dataclass=TranslatorConfig)
class AttentionTranslator(CaptransModel):
    parts = ("translator",)
    full_context_alignment = False  # has fairseq's generator ask `forward` for the attention, which its steps lack

    def __init__(self, cfg: TranslatorConfig, pivot: Dictionary, target: Dictionary) -> None:
        super().__init__(cfg, {"pivot": pivot, "target": target})
        self.translator = translator_network(cfg, pivot, target)
        # In a tuple, so that torch does not take them for submodules and save every weight three times.
        self._adapters = EncoderAdapter(self.translator, pivot), DecoderAdapter(target)

    @classmethod
    def build_model(cls, cfg: TranslatorConfig, task: Any) -> "AttentionTranslator":
        check_task_knows_the_targets(task)
        return cls(cfg, task.source_dictionary, task.target_dictionary)

    @classmethod
    def stream(cls, cfg: TranslatorConfig) -> Stream:
        return PIVOT_TO_TARGET

    @property
    def network(self) -> Network:
        return self.translator

    @property
    def encoder(self) -> EncoderAdapter:
        return self._adapters[0]

    @property
    def decoder(self) -> DecoderAdapter:
        return self._adapters[1]

    def max_decoder_positions(self) -> int:
        return self.decoder.max_positions()

    def prepare_for_inference_(self, cfg: Any) -> None:
        super().prepare_for_inference_(cfg)
        self.full_context_alignment = bool(getattr(cfg.generation, "print_alignment", None))

    def forward(self, *args: Any, **net_input: Any) -> Any:
        output = super().forward(*args, **net_input)
        if not self.full_context_alignment:
            return output
        return output[0], {"attn": [source_attention(self.translator, *args, **net_input)]}

    def logits(self, src_tokens: Tensor, src_lengths: Tensor, prev_output_tokens: Tensor) -> Tensor:
        return super().logits(pad_on_the_right(src_tokens), src_lengths, prev_output_tokens)

    def loss(self, source: Tensor, lengths: Tensor, target: Tensor, *, label_smoothing: float = 0.0) -> Tensor:
        return super().loss(pad_on_the_right(source), lengths, target, label_smoothing=label_smoothing)

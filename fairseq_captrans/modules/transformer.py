"""The Transformer captioner and translator, on fairseq's layers."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from fairseq.models.transformer.transformer_config import DecoderConfig, EncDecBaseConfig, TransformerConfig
from fairseq.modules import SinusoidalPositionalEmbedding
from fairseq.modules.transformer_layer import TransformerDecoderLayerBase
from torch import Tensor, nn

from fairseq_captrans.modules.dropout import Dropout
from fairseq_captrans.modules.encoders import Encoding, RegionEncoder, amplify, padding_mask, word_embedding
from fairseq_captrans.modules.network import Network
from fairseq_captrans.modules.protocol import Followed
from fairseq_captrans.modules.symbols import PAD
from fairseq_captrans.modules.transformer_steps import CachedSteps

REGION_POSITIONS = 128  # any further regions share the last
FIRST_POSITION = PAD + 1  # of a word, as fairseq counts


@dataclass(frozen=True, kw_only=True)
class Stack:
    """The shape of an encoder or a decoder. Only a translator from fairseq's own task departs from the defaults."""

    width: int
    layers: int
    heads: int
    inner_width: int
    dropout: float = 0.0
    attention_dropout: float = 0.0
    activation_dropout: float = 0.0
    activation: str = "relu"
    normalize_before: bool = True
    normalize_output: bool = True
    normalize_embedding: bool = False
    scale_embedding: bool = True
    positions: int = 1024  # any further words share the last; 0 gives words no position
    learn_positions: bool = False


def build_transformer_captioner(
    regions: RegionEncoder, vocabulary_size: int, encoder: Stack, decoder: Stack, *, tie_embeddings: bool = False
) -> Network:
    writer = TransformerDecoder(vocabulary_size, decoder, encoder.width, tie_embeddings=tie_embeddings)
    return Network(RegionTransformer(regions, encoder), writer)


def build_transformer_translator(
    source_vocabulary_size: int, vocabulary_size: int, encoder: Stack, decoder: Stack, *, tie_embeddings: bool = False
) -> Network:
    writer = TransformerDecoder(vocabulary_size, decoder, encoder.width, tie_embeddings=tie_embeddings)
    return Network(SentenceTransformer(source_vocabulary_size, encoder), writer)


class WordInput(nn.Module):
    """From words' embeddings to what the first layer reads."""

    def __init__(self, shape: Stack) -> None:
        super().__init__()
        self.scales = shape.scale_embedding
        rows = FIRST_POSITION + shape.positions
        if shape.learn_positions:
            self.positions = nn.Parameter(torch.randn(rows, shape.width) * shape.width**-0.5)
        else:
            waves = SinusoidalPositionalEmbedding.get_embedding(rows, shape.width)
            self.register_buffer("positions", waves if shape.positions else torch.zeros_like(waves), persistent=False)
        self.norm = nn.LayerNorm(shape.width) if shape.normalize_embedding else nn.Identity()
        self.dropout = Dropout(shape.dropout)

    def forward(self, embedded: Tensor, words_before: int = 0) -> Tensor:
        """`embedded` is (_, T, H)."""
        positions = _rows(self.positions, FIRST_POSITION + words_before, embedded.size(1))
        return self.dropout(self.norm((amplify(embedded) if self.scales else embedded) + positions))


class _Encoder(nn.Module):
    def __init__(self, shape: Stack) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_layer(shape, source_width=None) for _ in range(shape.layers))
        self.layer_norm = nn.LayerNorm(shape.width) if shape.normalize_output else nn.Identity()

    def encode(self, inputs: Tensor, padding: Tensor) -> Encoding:
        """The summary is empty: a Transformer's decoder has no first state."""
        x = inputs.transpose(0, 1)  # (S, B, H)
        for layer in self.layers:
            x = layer(x, self_attn_padding_mask=padding)[0]
        values = self.layer_norm(x).transpose(0, 1)
        return Encoding(values, padding, values[:, 0, :0])


class RegionTransformer(_Encoder):
    """Each region gets a learnt vector for its number, which in a grid is its place in the photo."""

    def __init__(self, regions: RegionEncoder, shape: Stack) -> None:
        super().__init__(shape)
        self.regions = regions
        self.positions = nn.Parameter(torch.randn(REGION_POSITIONS, shape.width) * shape.width**-0.5)

    def forward(self, features: Tensor, lengths: Tensor) -> Encoding:
        regions = self.regions(features, lengths)
        return self.encode(regions.values + _rows(self.positions, 0, regions.values.size(1)), regions.padding)


class SentenceTransformer(_Encoder):
    def __init__(self, vocabulary_size: int, shape: Stack) -> None:
        super().__init__(shape)
        self.embedding = word_embedding(vocabulary_size, shape.width)
        self.input = WordInput(shape)

    def forward(self, source: Tensor, lengths: Tensor) -> Encoding:
        """`source` is padded on the right: token ids (B, S), or their embeddings (B, S, H)."""
        embedded = source if source.is_floating_point() else self.embedding(source)
        return self.encode(self.input(embedded), padding_mask(lengths, source.size(1)))


class TransformerDecoder(nn.Module):
    """The attention that it shows is the mean over the heads of its last layer."""

    def __init__(self, vocabulary_size: int, shape: Stack, source_width: int, *, tie_embeddings: bool) -> None:
        super().__init__()
        self.embedding = word_embedding(vocabulary_size, shape.width)
        self.input = WordInput(shape)
        self.layers = nn.ModuleList(_layer(shape, source_width) for _ in range(shape.layers))
        self.layer_norm = nn.LayerNorm(shape.width) if shape.normalize_output else nn.Identity()
        self.output = nn.Linear(shape.width, vocabulary_size)
        nn.init.zeros_(self.output.bias)
        if tie_embeddings:
            self.output.weight = self.embedding.weight

    def forward(self, encoding: Encoding, previous_tokens: Tensor) -> Followed:
        """Padding comes last, so the mask that hides the future hides it too."""
        x = self.input(self.embedding(previous_tokens)).transpose(0, 1)  # (T, B * K, H)
        source = encoding.values.transpose(0, 1).contiguous()  # (S, B, H)
        future = torch.ones(len(x), len(x), dtype=torch.bool, device=x.device).triu(1)
        for layer in self.layers:
            x, weights, _ = layer(
                x, source, encoding.padding, self_attn_mask=future, need_attn=layer is self.layers[-1]
            )
        return Followed(x.transpose(0, 1), weights)

    def read_out(self, features: Tensor) -> Tensor:
        return self.layer_norm(features)

    def steps(self) -> CachedSteps:
        return CachedSteps(self)


def _layer(shape: Stack, source_width: int | None) -> nn.Module:
    """Without a source it is an encoder's layer, with the same names for its weights.

    fairseq's own class for that holds every weight twice, and after loading switches to a private kernel of torch's.
    """
    cfg = TransformerConfig(
        activation_fn=shape.activation,
        attention_dropout=shape.attention_dropout,
        encoder=EncDecBaseConfig(embed_dim=source_width),
        decoder=DecoderConfig(
            embed_dim=shape.width,
            ffn_embed_dim=shape.inner_width,
            attention_heads=shape.heads,
            normalize_before=shape.normalize_before,
        ),
    )
    layer = TransformerDecoderLayerBase(cfg, no_encoder_attn=source_width is None)
    layer.dropout_module, layer.activation_dropout_module = Dropout(shape.dropout), Dropout(shape.activation_dropout)
    return layer


def _rows(table: Tensor, first: int, count: int) -> Tensor:
    return table[(first + torch.arange(count, device=table.device)).clamp(max=len(table) - 1)]

"""A Transformer's decoder word by word, with the keys and values of earlier words kept.

fairseq's layers can do this too, but change their cache in place and form a full-size gradient at every step.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairseq_captrans.modules.encoders import Encoding
from fairseq_captrans.modules.products import for_products
from fairseq_captrans.modules.stepwise import StepLinear


class Cache(NamedTuple):
    """The first two have a tensor for each layer: the keys of its A heads, and then their values."""

    written: tuple[Tensor, ...]  # (B * K, 2A, words so far, H / A)
    source: tuple[Tensor, ...]  # (B, 2A, S, H / A)
    padding: Tensor  # (B, S)


class CachedSteps:
    """The `Steps` of a `TransformerDecoder`."""

    def __init__(self, decoder: Any) -> None:
        self._decoder = decoder
        self._layers = [_LayerSteps(layer) for layer in decoder.layers]
        self._output = StepLinear(decoder.output.weight)

    def start(self, encoding: Encoding) -> Cache:
        source = tuple(layer.remember(encoding.values) for layer in self._layers)
        return Cache(tuple(own[:, :, :0] for own in source), source, encoding.padding)

    def step(self, cache: Cache, words: Tensor, embedded: Tensor | None = None) -> tuple[Tensor, Cache]:
        decoder = self._decoder
        embedded = decoder.embedding(words) if embedded is None else embedded
        x = decoder.input(embedded.unsqueeze(1), cache.written[0].size(2)).squeeze(1)  # (B * K, H)
        visible, written = ~cache.padding[:, None, None], []
        for layer, before, source in zip(self._layers, cache.written, cache.source, strict=True):
            x, so_far = layer.advance(x, before, source, visible)
            written.append(so_far)
        logits = self._output(decoder.read_out(x)).to(x.dtype).add_(decoder.output.bias)
        return logits, cache._replace(written=tuple(written))

    def select(self, cache: Cache, hypotheses: Tensor, rows: Tensor | None = None) -> Cache:
        written = tuple(own.index_select(0, hypotheses) for own in cache.written)
        if rows is None:
            return cache._replace(written=written)
        return Cache(written, tuple(own.index_select(0, rows) for own in cache.source), cache.padding[rows])


class _LayerSteps:
    """What fairseq's `TransformerDecoderLayerBase` computes for one more word."""

    def __init__(self, layer: Any) -> None:
        own, source = layer.self_attn, layer.encoder_attn
        self._layer, self._heads, self._head_width = layer, own.num_heads, own.head_dim
        self._own_in, self._own_out = _Affine(own.q_proj, own.k_proj, own.v_proj), _Affine(own.out_proj)
        self._source_in, self._source_out = _Affine(source.q_proj), _Affine(source.out_proj)
        self._widen, self._narrow = _Affine(layer.fc1), _Affine(layer.fc2)

    def remember(self, values: Tensor) -> Tensor:
        attention = self._layer.encoder_attn
        return self._by_head(torch.cat([attention.k_proj(values), attention.v_proj(values)], dim=2)).contiguous()

    def advance(self, x: Tensor, written: Tensor, source: Tensor, visible: Tensor) -> tuple[Tensor, Tensor]:
        layer = self._layer

        def read_own_words(inputs: Tensor) -> Tensor:
            nonlocal written
            projected = self._by_head(self._own_in(inputs).unsqueeze(1))  # (B * K, 3A, 1, H / A)
            written = torch.cat([written, projected[:, self._heads :]], dim=2)
            return self._own_out(self._attend(projected[:, : self._heads], written))

        def read_source(inputs: Tensor) -> Tensor:
            """The K hypotheses of a row share its keys and values, uncopied."""
            queries = self._by_head(self._source_in(inputs).unflatten(0, (source.size(0), -1)))  # (B, A, K, H / A)
            return self._source_out(self._attend(queries, source, visible))

        def feed_forward(inputs: Tensor) -> Tensor:
            return self._narrow(layer.activation_dropout_module(layer.activation_fn(self._widen(inputs))))

        x = self._residual(x, read_own_words, layer.self_attn_layer_norm)
        x = self._residual(x, read_source, layer.encoder_attn_layer_norm)
        return self._residual(x, feed_forward, layer.final_layer_norm), written

    def _residual(self, x: Tensor, block: Callable[[Tensor], Tensor], norm: nn.Module) -> Tensor:
        dropout = self._layer.dropout_module
        return x + dropout(block(norm(x))) if self._layer.normalize_before else norm(x + dropout(block(x)))

    def _by_head(self, projected: Tensor) -> Tensor:
        return for_products(projected).unflatten(2, (-1, self._head_width)).transpose(1, 2)

    def _attend(self, queries: Tensor, memory: Tensor, visible: Tensor | None = None) -> Tensor:
        """(B * K, H)"""
        keys, values = memory[:, : self._heads], memory[:, self._heads :]
        dropout = self._layer.self_attn.dropout_module.p if self._layer.training else 0.0
        contexts = F.scaled_dot_product_attention(queries, keys, values, visible, dropout)
        return contexts.transpose(1, 2).reshape(-1, self._heads * self._head_width)


class _Affine:
    """Linear layers that read the same input, as one."""

    def __init__(self, *layers: nn.Linear) -> None:
        self._product = StepLinear(torch.cat([layer.weight for layer in layers]))
        self._bias = torch.cat([layer.bias for layer in layers])

    def __call__(self, x: Tensor) -> Tensor:
        return self._product(x) + self._bias

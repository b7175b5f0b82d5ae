"""Additive attention, over one memory or two."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fairseq_captrans.modules.encoders import DualEncoding, Encoding
from fairseq_captrans.modules.products import for_products


class Memory(NamedTuple):
    """What a decoder attends to. Nothing in it depends on the step, so it is computed once."""

    values: Tensor  # (B, S, H)
    keys: Tensor  # (B, S, H)
    padding: Tensor  # (B, S), true where a row has no region or word

    def select(self, rows: Tensor) -> Memory:
        return Memory(*(part.index_select(0, rows) for part in self))


class AdditiveAttention(nn.Module):
    """`score = v . activation(W value + U state)`.

    With a ReLU this is equation 9. With tanh it is Bahdanau's form, which stands in for equation 15: as printed, that
    one squeezes every score into [-1, 1] and so cannot focus on one word.
    """

    def __init__(self, width: int, activation_: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.key = nn.Linear(width, width)
        self.query = nn.Linear(width, width, bias=False)
        self.score = nn.Linear(width, 1, bias=False)  # a bias would cancel in the softmax
        self.activation_ = activation_  # works in place
        self.context_width = width

    def query_weight(self) -> Tensor:
        return self.query.weight

    def remember(self, encoding: Encoding) -> Memory:
        values = for_products(encoding.values)
        return Memory(values, self.key(values), encoding.padding)

    def forward(self, queries: Tensor, memory: Memory) -> tuple[Tensor, Tensor]:
        """Equations 7-8 and 13-14: the contexts (B * K, H) and the weights (B * K, S).

        `queries` (B * K, H) have been through `query_weight`. The K hypotheses of a row share its memory, uncopied.
        """
        queries = queries.unflatten(0, (memory.keys.size(0), -1))  # (B, K, H)
        hidden = self.activation_(memory.keys.unsqueeze(1) + queries.unsqueeze(2))  # (B, K, S, H)
        scores = (hidden @ self.score.weight[0].to(hidden.dtype)).masked_fill(memory.padding.unsqueeze(1), -torch.inf)
        weights = scores.softmax(dim=2)  # (B, K, S)
        return torch.bmm(weights, memory.values).flatten(0, 1), weights.flatten(0, 1)


class DualMemory(NamedTuple):
    photo: Memory
    pivot: Memory

    def select(self, rows: Tensor) -> DualMemory:
        return DualMemory(self.photo.select(rows), self.pivot.select(rows))


class DualAttention(nn.Module):
    """The captioner's attention and the translator's, side by side."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.photo = AdditiveAttention(width, torch.relu_)
        self.pivot = AdditiveAttention(width, torch.tanh_)
        self.context_width = 2 * width

    def query_weight(self) -> Tensor:
        return torch.cat([self.photo.query_weight(), self.pivot.query_weight()])

    def remember(self, encoding: DualEncoding) -> DualMemory:
        return DualMemory(self.photo.remember(encoding.photo), self.pivot.remember(encoding.pivot))

    def forward(self, queries: Tensor, memory: DualMemory) -> tuple[Tensor, Tensor]:
        """The two contexts (B * K, 2H) and the two sets of weights (B * K, R + S), the photo's first."""
        of_photo, of_pivot = queries.chunk(2, dim=1)
        contexts, weights = zip(self.photo(of_photo, memory.photo), self.pivot(of_pivot, memory.pivot), strict=True)
        return torch.cat(contexts, dim=1), torch.cat(weights, dim=1)

"""Additive attention."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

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

    def remember(self, values: Tensor, padding: Tensor) -> Memory:
        values = for_products(values)
        return Memory(values, self.key(values), padding)

    def forward(self, queries: Tensor, memory: Memory) -> tuple[Tensor, Tensor]:
        """Equations 7-8 and 13-14: the contexts (B * K, H) and the weights (B * K, S).

        `queries` (B * K, H) have been through `self.query`. The K hypotheses of a row share its memory, uncopied.
        """
        queries = queries.unflatten(0, (memory.keys.size(0), -1))  # (B, K, H)
        hidden = self.activation_(memory.keys.unsqueeze(1) + queries.unsqueeze(2))  # (B, K, S, H)
        scores = (hidden @ self.score.weight[0].to(hidden.dtype)).masked_fill(memory.padding.unsqueeze(1), -torch.inf)
        weights = scores.softmax(dim=2)  # (B, K, S)
        return torch.bmm(weights, memory.values).flatten(0, 1), weights.flatten(0, 1)

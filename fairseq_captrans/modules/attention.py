"""Additive attention, over one memory or two."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fairseq_captrans.modules.attending import FAST_FORMS, Activation, Memory, StepAttention, attend
from fairseq_captrans.modules.encoders import DualEncoding, Encoding
from fairseq_captrans.modules.products import for_products

# From queries (B * K, H): the contexts (B * K, H) and the weights (B * K, S).
Reader = Callable[[Tensor], tuple[Tensor, Tensor]]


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
        self.activation = FAST_FORMS.get(activation_, Activation(activation_))
        self.context_width = width

    def query_weight(self) -> Tensor:
        return self.query.weight

    def remember(self, encoding: Encoding) -> Memory:
        values = for_products(encoding.values)
        return Memory(values, self.key(values) * self.activation.gain, encoding.padding)

    def forward(self, queries: Tensor, memory: Memory) -> tuple[Tensor, Tensor]:
        """Equations 7-8 and 13-14: the contexts (B * K, H) and the weights (B * K, S).

        `queries` (B * K, H) have been through `query_weight`. The K hypotheses of a row share its memory, uncopied.
        """
        by_row = queries.unflatten(0, (memory.keys.size(0), -1))  # (B, K, H)
        contexts, weights, _ = attend(by_row, memory, self._score_for(memory), self.activation)
        return contexts.flatten(0, 1), weights.flatten(0, 1)

    def for_loop(self, memory: Memory) -> Reader:
        """`forward` over this memory, for one pass through a loop that will need gradients."""
        if self.activation.backward is None:
            return partial(self, memory=memory)
        steps = StepAttention(memory, self._score_for(memory), self.activation)

        def read(queries: Tensor) -> tuple[Tensor, Tensor]:
            contexts, weights = steps(queries.unflatten(0, (memory.keys.size(0), -1)))
            return contexts.flatten(0, 1), weights.flatten(0, 1)

        return read

    def _score_for(self, memory: Memory) -> Tensor:
        return (self.score.weight * self.activation.gain).to(memory.keys.dtype)


class DualMemory(NamedTuple):
    photo: Memory
    pivot: Memory

    def select(self, rows: Tensor) -> DualMemory:
        return DualMemory(self.photo.select(rows), self.pivot.select(rows))

    def size_of_a_row(self) -> int:
        return self.photo.size_of_a_row() + self.pivot.size_of_a_row()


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
        return _side_by_side(
            partial(self.photo, memory=memory.photo), partial(self.pivot, memory=memory.pivot), queries
        )

    def for_loop(self, memory: DualMemory) -> Reader:
        return partial(_side_by_side, self.photo.for_loop(memory.photo), self.pivot.for_loop(memory.pivot))


def _side_by_side(photo: Reader, pivot: Reader, queries: Tensor) -> tuple[Tensor, Tensor]:
    of_photo, of_pivot = queries.chunk(2, dim=1)
    contexts, weights = zip(photo(of_photo), pivot(of_pivot), strict=True)
    return torch.cat(contexts, dim=1), torch.cat(weights, dim=1)

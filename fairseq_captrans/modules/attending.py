"""The arithmetic of additive attention, and its gradient over a whole loop.

Nearly all its time goes into passes over tensors of the memory's size. A step's backward pass here makes about half
as many as autograd's: as in `stepwise.py`, what the steps share gets its gradient once, after them all.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from fairseq_captrans.modules.stepwise import Records


class Memory(NamedTuple):
    """What a decoder attends to. Nothing in it depends on the step, so it is computed once."""

    values: Tensor  # (B, S, H)
    keys: Tensor  # (B, S, H), times the activation's gain
    padding: Tensor  # (B, S), true where a row has no region or word

    def select(self, rows: Tensor) -> Memory:
        return Memory(*(part.index_select(0, rows) for part in self))

    def size_of_a_row(self) -> int:
        return self.keys.shape[1:].numel()


class Activation(NamedTuple):
    """It is `gain * apply_(gain * x)`, up to a constant, which cancels in the softmax."""

    apply_: Callable[[Tensor], Tensor]  # works in place
    gain: int = 1
    backward: Any = None  # of `apply_`, from the gradient and the result; without it, autograd follows each step


def _relu_backward(gradient: Tensor, result: Tensor) -> Tensor:
    return torch.ops.aten.threshold_backward(gradient, result, 0)


def _sigmoid_backward(gradient: Tensor, result: Tensor) -> Tensor:
    """The operator itself would keep a network from being pickled."""
    return torch.ops.aten.sigmoid_backward(gradient, result)


FAST_FORMS: dict[Callable[[Tensor], Tensor], Activation] = {
    torch.relu_: Activation(torch.relu_, 1, _relu_backward),
    # tanh(x) = 2 sigmoid(2x) - 1, and on AMD's processors torch's sigmoid is three to six times as fast.
    torch.tanh_: Activation(torch.sigmoid_, 2, _sigmoid_backward),
}


def attend(queries: Tensor, memory: Memory, score: Tensor, activation: Activation) -> tuple[Tensor, Tensor, Tensor]:
    """For `queries` (B, K, H): the contexts (B, K, H), the weights (B, K, S), and the activations (B, K, S, H).

    `score` (1, H) is times the activation's gain.
    """
    hidden = activation.apply_(memory.keys.unsqueeze(1).add(queries.unsqueeze(2), alpha=activation.gain))
    scores = (score @ hidden.flatten(0, 2).t()).view(hidden.shape[:3])
    weights = scores.masked_fill(memory.padding.unsqueeze(1), -torch.inf).softmax(dim=2).to(memory.values.dtype)
    return torch.bmm(weights, memory.values), weights, hidden


@dataclass
class _Tally:
    """What the steps' backward passes have found so far."""

    of_keys: Tensor | None = None  # (B, S, H), still to be multiplied by `score`
    of_score: list[Tensor] = field(default_factory=list)
    reads: Records = field(default_factory=list)  # the weights, and the gradient of the contexts


class StepAttention:
    """`attend` for one pass through a loop over one memory. Make a new one for each."""

    def __init__(self, memory: Memory, score: Tensor, activation: Activation) -> None:
        self.memory, self.score = Memory(*(part.detach() for part in memory)), score.detach()
        self.activation, self._tally = activation, _Tally()
        self._link = _SumSteps.apply(memory.values, memory.keys, score, self._tally)

    def __call__(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        return _Attend.apply(queries, self._link, self.memory, self.score, self.activation, self._tally)


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, link: Tensor, memory: Memory, score: Tensor, activation: Activation, tally: _Tally
    ) -> tuple[Tensor, Tensor]:
        contexts, weights, hidden = attend(queries, memory, score, activation)
        ctx.save_for_backward(memory.values, score, weights, hidden)
        ctx.activation, ctx.tally = activation, tally
        return contexts, weights

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, of_contexts: Tensor, of_weights: Tensor) -> tuple[Tensor | None, ...]:
        (values, score, weights, hidden), tally = ctx.saved_tensors, ctx.tally
        of_weights = torch.bmm(of_contexts, values.mT).add_(of_weights)
        of_scores = torch.ops.aten._softmax_backward_data(of_weights, weights, 2, weights.dtype)  # (B, K, S)
        of_sums = ctx.activation.backward(of_scores.unsqueeze(3), hidden)  # (B, K, S, H), but for the factor `score`
        of_queries = of_sums.sum(dim=2).mul_(score * ctx.activation.gain)

        for of_keys in of_sums.unbind(dim=1):
            tally.of_keys = of_keys.contiguous() if tally.of_keys is None else tally.of_keys.add_(of_keys)
        tally.of_score.append(of_scores.view(1, -1) @ hidden.flatten(0, 2))
        tally.reads.append((weights.detach(), of_contexts))
        return of_queries, None, None, None, None, None


class _SumSteps(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, keys: Tensor, score: Tensor, tally: _Tally) -> Tensor:
        ctx.save_for_backward(score)
        ctx.tally = tally
        return score.new_empty(0)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        (score,), tally = ctx.saved_tensors, ctx.tally
        weights, of_contexts = (torch.cat(parts, dim=1) for parts in zip(*tally.reads, strict=True))
        gradients = (
            torch.bmm(weights.mT, of_contexts),
            tally.of_keys.mul_(score),
            torch.stack(tally.of_score).sum(dim=0),
        )
        tally.of_keys, tally.of_score, tally.reads = None, [], []
        return *gradients, None

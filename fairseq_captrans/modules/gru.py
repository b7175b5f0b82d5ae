"""Ways to run a bidirectional GRU over sentences (B, S, H) that are padded on the right.

All return the states (B, S, H), and the state after each sentence's own last word (B, H), with the two directions
added. In all, the backward direction starts at that word and never reads padding.
"""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from fairseq_captrans.modules.products import FixedMatrix


def read_packed(gru: nn.GRU, words: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """For a GPU, where cuDNN runs the whole layer as one call."""
    packed = pack_padded_sequence(words, lengths.cpu(), batch_first=True, enforce_sorted=False)
    with torch.autocast(words.device.type, enabled=False):  # it would choose fp16, whose gradients need scaling
        states, last = gru(packed)
    forward, backward = pad_packed_sequence(states, batch_first=True, total_length=words.size(1))[0].chunk(2, dim=2)
    return forward + backward, last.sum(dim=0)


def read_unpadded(gru: nn.GRU, words: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """For an export of one sentence, which ONNX reads with its own operator whatever its length."""
    states, last = gru(words)
    forward, backward = states.chunk(2, dim=2)
    return forward + backward, last.sum(dim=0)


def read_by_steps(gru: nn.GRU, words: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """For a CPU, where torch's own loop forms the gradient of the weights anew at every step."""
    lengths, order = lengths.sort(descending=True)
    real = torch.arange(words.size(1)).unsqueeze(1) < lengths  # (S, B); at each step, the first so many rows
    counts = [count for count in real.sum(dim=1).tolist() if count]
    steps, rows = real.nonzero(as_tuple=True)
    first_word = order[rows] * words.size(1)
    last_of_row = torch.tensor([0, *counts]).cumsum(dim=0)[lengths - 1] + torch.arange(len(lengths))

    flat = words.flatten(0, 1)
    values, last = torch.zeros_like(flat), torch.zeros_like(words[:, 0])
    for weights, positions in zip(gru.all_weights, (steps, lengths[rows] - 1 - steps), strict=True):
        states = _one_direction(flat.index_select(0, first_word + positions), counts, *weights)
        values = values.index_add(0, first_word + positions, states)
        last = last.index_add(0, order, states.index_select(0, last_of_row))
    return values.view_as(words), last


def _one_direction(
    words: Tensor, counts: list[int], word_weight: Tensor, state_weight: Tensor, word_bias: Tensor, state_bias: Tensor
) -> Tensor:
    """`words` (N, H) are in the order of reading, `counts[t]` of them at step t. So are the states returned."""
    return _Recurrence.apply(F.linear(words, word_weight, word_bias), state_weight, state_bias, counts)


class _Recurrence(torch.autograd.Function):
    """The loop of `nn.GRU`, from the words' share of its gates (N, 3H) to its states (N, H).

    A step is too small to share among cores. So all that the backward pass can do before or after its loop, it does for
    all steps at once.
    """

    @staticmethod
    def forward(ctx: Any, word_gates: Tensor, weight: Tensor, bias: Tensor, counts: list[int]) -> Tensor:
        matrix, width = FixedMatrix(weight), weight.size(1)
        gates = word_gates.to(bias.dtype, copy=True).unflatten(1, (3, width))  # reset, update and new
        gates[:, :2] += bias.view(3, width)[:2]
        offered = bias[2 * width :].repeat(len(gates), 1)  # the state's share of `new`, before the reset
        previous, states = torch.zeros_like(offered), torch.empty_like(offered)
        last = None
        for own, offer, before, after in _by_step(counts, gates, offered, previous, states):
            if last is not None:
                from_state = matrix.forward(before.copy_(last[: len(own)]).to(matrix.dtype)).to(own.dtype).view_as(own)
                own[:, :2].add_(from_state[:, :2])
                offer.add_(from_state[:, 2])
            reset, update = own[:, :2].sigmoid_().unbind(dim=1)
            last = torch.lerp(own[:, 2].addcmul_(reset, offer).tanh_(), before, update, out=after)
        ctx.save_for_backward(gates, offered, previous)
        ctx.matrix, ctx.counts = matrix, counts
        return states

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        (gates, offered, previous), matrix, aten = ctx.saved_tensors, ctx.matrix, torch.ops.aten
        reset, update, new = gates.unbind(dim=1)
        # The slopes of a state by what enters each gate. The loop multiplies them by the state's gradient.
        by_new = aten.tanh_backward(1 - update, new)
        by_reset = aten.sigmoid_backward(by_new * offered, reset)
        by_update = aten.sigmoid_backward(previous - new, update)
        slopes = torch.stack([by_reset, by_update, by_new * reset], dim=1)
        of_states, of_gates = gradient.clone(), torch.empty_like(slopes, dtype=matrix.dtype)
        steps = _by_step(ctx.counts, of_states, slopes, of_gates, update)
        for step in reversed(range(len(steps))):
            of_state, slope, of_own, kept = steps[step]
            of_own.copy_(slope.mul_(of_state.unsqueeze(1)))
            if step:
                of_before = steps[step - 1][0][: len(of_state)]
                of_before.addcmul_(of_state, kept).add_(matrix.backward(of_own.flatten(1)))
        of_weight = of_gates.flatten(1).t() @ previous.to(matrix.dtype)
        of_gates[:, 2] = by_new.mul_(of_states)  # the words' share is not reset
        return of_gates.flatten(1), of_weight, slopes.sum(dim=0).flatten(), None


def _by_step(counts: list[int], *tensors: Tensor) -> list[tuple[Tensor, ...]]:
    return list(zip(*(tensor.split(counts) for tensor in tensors), strict=True))

"""Two ways to run a bidirectional GRU over sentences (B, S, H) that are padded on the right.

Both return the states (B, S, H), and the state after each sentence's own last word (B, H), with the two directions
added. In both, the backward direction starts at that word and never reads padding.
"""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from fairseq_captrans.modules.stepwise import StepLinear


def read_packed(gru: nn.GRU, words: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """For a GPU, where cuDNN runs the whole layer as one call."""
    packed = pack_padded_sequence(words, lengths.cpu(), batch_first=True, enforce_sorted=False)
    with torch.autocast(words.device.type, enabled=False):  # it would choose fp16, whose gradients need scaling
        states, last = gru(packed)
    forward, backward = pad_packed_sequence(states, batch_first=True, total_length=words.size(1))[0].chunk(2, dim=2)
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
    from_state = StepLinear(state_weight)
    state, states = words.new_zeros(counts[0], state_weight.size(1)), []
    for word_gates in F.linear(words, word_weight, word_bias).to(words.dtype).split(counts):
        state = state[: len(word_gates)]
        word_reset, word_update, word_new = word_gates.chunk(3, dim=1)
        state_reset, state_update, state_new = (from_state(state) + state_bias).chunk(3, dim=1)
        new = (word_new + (word_reset + state_reset).sigmoid() * state_new).tanh()
        state = new.lerp(state, (word_update + state_update).sigmoid())
        states.append(state)
    return torch.cat(states)

"""The recurrent decoder: the captioner's (equations 7-11) and the translator's (13-17)."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fairseq_captrans.modules.activations import tanh
from fairseq_captrans.modules.attending import Memory
from fairseq_captrans.modules.attention import AdditiveAttention, DualAttention, DualMemory, Reader
from fairseq_captrans.modules.dropout import Dropout
from fairseq_captrans.modules.encoders import amplify, word_embedding
from fairseq_captrans.modules.stepwise import StepLinear

MOST_ACTIVATIONS = 1 << 22  # of the attention, when several steps ask it at once


class State(NamedTuple):
    hidden: Tensor  # (B * K, H)
    cell: Tensor  # (B * K, H)
    context: Tensor  # (B * K, H), or 2H under dual attention: what the latest attention read
    weights: Tensor  # (B * K, S): where it looked

    def select(self, rows: Tensor) -> State:
        return State(*(part.index_select(0, rows) for part in self))

    def features(self) -> Tensor:
        """All that the next word is predicted from."""
        return torch.cat([self.hidden, self.context], dim=1)


class States(list[State]):
    """A `Trace`: the state after each word."""

    def features(self) -> Tensor:
        hidden, _, context, _ = zip(*self, strict=True)
        return torch.cat([torch.stack(hidden, dim=1), torch.stack(context, dim=1)], dim=2)

    def attention(self) -> Tensor:
        return torch.stack([state.weights for state in self], dim=1)


Writing = tuple[State, Memory | DualMemory]  # of each hypothesis, and of each row


class AttentionDecoder(nn.Module):
    """One LSTM layer, with attention.

    In the paper the previous state asks the attention, and the LSTM reads the answer beside the previous word. With
    `query_new_state` the LSTM reads words alone and its new state asks, which is cheaper and overfits less.
    """

    def __init__(
        self,
        vocabulary_size: int,
        width: int,
        attention: AdditiveAttention | DualAttention,
        *,
        dropout: float,
        query_new_state: bool = False,
        tie_embeddings: bool = False,
    ) -> None:
        super().__init__()
        self.query_new_state = query_new_state
        self.embedding = word_embedding(vocabulary_size, width)
        self.first_state = nn.Linear(attention.context_width, 2 * width)
        self.attention = attention
        feature_width = width + attention.context_width
        # The LSTM's weights in two parts, because the words' share can be computed before the loop.
        self.word_gates = nn.Linear(width, 4 * width)
        self.state_gates = nn.Linear(width if query_new_state else feature_width, 4 * width, bias=False)
        self.readout = nn.Linear(feature_width, width)
        self.output = nn.Linear(width, vocabulary_size)
        self.dropout = Dropout(dropout)
        nn.init.zeros_(self.output.bias)
        if tie_embeddings:
            self.output.weight = self.embedding.weight

    def start(self, encoding: Any) -> Writing:
        """`encoding` is of the kind that this decoder's attention remembers."""
        # The cell sums over the whole sentence, so it keeps full precision under autocast.
        hidden, cell = self.first_state(encoding.summary).to(self.readout.weight.dtype).tanh().chunk(2, dim=1)
        return State(hidden, cell, encoding.summary, weights=hidden[:, :0]), self.attention.remember(encoding)

    def forward(self, encoding: Any, previous_tokens: Tensor) -> States:
        """Teacher forcing: the state that follows each column of `previous_tokens` (B * K, T)."""
        state, memory = self.start(encoding)
        if (count := len(previous_tokens) // len(state.hidden)) > 1:
            state = State(*(part.repeat_interleave(count, dim=0) for part in state))
        word_gates = self.word_gates(self.read_in(self.embedding(previous_tokens.t())))  # (T, B * K, 4H)
        return Stepper(self).follow(word_gates, state, memory)

    def steps(self) -> FreeStepper:
        return FreeStepper(self)

    def read_in(self, embedded: Tensor) -> Tensor:
        return self.dropout(amplify(embedded))

    def read_out(self, features: Tensor) -> Tensor:
        """The input of the output layer, (..., H)."""
        return self.dropout(self.readout(features).tanh())


class Stepper:
    """Takes a decoder through one batch, a step at a time. Training, sampling and search all step through here."""

    def __init__(self, decoder: AttentionDecoder) -> None:
        self._decoder = decoder
        self._query = StepLinear(decoder.attention.query_weight())
        self._state_gates = StepLinear(decoder.state_gates.weight)
        self._reading: tuple[Memory | DualMemory, Reader] | None = None

    def follow(self, word_gates: Tensor, state: State, memory: Memory | DualMemory) -> States:
        """`advance` through `word_gates` (T, B * K, 4H). An LSTM that reads words alone need not wait for attention."""
        states, runs_ahead = States(), self._decoder.query_new_state
        for gates in word_gates.unbind():
            state = self._lstm(gates, state.hidden, state) if runs_ahead else self.advance(gates, state, memory)
            states.append(state)
        if runs_ahead:
            at_once = max(1, MOST_ACTIVATIONS // (len(state.hidden) * memory.size_of_a_row()))
            for first in range(0, len(states), at_once):
                states[first : first + at_once] = self._attend_together(states[first : first + at_once], memory)
        return states

    def advance(self, word_gates: Tensor, state: State, memory: Memory | DualMemory) -> State:
        """Equations 10 and 16, up to the output layer. `word_gates` (B * K, 4H) stand for the previous word."""
        if self._decoder.query_new_state:
            return self._attend(self._lstm(word_gates, state.hidden, state), memory)
        state = self._attend(state, memory)
        return self._lstm(word_gates, state.features(), state)

    def _lstm(self, word_gates: Tensor, others: Tensor, state: State) -> State:
        gates = (word_gates + self._state_gates(others)).to(state.cell.dtype)
        input_gate, forget_gate, candidate, output_gate = gates.chunk(4, dim=1)
        cell = forget_gate.sigmoid() * state.cell + input_gate.sigmoid() * tanh(candidate)
        return state._replace(hidden=output_gate.sigmoid() * tanh(cell), cell=cell)

    def _attend(self, state: State, memory: Memory | DualMemory) -> State:
        context, weights = self._ask(state.hidden, memory)
        return state._replace(context=context, weights=weights)

    def _attend_together(self, states: list[State], memory: Memory | DualMemory) -> list[State]:
        hidden = torch.stack([state.hidden for state in states], dim=1).flatten(0, 1)
        contexts, weights = (part.unflatten(0, (-1, len(states))).unbind(dim=1) for part in self._ask(hidden, memory))
        answers = zip(states, contexts, weights, strict=True)
        return [state._replace(context=context, weights=own) for state, context, own in answers]

    def _ask(self, hidden: Tensor, memory: Memory | DualMemory) -> tuple[Tensor, Tensor]:
        attention: Any = self._decoder.attention
        queries = self._query(hidden)
        if not queries.requires_grad:
            return attention(queries, memory)
        if self._reading is None or self._reading[0] is not memory:  # sampling drops rows as they finish
            self._reading = memory, attention.for_loop(memory)
        return self._reading[1](queries)


class FreeStepper(Stepper):
    """Its `Steps`: each word is chosen from the step before, so nothing can be computed ahead."""

    def __init__(self, decoder: AttentionDecoder) -> None:
        super().__init__(decoder)
        self._word_gates = StepLinear(decoder.word_gates.weight)
        self._readout = StepLinear(decoder.readout.weight)
        self._output = StepLinear(decoder.output.weight)

    def start(self, encoding: Any) -> Writing:
        return self._decoder.start(encoding)

    def step(self, writing: Writing, words: Tensor, embedded: Tensor | None = None) -> tuple[Tensor, Writing]:
        decoder, (state, memory) = self._decoder, writing
        if embedded is None:
            distinct, which = words.unique(return_inverse=True)  # many hypotheses end in the same few words
            word_gates = self._read(decoder.embedding(distinct)).index_select(0, which)
        else:
            word_gates = self._read(embedded)
        state = self.advance(word_gates, state, memory)
        read_out = decoder.dropout(tanh(self._readout(state.features()) + decoder.readout.bias))
        return self._output(read_out).to(state.cell.dtype).add_(decoder.output.bias), (state, memory)

    def select(self, writing: Writing, hypotheses: Tensor, rows: Tensor | None = None) -> Writing:
        state, memory = writing
        return state.select(hypotheses), memory if rows is None else memory.select(rows)

    def _read(self, embedded: Tensor) -> Tensor:
        """From words' embeddings (_, H), their share of the LSTM's gates (_, 4H)."""
        return self._word_gates(self._decoder.read_in(embedded)) + self._decoder.word_gates.bias

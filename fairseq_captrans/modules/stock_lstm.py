"""What fairseq's `--arch lstm` computes, behind the decoder protocol.

fairseq's own classes read token ids alone, so the gradient of a Gumbel sample could not reach through them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from fairseq_captrans.modules.dropout import Dropout
from fairseq_captrans.modules.encoders import Encoding, padding_mask
from fairseq_captrans.modules.modes import is_exporting
from fairseq_captrans.modules.network import Network
from fairseq_captrans.modules.protocol import Followed
from fairseq_captrans.modules.stepwise import StepLinear


@dataclass(frozen=True, kw_only=True)
class LstmEncoderShape:
    embedding_width: int
    width: int
    layers: int
    bidirectional: bool
    dropout_in: float
    dropout_out: float


@dataclass(frozen=True, kw_only=True)
class LstmDecoderShape:
    embedding_width: int
    width: int
    output_width: int
    attends: bool
    dropout_in: float
    dropout_out: float


def build_lstm_translator(
    source_vocabulary_size: int,
    vocabulary_size: int,
    encoder: LstmEncoderShape,
    decoder: LstmDecoderShape,
    *,
    tie_embeddings: bool,
) -> Network:
    writer = LstmDecoder(vocabulary_size, decoder, encoder, tie_embeddings=tie_embeddings)
    return Network(LstmEncoder(source_vocabulary_size, encoder), writer)


class LstmEncoder(nn.Module):
    def __init__(self, vocabulary_size: int, shape: LstmEncoderShape) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, shape.embedding_width)
        self.lstm = nn.LSTM(
            shape.embedding_width,
            shape.width,
            shape.layers,
            batch_first=True,
            dropout=shape.dropout_out if shape.layers > 1 else 0.0,
            bidirectional=shape.bidirectional,
        )
        self.dropout_in, self.dropout_out = Dropout(shape.dropout_in), Dropout(shape.dropout_out)

    def forward(self, source: Tensor, lengths: Tensor) -> Encoding:
        """The summary (B, 2, layers, _) has each layer's last hidden state and cell, with the directions end to end."""
        embedded = self.dropout_in(source if source.is_floating_point() else self.embedding(source))
        if is_exporting():
            values, last = self.lstm(embedded)
        else:
            packed = pack_padded_sequence(embedded, lengths.cpu(), batch_first=True, enforce_sorted=False)
            with torch.autocast(source.device.type, enabled=False):  # the CPU has no bf16 kernel for packed sentences
                outputs, last = self.lstm(packed)
            values, _ = pad_packed_sequence(outputs, batch_first=True, total_length=source.size(1))
        summary = torch.stack(last).permute(2, 0, 1, 3).reshape(len(source), 2, self.lstm.num_layers, -1)
        return Encoding(self.dropout_out(values), padding_mask(lengths, source.size(1)), summary)


class LstmState(NamedTuple):
    hidden: Tensor  # (B * K, layers, H)
    cell: Tensor  # (B * K, layers, H)
    fed: Tensor  # (B * K, H): the step's output, which the next step reads beside its word
    values: Tensor  # (B, S, _)
    padding: Tensor  # (B, S)


class LstmDecoder(nn.Module):
    """Luong et al. (2015): a stack of cells, bilinear attention, and input feeding."""

    def __init__(
        self, vocabulary_size: int, shape: LstmDecoderShape, encoder: LstmEncoderShape, *, tie_embeddings: bool
    ) -> None:
        super().__init__()
        width, source_width = shape.width, encoder.width * (1 + encoder.bidirectional)
        self.embedding = nn.Embedding(vocabulary_size, shape.embedding_width)
        self.encoder_hidden_proj, self.encoder_cell_proj = (_to_width(source_width, width) for _ in range(2))
        inputs = [shape.embedding_width + width] + [width] * (encoder.layers - 1)
        self.layers = nn.ModuleList(nn.LSTMCell(size, width) for size in inputs)
        self.attention = nn.ModuleDict()
        if shape.attends:
            self.attention["input_proj"] = nn.Linear(width, source_width, bias=False)
            self.attention["output_proj"] = nn.Linear(source_width + width, width, bias=False)
        self.additional_fc = _to_width(width, shape.output_width)
        self.output = nn.Linear(shape.output_width, vocabulary_size)
        self.dropout_in, self.dropout_out = Dropout(shape.dropout_in), Dropout(shape.dropout_out)
        if tie_embeddings:
            self.output.weight = self.embedding.weight

    def start(self, encoding: Encoding) -> LstmState:
        hidden, cell = self.encoder_hidden_proj(encoding.summary[:, 0]), self.encoder_cell_proj(encoding.summary[:, 1])
        return LstmState(hidden, cell, torch.zeros_like(hidden[:, 0]), encoding.values, encoding.padding)

    def advance(self, state: LstmState, embedded: Tensor) -> tuple[LstmState, Tensor]:
        """The state after the words `embedded` (B * K, _), and where it looked, (B * K, S)."""
        x, hiddens, cells = torch.cat([self.dropout_in(embedded), state.fed], dim=1), [], []
        for number, layer in enumerate(self.layers):
            hidden, cell = layer(x, (state.hidden[:, number], state.cell[:, number]))
            x = self.dropout_out(hidden)
            hiddens.append(hidden)
            cells.append(cell)
        output, weights = self._attend(hidden, state)
        hidden, cell = torch.stack(hiddens, dim=1), torch.stack(cells, dim=1)
        return state._replace(hidden=hidden, cell=cell, fed=self.dropout_out(output)), weights

    def forward(self, encoding: Encoding, previous_tokens: Tensor) -> Followed:
        rows = torch.arange(len(encoding.values), device=previous_tokens.device)
        state = LstmSteps.select(self.start(encoding), rows.repeat_interleave(len(previous_tokens) // len(rows)))
        outputs, weights = [], []
        for embedded in self.embedding(previous_tokens).unbind(dim=1):
            state, looked = self.advance(state, embedded)
            outputs.append(state.fed)
            weights.append(looked)
        return Followed(torch.stack(outputs, dim=1), torch.stack(weights, dim=1))

    def read_out(self, features: Tensor) -> Tensor:
        narrows = isinstance(self.additional_fc, nn.Linear)
        return self.dropout_out(self.additional_fc(features)) if narrows else features

    def steps(self) -> LstmSteps:
        return LstmSteps(self)

    def _attend(self, hidden: Tensor, state: LstmState) -> tuple[Tensor, Tensor]:
        """A decoder without attention counts as looking at all the words alike."""
        rows = state.values.size(0)
        if not self.attention:
            even = (~state.padding).to(hidden.dtype)
            return hidden, (even / even.sum(dim=1, keepdim=True)).repeat_interleave(hidden.size(0) // rows, dim=0)
        scores = self.attention["input_proj"](hidden).unflatten(0, (rows, -1)) @ state.values.mT  # (B, K, S)
        weights = scores.masked_fill(state.padding.unsqueeze(1), -torch.inf).softmax(dim=2)
        context = (weights @ state.values).flatten(0, 1)
        return self.attention["output_proj"](torch.cat([context, hidden], dim=1)).tanh(), weights.flatten(0, 1)


class LstmSteps:
    def __init__(self, decoder: LstmDecoder) -> None:
        self._decoder, self._output = decoder, StepLinear(decoder.output.weight)

    def start(self, encoding: Encoding) -> LstmState:
        return self._decoder.start(encoding)

    def step(self, state: LstmState, words: Tensor, embedded: Tensor | None = None) -> tuple[Tensor, LstmState]:
        decoder = self._decoder
        state, _ = decoder.advance(state, decoder.embedding(words) if embedded is None else embedded)
        return self._output(decoder.read_out(state.fed)) + decoder.output.bias, state

    @staticmethod
    def select(state: LstmState, hypotheses: Tensor, rows: Tensor | None = None) -> LstmState:
        state = state._replace(hidden=state.hidden[hypotheses], cell=state.cell[hypotheses], fed=state.fed[hypotheses])
        return state if rows is None else state._replace(values=state.values[rows], padding=state.padding[rows])


def _to_width(width: int, wanted: int) -> nn.Module:
    return nn.Identity() if width == wanted else nn.Linear(width, wanted)

"""The equations written the obvious way: the baseline of the benchmark, and the oracle of the tests.

These functions borrow a network's weights and none of its code. Every projection is inside the step loop, padding is
computed and then ignored, and a sampled word is a dense one-hot vector.
"""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from fairseq_captrans.modules.gumbel import Noise
from fairseq_captrans.modules.symbols import BOS, EOS, PAD


class Decoder:
    """A decoder at work on one batch."""

    def __init__(self, weights: Any, values: Tensor, real: Tensor, summary: Tensor, activation: Any) -> None:
        self.weights, self.values, self.real, self.activation = weights, values, real, activation
        self.hidden, self.cell = torch.tanh(weights.first_state(summary)).chunk(2, dim=1)
        self.context = summary

    def attend(self) -> Tensor:
        attention = self.weights.attention
        hidden = self.activation(attention.key(self.values) + attention.query(self.hidden)[:, None])
        scores = attention.score(hidden)[:, :, 0].masked_fill(~self.real, -torch.inf)
        return (scores.softmax(dim=1)[:, :, None] * self.values).sum(dim=1)

    def step(self, embedded: Tensor) -> Tensor:
        weights = self.weights
        if not weights.query_new_state:
            self.context = self.attend()
        word = weights.dropout(embedded * embedded.size(1) ** 0.5)
        others = self.hidden if weights.query_new_state else torch.cat([self.hidden, self.context], dim=1)
        gates = weights.word_gates(word) + weights.state_gates(others)
        input_gate, forget_gate, candidate, output_gate = gates.chunk(4, dim=1)
        self.cell = torch.sigmoid(forget_gate) * self.cell + torch.sigmoid(input_gate) * torch.tanh(candidate)
        self.hidden = torch.sigmoid(output_gate) * torch.tanh(self.cell)
        if weights.query_new_state:
            self.context = self.attend()
        return weights.output(
            weights.dropout(torch.tanh(weights.readout(torch.cat([self.hidden, self.context], dim=1))))
        )

    def loss(self, target: Tensor, label_smoothing: float = 0.0) -> Tensor:
        previous, logits = torch.full_like(target[:, 0], EOS), []
        for word in target.unbind(dim=1):
            logits.append(self.step(self.weights.embedding(previous)))
            previous = word
        flat = torch.stack(logits, dim=1).flatten(0, 1)
        return F.cross_entropy(flat, target.flatten(), ignore_index=PAD, label_smoothing=label_smoothing)


def look(captioner: Any, features: Tensor, lengths: Tensor) -> Decoder:
    encoder = captioner.encoder
    features = features.to(encoder.projection.weight.dtype)
    if encoder.normalize:
        features = F.layer_norm(features, features.shape[2:])
    values = encoder.dropout(torch.relu(encoder.projection(encoder.feature_dropout(features))))
    real = torch.arange(values.size(1), device=values.device) < lengths[:, None]
    mean = (values * real[:, :, None]).sum(dim=1) / lengths[:, None]
    return Decoder(captioner.decoder, values, real, mean, torch.relu)


def read(translator: Any, embedded: Tensor, lengths: Tensor) -> Decoder:
    encoder = translator.encoder
    words = encoder.dropout(embedded * embedded.size(2) ** 0.5)
    states, last = encoder.gru(pack_padded_sequence(words, lengths.cpu(), batch_first=True, enforce_sorted=False))
    forward, backward = pad_packed_sequence(states, batch_first=True)[0].chunk(2, dim=2)
    values = forward + backward
    real = torch.arange(values.size(1), device=values.device) < lengths[:, None]
    return Decoder(translator.decoder, values, real, last[0] + last[1], torch.tanh)


def caption_loss(captioner: Any, features: Tensor, lengths: Tensor, target: Tensor, smoothing: float = 0.0) -> Tensor:
    return look(captioner, features, lengths).loss(target, smoothing)


def translation_loss(
    translator: Any, source: Tensor, lengths: Tensor, target: Tensor, smoothing: float = 0.0
) -> Tensor:
    return read(translator, translator.encoder.embedding(source), lengths).loss(target, smoothing)


def joint_loss(
    captioner: Any,
    translator: Any,
    features: Tensor,
    lengths: Tensor,
    target: Tensor,
    *,
    temperature: float,
    max_length: int,
    noise: Noise,
) -> Tensor:
    decoder, table = look(captioner, features, lengths), captioner.decoder.embedding.weight
    rows = torch.arange(len(features), device=features.device)
    end = F.one_hot(torch.full_like(rows, EOS), len(table)).to(table.dtype)
    forbidden = torch.zeros_like(end[0]).index_fill(0, rows.new_tensor([BOS, PAD]), -torch.inf)

    words, ended, pivot_lengths = [end], torch.zeros_like(rows, dtype=torch.bool), torch.ones_like(rows)
    for step in range(max_length):
        scores = decoder.step(words[-1] @ table).log_softmax(dim=1) + forbidden + noise(step, rows)
        soft = (scores / temperature).softmax(dim=1)
        hard = F.one_hot(scores.argmax(dim=1), len(table)).to(soft.dtype)
        words.append(hard + (soft - soft.detach()))
        ended |= hard[:, EOS] == 1
        pivot_lengths += ~ended
        if ended.all():
            break
    else:
        words.append(end)
    embedded = torch.stack(words[1:], dim=1) @ translator.encoder.embedding.weight
    return read(translator, embedded, pivot_lengths).loss(target)

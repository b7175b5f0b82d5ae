"""What a search asks for the next word: one network, or several together."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_captrans.modules.network import Network, NetworkInput


class Reading(NamedTuple):
    """A network, and the batch that it reads."""

    network: Network
    source: NetworkInput
    lengths: NetworkInput
    weight: float = 1.0  # in an ensemble


class Predictor:
    """Follows the hypotheses of a batch, the same number for each row, and at first one."""

    def __init__(self, readings: Sequence[Reading], temperature: float = 1.0) -> None:
        """Several networks make an ensemble, which predicts the weighted mean of their probabilities."""
        total = sum(reading.weight for reading in readings)
        self._log_shares = [math.log(reading.weight / total) for reading in readings]
        self._temperature = temperature
        self._steps = [reading.network.steps_for_search() for reading in readings]
        encodings = (reading.network.encoder(reading.source, reading.lengths) for reading in readings)
        self._states = [steps.start(encoding) for steps, encoding in zip(self._steps, encodings, strict=True)]
        lengths = readings[0].lengths
        of_rows = lengths if isinstance(lengths, Tensor) else lengths[0]
        self.rows, self.device = len(of_rows), of_rows.device

    def predict(self, last_words: Tensor) -> Tensor:
        """The log-probabilities (B * K, V) of what follows `last_words` (B * K,)."""
        each = []
        for member, steps in enumerate(self._steps):
            logits, self._states[member] = steps.step(self._states[member], last_words)
            logits = logits.float() if self._temperature == 1 else logits.float().div_(self._temperature)
            each.append(torch.log_softmax(logits, dim=1, out=logits))
        if len(each) == 1:
            return each[0]
        return torch.stack(list(map(Tensor.add_, each, self._log_shares))).logsumexp(dim=0)

    def select(self, hypotheses: Tensor, rows: Tensor | None = None) -> None:
        """See `Steps.select`."""
        members = zip(self._steps, self._states, strict=True)
        self._states = [steps.select(state, hypotheses, rows) for steps, state in members]

"""Networks as two graphs, traced through the decoder protocol: one reads a photo, the other writes a word."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import onnx
import torch
from torch import Tensor, nn
from torch.export import Dim
from torch.utils._pytree import TreeSpec, tree_flatten, tree_leaves, tree_unflatten

from fairseq_captrans.decoding.pivot import System
from fairseq_captrans.modules.modes import exporting
from fairseq_captrans.modules.symbols import EOS

OPSET = 20
# Sizes to trace with. They differ from each other, and from 1, or torch would take them for fixed.
PIVOT_LENGTH, HYPOTHESES, STEPS = 7, 5, 3


class Graphs(NamedTuple):
    start: onnx.ModelProto  # the features (R, D) and the pivot (S,) to the state, which is several tensors
    step: onnx.ModelProto  # parents (K,), words (K,) and the state to log-probabilities (K, V) and the new state


def trace(systems: Sequence[System], features: Tensor) -> Graphs:
    """Of the systems' writers, which decode together. `features` (R, D) are those of any photo."""
    start, pivot = _Start(systems).eval(), torch.full((PIVOT_LENGTH,), EOS)
    with torch.no_grad(), exporting():
        step = _Step(systems, tree_flatten(start.states(features, pivot))[1]).eval()
        first = start(features, pivot[:2])
        later = start(features, pivot)
        parents, words = torch.zeros(HYPOTHESES, dtype=torch.long), torch.full((HYPOTHESES,), EOS)
        for _ in range(STEPS):
            _, *later = step(parents, words, later)
        varying = [
            {axis: Dim.AUTO for axis in range(part.ndim) if part.size(axis) != other.size(axis)}
            for part, other in zip(later, first, strict=True)
        ]
        return Graphs(
            _export(start, (features, pivot), ({}, {0: Dim.AUTO})),
            _export(
                step,
                (parents[1:], words[1:], [part.clone() for part in later]),
                ({0: Dim.AUTO}, {0: Dim.AUTO}, varying),
            ),
        )


class _Start(nn.Module):
    def __init__(self, systems: Sequence[System]) -> None:
        super().__init__()
        self._systems = systems
        self.networks = nn.ModuleList(system.writer for system in systems)

    def forward(self, features: Tensor, pivot: Tensor) -> list[Tensor]:
        return tree_leaves(self.states(features, pivot))

    def states(self, features: Tensor, pivot: Tensor) -> list[Any]:
        photo, sentence = ((source[None], torch.full((1,), source.size(0))) for source in (features, pivot))
        states = []
        for system in self._systems:
            read: Any = photo if system.captioner is None else sentence
            if system.sees_both:
                read = zip(photo, sentence, strict=True)
            states.append(system.writer.decoder.steps().start(system.writer.encoder(*read)))
        return states


class _Step(nn.Module):
    def __init__(self, systems: Sequence[System], structure: TreeSpec) -> None:
        super().__init__()
        self.networks: Any = nn.ModuleList(system.writer for system in systems)
        self._structure, total = structure, sum(system.weight for system in systems)
        self._log_shares = [math.log(system.weight / total) for system in systems]

    def forward(self, parents: Tensor, words: Tensor, parts: list[Tensor]) -> list[Tensor]:
        each, states = [], []
        for network, state in zip(self.networks, tree_unflatten(parts, self._structure), strict=True):
            steps = network.decoder.steps()
            logits, state = steps.step(steps.select(state, parents), words, network.decoder.embedding(words))
            each.append(logits.log_softmax(dim=1))
            states.append(state)
        if len(each) > 1:
            each = [torch.stack(list(map(torch.add, each, self._log_shares))).logsumexp(dim=0)]
        return [*each, *tree_leaves(states)]


def _export(module: nn.Module, example: tuple[Any, ...], varying: tuple[Any, ...]) -> onnx.ModelProto:
    program = torch.onnx.export(
        module, example, dynamo=True, dynamic_shapes=varying, opset_version=OPSET, optimize=False, verbose=False
    )
    assert program is not None
    return program.model_proto

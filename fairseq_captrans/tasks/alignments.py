"""The `A-` lines of `--print-alignment`."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from fairseq_captrans.decoding.attention import weights_of
from fairseq_captrans.decoding.pivot import Decoded, System


def alignments(systems: list[System], source: Tensor, lengths: Tensor, found: Decoded, kind: str) -> list[Any]:
    """One for each hypothesis of the one row of `source`. An ensemble's attention is the mean of its members'."""
    sentences = [hypothesis.tokens for hypothesis in found.hypotheses]
    pivots = [hypothesis.pivot or found.pivot or [] for hypothesis in found.hypotheses]
    rows, total = [0] * len(sentences), sum(system.weight for system in systems)
    by_system = [weights_of(system, source[rows], lengths[rows], pivots, sentences) for system in systems]
    means: list[Any] = [
        sum(system.weight / total * own.to_source for system, own in zip(systems, weights, strict=True))
        for weights in zip(*by_system, strict=True)
    ]
    if kind == "soft":
        return [[[f"{weight:.6f}" for weight in token] for token in mean.tolist()] for mean in means]
    return [_hard(mean if source.is_floating_point() else mean[:, :-1]) for mean in means]


def _hard(weights: Tensor) -> list[tuple[int, int]]:
    """As in fairseq, an end-of-sentence is aligned with nothing."""
    positions = weights[:-1].argmax(dim=1).tolist() if weights.size(1) else []
    return [(position, token) for token, position in enumerate(positions)]

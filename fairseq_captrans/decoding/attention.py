"""Where a system looks as it writes given sentences."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_captrans.decoding.pivot import System, as_batch
from fairseq_captrans.decoding.predictors import Reading
from fairseq_captrans.modules.network import attention_weights


class Weights(NamedTuple):
    """Of one sentence, on the CPU and without padding. The source is a photo's regions, or a translator's tokens."""

    to_source: Tensor  # (T, S)
    to_pivot: Tensor | None = None  # (T, pivot tokens)
    pivot_to_source: Tensor | None = None  # (pivot tokens, S)


@torch.no_grad()
def weights_of(
    system: System, source: Tensor, lengths: Tensor, pivots: Sequence[list[int]], sentences: Sequence[list[int]]
) -> list[Weights]:
    """Each row of `source` has one of `sentences`, and one of `pivots` if the system has a captioner."""
    sizes, last_stage = lengths.tolist(), _follow(system.reading(source, lengths, pivots), sentences, source.device)
    if system.captioner is None:
        return [Weights(_on_source(own, size)) for own, size in zip(last_stage, sizes, strict=True)]

    first_stage = _follow(Reading(system.captioner, source, lengths), pivots, source.device)
    start = source.size(1) if system.sees_both else 0  # dual attention has the photo's weights first
    found = []
    for pivot, first, last, size in zip(pivots, first_stage, last_stage, sizes, strict=True):
        pivot_to_source, to_pivot = _on_source(first, size), last[:, start : start + len(pivot)]
        to_source = last[:, :size] if system.sees_both else to_pivot @ pivot_to_source
        found.append(Weights(to_source, to_pivot, pivot_to_source))
    return found


def _follow(reading: Reading, sentences: Sequence[list[int]], device: torch.device) -> list[Tensor]:
    """Teacher forcing: each sentence's weights (T, S), where S still has the batch's padding."""
    trace = reading.network.follow(reading.source, reading.lengths, as_batch(sentences, device)[0])
    weights = attention_weights(trace).float().cpu()
    return [own[: len(sentence)].clone() for own, sentence in zip(weights, sentences, strict=True)]


def _on_source(weights: Tensor, size: int) -> Tensor:
    """A network that reads only one vector of its source has one weight, which all positions share."""
    return (weights / size).repeat(1, size) if weights.size(1) == 1 else weights[:, :size]

"""Which pivot words each target word stands for, from sentences and their translations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

ROUNDS = 5


class Alignment(NamedTuple):
    """One entry for each two words that occur in one pair of sentences."""

    target: Tensor
    pivot: Tensor
    share: Tensor  # of the target word's occurrences, those that translate this pivot word
    probability: Tensor  # that the pivot word is translated as this target word

    def mix(self, rows: Tensor, size: int) -> Tensor:
        """From a row for each pivot word, one for each of `size` target words. Those that never occurred get zeros."""
        places = torch.stack([self.target, self.pivot])
        return torch.sparse_coo_tensor(places, self.share, (size, len(rows)), check_invariants=True) @ rows


def align(pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> Alignment:
    """IBM Model 1 (Brown et al. 1993), on the ids of pivot sentences and their translations."""
    pivots = np.concatenate([np.tile(pivot, len(target)) for pivot, target in pairs])
    targets = np.concatenate([target for _, target in pairs])
    choices = np.concatenate([np.full(len(target), len(pivot)) for pivot, target in pairs])  # of each target token
    token = np.repeat(np.arange(len(targets)), choices)
    entries, entry = np.unique(targets[token] << 32 | pivots, return_inverse=True)
    target, pivot = entries >> 32, entries & 0xFFFFFFFF

    probability = np.ones(len(entries))
    for _ in range(ROUNDS):
        belief = probability[entry]
        counts = np.bincount(entry, belief / np.bincount(token, belief)[token])
        probability = counts / np.bincount(pivot, counts)[pivot]
    share = counts / np.bincount(target, counts)[target]
    ids, figures = map(torch.from_numpy, (target, pivot)), (torch.from_numpy(x).float() for x in (share, probability))
    return Alignment(*ids, *figures)

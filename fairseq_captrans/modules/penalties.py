"""What the papers add to cross-entropy: Wu et al.'s cycle of attentions, and Gu et al.'s ties between embeddings."""

from __future__ import annotations

from collections.abc import Callable

from torch import Tensor

CYCLE_NORMS: dict[str, Callable[[Tensor], Tensor]] = {
    "l2": lambda gap: gap.norm(dim=-1),
    "l1": lambda gap: gap.abs().sum(dim=-1),
    "squared": lambda gap: gap.square().sum(dim=-1),
}


def cycle_penalty(dual_weights: Tensor, pivot_to_photo: Tensor, is_word: Tensor, norm: str) -> Tensor:
    """The norm of `A(target, photo) - B(target, pivot) @ A(pivot, photo)` over regions, as a mean over target words.

    `dual_weights` (B, T, R + S) are A(target, photo) beside B(target, pivot), `pivot_to_photo` is (B, S, R), and
    `is_word` (B, T) is false at the target's padding. The weight of any other padding is zero already.
    """
    pivot_length, regions = pivot_to_photo.shape[1:]
    to_photo, to_pivot = dual_weights.split([regions, pivot_length], dim=2)
    gap = to_photo.float() - (to_pivot @ pivot_to_photo).float()
    return CYCLE_NORMS[norm](gap[is_word]).mean()


def embedding_distance(table: Tensor, other: Tensor, words: Tensor) -> Tensor:
    """Equations 3 and 4 of Gu et al.: the sum over `words` of the distance between their rows, not of its square."""
    return (table[words] - other[words]).norm(dim=1).sum()

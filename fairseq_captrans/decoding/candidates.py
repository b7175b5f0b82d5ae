"""The ways to extend a step's hypotheses: by the likeliest words, by diverse ones, or by drawn ones."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_captrans.decoding.options import Search

BLOCK = 64  # words; see `top_words`


class Candidates(NamedTuple):
    """Each (B, _), in the order of preference."""

    scores: Tensor  # the parent's score plus the word's
    parents: Tensor  # counted within their row
    words: Tensor


def likeliest(log_probabilities: Tensor, totals: Tensor, beam_size: int, sibling_penalty: float = 0.0) -> Candidates:
    """From `log_probabilities` (B * K, V) and the hypotheses' scores `totals` (B, K).

    They are twice as many as the beam holds, since half of them may be ends of sentence. A hypothesis's n-th best word
    pays n times `sibling_penalty` (Li et al. 2016).
    """
    count = min(2 * beam_size, log_probabilities.size(1))
    scores, words = top_words(log_probabilities, count)
    scores = scores + totals.reshape(-1, 1)
    if sibling_penalty:
        scores -= sibling_penalty * torch.arange(1, count + 1, device=scores.device)
    scores = scores.view(len(totals), -1)  # (B, K * count)
    scores, best = scores.topk(min(2 * beam_size, scores.size(1)), dim=1)
    return Candidates(scores, best // count, words.view(len(totals), -1).gather(1, best))


def in_groups(log_probabilities: Tensor, totals: Tensor, search: Search) -> Candidates:
    """Vijayakumar et al. (2016): a word costs a group more for each candidate of an earlier group that has it.

    As in fairseq, the groups take turns in the beam and among the candidates.
    """
    groups, by_row = search.diverse_beam_groups, log_probabilities.unflatten(0, totals.shape)
    taken, found = torch.zeros_like(by_row[:, 0]), []  # (B, V)
    for group in range(groups):
        first = group % totals.size(1)  # at the first step, all groups have the same one hypothesis
        penalized = by_row[:, first::groups] - search.diverse_beam_strength * taken.unsqueeze(1)
        own = likeliest(penalized.flatten(0, 1), totals[:, first::groups], search.beam_size // groups)
        taken.scatter_add_(1, own.words, own.scores.isfinite().to(taken.dtype))
        found.append(own._replace(parents=first + groups * own.parents))
    return Candidates(*(torch.stack(parts, dim=2).flatten(1) for parts in zip(*found, strict=True)))


def drawn(log_probabilities: Tensor, totals: Tensor, chance: Tensor, search: Search) -> Candidates:
    """One word for each of a row's samples. `chance` is (B, samples); at the first step they share one hypothesis."""
    words = draw(log_probabilities, chance.reshape(totals.numel(), -1), search.sampling_topk, search.sampling_topp)
    scores = log_probabilities.gather(1, words) + totals.reshape(-1, 1)
    parents = torch.arange(totals.size(1), device=totals.device).expand_as(chance)
    return Candidates(scores.view(chance.shape), parents, words.view(chance.shape))


def draw(log_probabilities: Tensor, chance: Tensor, top_k: int | None = None, top_p: float | None = None) -> Tensor:
    """Words (N, draws) from `log_probabilities` (N, V), as `chance` (N, draws) decides, which is uniform in [0, 1).

    They come from the `top_k` likeliest words, or from the fewest whose probabilities add up to `top_p`.
    """
    scores, size = log_probabilities, log_probabilities.size(1)
    words = torch.arange(size, device=scores.device).expand_as(scores)
    if top_k or top_p:
        scores, words = top_words(scores, min(top_k or size, size))
    if top_p:
        probabilities = scores.exp()
        scores = scores.masked_fill(probabilities.cumsum(dim=1) - probabilities >= top_p, -torch.inf)
    below = scores.softmax(dim=1).cumsum(dim=1)
    choices = torch.searchsorted(below, chance * below[:, -1:], right=True)
    return words.gather(1, choices.clamp_(max=words.size(1) - 1))  # past the end only where the scores are NaN


def top_words(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`scores.topk(count)`, several times faster on a CPU.

    The best words lie in the blocks with the highest maxima, and `amax` is vectorised where `topk` is not.
    """
    blocks, rest = divmod(scores.size(1), BLOCK)
    if blocks <= 2 * count:
        return scores.topk(count, dim=1)
    best_blocks = scores[:, : blocks * BLOCK].unflatten(1, (blocks, BLOCK)).amax(dim=2).topk(count, dim=1).indices
    offsets = torch.arange(BLOCK, device=scores.device)
    in_blocks = (best_blocks.unsqueeze(2) * BLOCK + offsets).flatten(1)
    words = torch.cat([in_blocks, (blocks * BLOCK + offsets[:rest]).expand(len(scores), rest)], dim=1)
    best_scores, best = scores.gather(1, words).topk(count, dim=1)
    return best_scores, words.gather(1, best)

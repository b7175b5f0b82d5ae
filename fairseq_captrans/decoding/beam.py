"""Batched beam search, with its diverse and its sampled forms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_captrans.decoding.bans import Vocabulary, banned_tokens
from fairseq_captrans.decoding.candidates import drawn, in_groups, likeliest
from fairseq_captrans.decoding.options import Search
from fairseq_captrans.decoding.predictors import Predictor, Reading
from fairseq_captrans.modules.symbols import BOS, EOS, PAD, UNK


class Hypothesis(NamedTuple):
    tokens: list[int]  # ends in end-of-sentence
    token_scores: list[float]  # natural logarithms
    score: float
    pivot: list[int] | None = None  # only where the hypotheses of a photo translate different pivots


@torch.no_grad()
def beam_search(
    readings: Sequence[Reading],
    search: Search,
    vocabulary: Vocabulary | None = None,
    *,
    prefixes: Tensor | None = None,
    chance: Tensor | None = None,
) -> list[list[Hypothesis]]:
    """For each row of the batch, its hypotheses, best first. None holds the unknown word, unless its prefix does.

    The rules are those of fairseq's generator: an end-of-sentence counts when it is among the first `beam_size`
    candidates of its step, and a row is done, and leaves the batch, when it has `beam_size` finished hypotheses.
    The bans on words need the `vocabulary` that the networks write. A row's hypotheses begin with its tokens in
    `prefixes` (B, _), which are padded on the right. Sampling needs `chance` (B, beam_size, longest + 1).
    """
    predictor = Predictor(readings, search.temperature)
    device, length_penalty = predictor.device, 1.0 if search.length_penalty is None else search.length_penalty

    rows = list(range(predictor.rows))  # those still searching; each starts with one hypothesis
    finished: list[list[Hypothesis]] = [[] for _ in rows]
    tokens = torch.full((len(rows), 1), EOS, device=device)  # (B * K, step + 1)
    totals = torch.zeros(len(rows), 1, device=device)  # (B * K, step + 1): the running log-probability
    for step in range(search.longest + 1):
        log_probabilities, so_far = predictor.predict(tokens[:, -1]), totals[:, -1].view(len(rows), -1)
        if prefixes is not None and step < min(prefixes.size(1), search.longest):
            forced = prefixes[rows, step].repeat_interleave(so_far.size(1))
            _force(log_probabilities, forced, tokens[:, 1:], search, vocabulary)
        else:
            _forbid(log_probabilities, tokens[:, 1:], search, vocabulary)

        if search.sampling:
            assert chance is not None
            scores, parents, words = drawn(log_probabilities, so_far, chance[rows, :, step], search)
        elif search.diverse_beam_groups > 1:
            scores, parents, words = in_groups(log_probabilities, so_far, search)
        else:
            sibling_penalty = search.diversity_rate if step else 0.0
            scores, parents, words = likeliest(log_probabilities, so_far, search.beam_size, sibling_penalty)
        parents = parents + torch.arange(0, so_far.numel(), so_far.size(1), device=device).unsqueeze(1)

        ends = words == EOS
        counted = (ends & scores.isfinite())[:, : search.beam_size].nonzero(as_tuple=True)
        ended = parents[counted]
        token_scores = torch.cat([totals[ended], scores[counted].unsqueeze(1)], dim=1).diff(dim=1)
        for row, prefix, parts in zip(counted[0].tolist(), tokens[ended].tolist(), token_scores.tolist(), strict=True):
            if len(finished[rows[row]]) < search.beam_size:
                score = sum(parts) / len(parts) ** length_penalty
                finished[rows[row]].append(Hypothesis([*prefix[1:], EOS], parts, score))

        best = ends.byte().argsort(dim=1, stable=True)[:, : search.beam_size]
        scores, parents, words = (
            part.gather(1, best) for part in (scores.masked_fill(ends, -torch.inf), parents, words)
        )
        can_go_on = scores.isfinite().any(dim=1).tolist()
        going = [index for index, row in enumerate(rows) if can_go_on[index] and len(finished[row]) < search.beam_size]
        if not going:
            break
        kept = None
        if len(going) < len(rows):
            kept = torch.tensor(going, device=device)
            rows = [rows[index] for index in going]
            scores, parents, words = scores[kept], parents[kept], words[kept]
        parents = parents.flatten()
        predictor.select(parents, kept)
        tokens = torch.cat([tokens[parents], words.view(-1, 1)], dim=1)
        totals = torch.cat([totals[parents], scores.view(-1, 1)], dim=1)
    return [sorted(hypotheses, key=lambda hypothesis: -hypothesis.score) for hypotheses in finished]


def _force(
    log_probabilities: Tensor, forced: Tensor, written: Tensor, search: Search, vocabulary: Vocabulary | None
) -> None:
    """Leave each hypothesis only its token in `forced` (B * K,), whatever the bans say. Padding forces nothing."""
    bound = (forced != PAD).nonzero().squeeze(1)
    scores = log_probabilities[bound, forced[bound]]
    _forbid(log_probabilities, written, search, vocabulary)
    log_probabilities[bound] = -torch.inf
    log_probabilities[bound, forced[bound]] = scores


def _forbid(log_probabilities: Tensor, written: Tensor, search: Search, vocabulary: Vocabulary | None) -> None:
    """Take from `log_probabilities` (B * K, V) what may not follow the tokens `written` so far."""
    ending = log_probabilities[:, EOS].clone()
    log_probabilities[:, [BOS, PAD, UNK]] = -torch.inf
    if written.size(1) == search.longest:
        log_probabilities[:, EOS + 1 :] = -torch.inf
    elif written.size(1) < search.min_length:
        log_probabilities[:, EOS] = -torch.inf
    if search.has_bans:
        banned = [banned_tokens(tokens, search, vocabulary) for tokens in written.tolist()]
        hypotheses = [hypothesis for hypothesis, own in enumerate(banned) for _ in own]
        log_probabilities[hypotheses, [token for own in banned for token in own]] = -torch.inf
        cornered = log_probabilities.amax(dim=1).isneginf()  # as at the length limit; every row must get a caption
        log_probabilities[:, EOS] = ending.where(cornered, log_probabilities[:, EOS])

"""Captioning through several pivots, where the papers take the likeliest one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor

from fairseq_captrans.decoding.beam import Hypothesis
from fairseq_captrans.decoding.options import Search
from fairseq_captrans.decoding.pivot import Decoded, System, best_outputs, best_pivots, captioners_reading
from fairseq_captrans.decoding.sampling import sample_sentences
from fairseq_captrans.metrics.cider import Cider
from fairseq_captrans.support.parallel import chunks

TOP_WORDS = 5
PIVOTS_AT_A_TIME = 256


def decode_by_consensus(
    systems: Sequence[System],
    features: Tensor,
    lengths: Tensor,
    search: Search,
    pivots: int,
    prefixes: Tensor | None = None,
) -> list[Decoded]:
    """Minimum Bayes risk: of the translations of `pivots` sentences, that which is most like all of them comes first.

    One pivot is the likeliest. The others are sampled, with the same draws for every photo, so that a caption depends
    neither on its batch nor on a seed.
    """
    chance = torch.rand(pivots - 1, search.longest, generator=torch.Generator().manual_seed(0))
    chance = chance.to(features.device).expand(len(features), -1, -1)
    tokens, sizes = sample_sentences(captioners_reading(systems, features, lengths), chance, TOP_WORDS)
    drawn = chunks((row[:size] for row, size in zip(tokens.tolist(), sizes.tolist(), strict=True)), pivots - 1)
    likeliest = best_pivots(systems, features, lengths, search)
    by_photo = [Counter(map(tuple, [best, *others])) for best, others in zip(likeliest, drawn, strict=True)]

    translations: dict[tuple[int, tuple[int, ...]], Hypothesis] = {}
    distinct = [(photo, pivot) for photo, own in enumerate(by_photo) for pivot in own]
    for some in chunks(sorted(distinct, key=lambda pair: len(pair[1])), PIVOTS_AT_A_TIME):
        photos, sentences = [photo for photo, _ in some], [list(pivot) for _, pivot in some]
        beginnings = None if prefixes is None else prefixes[photos]
        found = best_outputs(systems, features[photos], lengths[photos], sentences, search, beginnings)
        translations.update(zip(some, (best for best, *_ in found), strict=True))
    return [
        _by_agreement([(list(pivot), translations[photo, pivot]) for pivot in own.elements()], search.beam_size)
        for photo, own in enumerate(by_photo)
    ]


def _by_agreement(candidates: list[tuple[list[int], Hypothesis]], most: int) -> Decoded:
    sentences = [hypothesis.tokens for _, hypothesis in candidates]
    agreement = Cider().scores(sentences, sentences)
    ranked = [candidates[index] for index in sorted(range(len(candidates)), key=lambda index: -agreement[index])]
    distinct: dict[tuple[int, ...], Hypothesis] = {}
    for pivot, hypothesis in ranked:
        distinct.setdefault(tuple(hypothesis.tokens), hypothesis._replace(pivot=pivot))
    return Decoded(list(distinct.values())[:most], ranked[0][0])

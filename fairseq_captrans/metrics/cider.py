"""pycocoevalcap's CIDEr-D, with the references prepared once, for scoring many captions against them."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

Words = Sequence[str]
Gram = tuple[str, ...]

ORDERS = 4
LENGTH_SIGMA = 6.0


class CiderIndex:
    def __init__(self, references: Sequence[Sequence[Words]]) -> None:
        """For each photo, its references."""
        counted = [[_grams(words) for words in sentences] for sentences in references]
        self._photos_with = Counter(gram for sentences in counted for gram in set().union(*sentences))
        self._log_photos = math.log(len(references))
        self._counts = np.array([len(sentences) for sentences in references])
        self._photo_of = np.repeat(np.arange(len(references)), self._counts)
        self._lengths = np.array([_length(words) for sentences in references for words in sentences])

        postings: dict[Gram, list[tuple[int, float, float]]] = defaultdict(list)
        for number, grams in enumerate(grams for sentences in counted for grams in sentences):
            for gram, weight, norm in self._weighted(grams):
                postings[gram].append((number, weight, weight / norm))
        self._postings = {gram: tuple(map(np.array, zip(*found, strict=True))) for gram, found in postings.items()}

    def against_every_photo(self, words: Words) -> np.ndarray:
        """The score of one caption for each of the photos, times 100."""
        similarity = np.zeros(len(self._lengths))
        for gram, weight, norm in self._weighted(_grams(words)):
            if gram in self._postings:
                sentences, weights, shares = self._postings[gram]
                similarity[sentences] += np.minimum(weight, weights) * shares / norm
        similarity *= np.exp(-((self._lengths - _length(words)) ** 2) / (2 * LENGTH_SIGMA**2))
        totals = np.bincount(self._photo_of, similarity, len(self._counts))
        return 1000 / ORDERS * totals / np.maximum(self._counts, 1)

    def _weighted(self, grams: Counter[Gram]) -> list[tuple[Gram, float, float]]:
        """Each n-gram's tf-idf weight, and the norm of the weights of its order. Those of weight 0 are left out."""
        weights = {
            gram: count * (self._log_photos - math.log(max(1, self._photos_with[gram])))
            for gram, count in grams.items()
        }
        squares = [0.0] * (ORDERS + 1)
        for gram, weight in weights.items():
            squares[len(gram)] += weight**2
        return [(gram, weight, math.sqrt(squares[len(gram)])) for gram, weight in weights.items() if weight]


def _grams(words: Words) -> Counter[Gram]:
    orders = range(1, ORDERS + 1)
    return Counter(tuple(words[start : start + order]) for order in orders for start in range(len(words) - order + 1))


def _length(words: Words) -> int:
    return max(0, len(words) - 1)  # pycocoevalcap counts bigrams

"""pycocoevalcap's CIDEr-D, for scoring many captions against references that stay the same."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence

import numpy as np

Words = Sequence[Hashable]
Gram = tuple[Hashable, ...]

ORDERS = 4
LENGTH_SIGMA = 6.0


class Cider:
    def __init__(self, references: Collection[Sequence[Words]] | None = None) -> None:
        """For each photo, its references, which say how rare an n-gram is. Without any, all n-grams weigh the same."""
        grams = ({gram for words in sentences for gram in _grams(words)} for sentences in references or ())
        self._photos_with = Counter(gram for of_photo in grams for gram in of_photo)
        self._log_photos = math.log(len(references)) if references else 1.0

    def scores(self, captions: Sequence[Words], references: Sequence[Words]) -> list[float]:
        """Of several captions of one photo, times 100."""
        postings: dict[Gram, list[tuple[int, float, float]]] = self._postings(references)
        scores = []
        for words in captions:
            similarity = [0.0] * len(references)
            for gram, weight, norm in self._weighted(words):
                for number, theirs, share in postings.get(gram, ()):
                    similarity[number] += min(weight, theirs) * share / norm
            lengths = np.array([_length(reference) for reference in references])
            scores.append(1000 / ORDERS * float(np.mean(similarity * _length_factor(lengths, words))))
        return scores

    def _postings(self, sentences: Sequence[Words]) -> dict[Gram, list[tuple[int, float, float]]]:
        """For each n-gram, the sentences that have it: their number, its weight there, and that over the norm."""
        postings = defaultdict(list)
        for number, words in enumerate(sentences):
            for gram, weight, norm in self._weighted(words):
                postings[gram].append((number, weight, weight / norm))
        return postings

    def _weighted(self, words: Words) -> list[tuple[Gram, float, float]]:
        """Each n-gram's tf-idf weight, and the norm of the weights of its order. Those of weight 0 are left out."""
        weights = {
            gram: count * (self._log_photos - math.log(self._photos_with.get(gram, 1)))
            for gram, count in Counter(_grams(words)).items()
        }
        squares = [0.0] * (ORDERS + 1)
        for gram, weight in weights.items():
            squares[len(gram)] += weight**2
        return [(gram, weight, math.sqrt(squares[len(gram)])) for gram, weight in weights.items() if weight]


class CiderIndex(Cider):
    """For trying one caption on all the photos at once."""

    def __init__(self, references: Sequence[Sequence[Words]]) -> None:
        super().__init__(references)
        sentences = [words for of_photo in references for words in of_photo]
        self._counts = np.array([len(of_photo) for of_photo in references])
        self._photo_of = np.repeat(np.arange(len(references)), self._counts)
        self._lengths = np.array([_length(words) for words in sentences])
        postings = self._postings(sentences).items()
        self._columns = {gram: tuple(map(np.array, zip(*found, strict=True))) for gram, found in postings}

    def against_every_photo(self, words: Words) -> np.ndarray:
        """The score of one caption for each of the photos, times 100."""
        similarity = np.zeros(len(self._lengths))
        for gram, weight, norm in self._weighted(words):
            if gram in self._columns:
                sentences, weights, shares = self._columns[gram]
                similarity[sentences] += np.minimum(weight, weights) * shares / norm
        similarity *= _length_factor(self._lengths, words)
        totals = np.bincount(self._photo_of, similarity, len(self._counts))
        return 1000 / ORDERS * totals / np.maximum(self._counts, 1)


class CiderPool(Cider):
    """For finding, in any group of the same sentences, those that say what the others say."""

    def __init__(self, sentences: Sequence[Words]) -> None:
        from scipy.sparse import csr_array

        super().__init__([[words] for words in sentences])
        columns = {gram: column for column, gram in enumerate(self._photos_with)}
        rows = [{columns[gram]: weight / norm for gram, weight, norm in self._weighted(words)} for words in sentences]
        ends = np.cumsum([0, *map(len, rows)])
        values, places = [value for row in rows for value in row.values()], [place for row in rows for place in row]
        self._vectors = csr_array((values, places, ends), shape=(len(rows), len(columns)), dtype=np.float32)

    def by_agreement(self, group: Sequence[int]) -> list[int]:
        """The numbers of `group`, by their CIDEr against all of it, unclipped and whatever their lengths."""
        vectors = self._vectors[list(group)]
        agreement = (vectors @ vectors.sum(axis=0)).round(4)  # so that equals keep their order
        return [group[place] for place in np.argsort(-agreement, kind="stable")]


def _grams(words: Words) -> list[Gram]:
    orders = range(1, ORDERS + 1)
    return [tuple(words[start : start + order]) for order in orders for start in range(len(words) - order + 1)]


def _length(words: Words) -> int:
    return max(0, len(words) - 1)  # pycocoevalcap counts bigrams


def _length_factor(lengths: np.ndarray, words: Words) -> np.ndarray:
    return np.exp(-((lengths - _length(words)) ** 2) / (2 * LENGTH_SIGMA**2))

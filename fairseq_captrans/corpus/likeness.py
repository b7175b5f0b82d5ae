"""How much each translation pair resembles the captions."""

from __future__ import annotations

import heapq
from collections import Counter
from pathlib import Path

import numpy as np

from fairseq_captrans.corpus.binarize import BinaryText
from fairseq_captrans.corpus.tokenize import read_words
from fairseq_captrans.modules.symbols import UNK

SMOOTHING = 0.5
LIKEST_PAIRS = 15_000


def likeness(pairs: dict[str, BinaryText], captions: dict[str, list[BinaryText]]) -> np.ndarray:
    """Moore and Lewis's cross-entropy difference, with unigram models, over both languages. Higher is more alike.

    Both arguments are keyed by language. One without captions adds nothing.
    """
    total = np.zeros(len(next(iter(pairs.values())).sizes))
    for language, text in pairs.items():
        if captions[language]:
            in_captions = np.sum([caption.token_counts for caption in captions[language]], axis=0)
            in_captions[UNK] = 0  # a word too rare to keep is no sign of caption style
            gain = _log_probabilities(in_captions) - _log_probabilities(text.token_counts)
            total += text.sum_by_sentence(gain) / text.sizes
    return total.astype(np.float32)


def words_in_likest_pairs(pivots: Path, targets: Path, in_captions: Counter[str]) -> Counter[str]:
    """The target words of the pairs whose pivot is most like the captions. The files hold words, not yet ids."""
    in_pairs = Counter(word for line in read_words(pivots) for word in line.split())
    counts = np.array([[of[word] for word in in_pairs] for of in (in_captions, in_pairs)])
    gains = dict(zip(in_pairs, (_log_probabilities(counts[0]) - _log_probabilities(counts[1])).tolist(), strict=True))

    def pivot_likeness(pair: tuple[str, str]) -> float:
        words = pair[0].split()
        return sum(gains[word] for word in words) / (len(words) + 1)

    pairs = zip(read_words(pivots), read_words(targets), strict=True)
    return Counter(word for _, line in heapq.nlargest(LIKEST_PAIRS, pairs, pivot_likeness) for word in line.split())


def _log_probabilities(counts: np.ndarray) -> np.ndarray:
    return np.log((counts + SMOOTHING) / (counts + SMOOTHING).sum())

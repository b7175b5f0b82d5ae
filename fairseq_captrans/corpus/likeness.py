"""How much each translation pair resembles the captions."""

from __future__ import annotations

import numpy as np

from fairseq_captrans.corpus.binarize import BinaryText
from fairseq_captrans.modules.symbols import UNK

SMOOTHING = 0.5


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


def _log_probabilities(counts: np.ndarray) -> np.ndarray:
    return np.log((counts + SMOOTHING) / (counts + SMOOTHING).sum())

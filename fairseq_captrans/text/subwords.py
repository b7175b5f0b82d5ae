"""Byte-pair encoding, through subword-nmt."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable, Collection, Mapping

from fairseq_captrans.text.words import join_words

MARK = "@@"

Segmenter = Callable[[list[str]], list[str]]


def learn_merges(word_counts: Mapping[str, int], merges: int) -> str:
    """The text of a subword-nmt codes file, or "" if no pair of characters is seen twice."""
    from subword_nmt.learn_bpe import learn_bpe

    if all(len(word) == 1 for word in word_counts):
        return ""
    codes = io.StringIO()
    with contextlib.redirect_stderr(io.StringIO()):  # it draws a bar of its own, even into a log
        learn_bpe((f"{word} {count}" for word, count in word_counts.items()), codes, merges, is_dict=True)
    return codes.getvalue() if codes.getvalue().count("\n") > 1 else ""


def segmenter(codes: str, vocabulary: Collection[str] | None = None) -> Segmenter:
    """What turns words into tokens. A piece outside `vocabulary` is split further; without codes, words stay whole."""
    if not codes:
        return list
    from subword_nmt.apply_bpe import BPE

    return BPE(io.StringIO(codes), separator=MARK, vocab=vocabulary).segment_tokens


def join_subwords(tokens: list[str]) -> list[str]:
    """Words from tokens. A word that breaks off at the end of the sentence loses its mark too."""
    return (" ".join(tokens) + " ").replace(MARK + " ", "").split()


def tokens_to_text(tokens: list[str]) -> str:
    return join_words(join_subwords(tokens))

"""Splitting text as another tool did, for a language whose dictionary was adopted from that tool's output."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any, Literal, get_args

from fairseq_captrans.text.detokenize import from_moses
from fairseq_captrans.text.subwords import join_subwords, tokens_to_text
from fairseq_captrans.text.words import base_language, moses_tokenizer

# Moses's own script keeps combining marks in their words, and its port sacremoses cuts words at them.
Splitter = Literal["moses", "sacremoses", "spaces"]

_PLAIN_QUOTES = str.maketrans(dict.fromkeys("„“”«»", '"') | dict.fromkeys("‚‘’", "'"))


@dataclass(frozen=True, kw_only=True)
class Tokenization:
    splitter: Splitter
    escapes: bool  # "&apos;s"
    splits_hyphens: bool  # "well @-@ known"
    lower_case: bool
    plain_quotes: bool  # as Moses's normaliser leaves them

    def split(self, text: str, language: str) -> list[str]:
        text = text.lower() if self.lower_case else text
        text = text.translate(_PLAIN_QUOTES) if self.plain_quotes else text
        if self.splitter == "spaces":
            return text.split()
        tokenizer = moses_tokenizer(language) if self.splitter == "moses" else _sacremoses(language)
        return tokenizer.tokenize(text, aggressive_dash_splits=self.splits_hyphens, escape=self.escapes)


def sentence_of(tokens: list[str], language: str, adopted: Tokenization | None) -> str:
    if adopted is None:
        return tokens_to_text(tokens)
    return from_moses(" ".join(join_subwords(tokens)), language)


def find_tokenization(sample: Sequence[str], language: str) -> Tokenization | None:
    """The one that best gives back these lines of words from their sentences, if it does so for most of them."""
    sentences = [from_moses(line, language) for line in sample]
    whole = " ".join(sample)
    common = {"lower_case": whole == whole.lower(), "plain_quotes": whole == whole.translate(_PLAIN_QUOTES)}
    candidates = [
        Tokenization(splitter=splitter, escapes=escapes, splits_hyphens=" @-@ " in whole, **common)
        for splitter, escapes in product(get_args(Splitter), (True, False))
    ]
    matches = {
        one: sum(one.split(text, language) == line.split() for text, line in zip(sentences, sample, strict=True))
        for one in candidates
    }
    best = max(candidates, key=matches.__getitem__)
    return best if 2 * matches[best] > len(sample) else None


@cache
def _sacremoses(language: str) -> Any:
    from sacremoses import MosesTokenizer

    return MosesTokenizer(base_language(language))

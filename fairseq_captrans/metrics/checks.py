"""What to read beside CIDEr, which a model can raise with captions that people like less."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest
from statistics import fmean
from typing import NamedTuple

from fairseq_captrans.metrics.function_words import articles_and_prepositions
from fairseq_captrans.text.words import is_unspaced, plain_sentences, plain_words

PHRASE_WORDS = 3
PHRASE_CHARACTERS = 5  # in a script without spaces


class Checks(NamedTuple):
    values: dict[str, float | None]
    """chrF, mean_length, distinct_percent, repeating_percent and unfinished_percent."""
    notes: dict[str, str]
    """The same figure for the references, as a yardstick; or why a value is None."""


def check_captions(
    captions: Sequence[str], references: Sequence[Sequence[str]], language: str, letters: str = ""
) -> Checks:
    """Of one caption a photo, in the plain form that the other metrics score. It needs no Java."""
    sentences = [plain_words(caption, language, letters) for caption in captions]
    truths = [plain_sentences(texts, language, letters) or [[]] for texts in references]
    ours, theirs = _habits([[words] for words in sentences], language), _habits(truths, language)
    notes = {name: f"the references: {value:.1f}" for name, value in theirs.items() if value is not None}
    if ours["unfinished_percent"] is None:
        notes["unfinished_percent"] = f"not computed: there is no list of articles and prepositions for {language!r}"
    return Checks({"chrF": _chrf(sentences, truths), **ours}, notes)


def _habits(photos: list[list[list[str]]], language: str) -> dict[str, float | None]:
    """Over all of each photo's sentences, since a corpus may give the longest first."""
    sentences, bad_ends = [words for own in photos for words in own], articles_and_prepositions(language)
    unfinished = fmean(bool(words) and words[-1] in bad_ends for words in sentences)
    firsts = {tuple(first) for first, *_ in photos}  # the more sentences, the more are alike by chance
    return {
        "mean_length": fmean(map(len, sentences)),
        "distinct_percent": 100 * len(firsts) / len(photos),
        "repeating_percent": 100 * fmean(map(_repeats_a_phrase, sentences)),
        "unfinished_percent": 100 * unfinished if bad_ends else None,
    }


def _repeats_a_phrase(words: list[str]) -> bool:
    size = PHRASE_CHARACTERS if 2 * sum(map(is_unspaced, words)) > len(words) else PHRASE_WORDS
    phrases = [tuple(words[start : start + size]) for start in range(len(words) - size + 1)]
    return len(set(phrases)) < len(phrases)


def _chrf(sentences: list[list[str]], truths: list[list[list[str]]]) -> float:
    from sacrebleu.metrics import CHRF

    # sacrebleu takes all the first references, then all the second ones, with None where a photo has no more.
    streams = list(zip_longest(*([" ".join(words) for words in texts] for texts in truths)))
    return float(CHRF().corpus_score([" ".join(words) for words in sentences], streams).score)

"""What a translator may learn from a corpus: its triplets, the pairs most like captions, and its lexicon."""

from __future__ import annotations

import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, islice
from typing import NamedTuple, TypeAlias

from fairseq_captrans.corpus.catalog import build_catalog
from fairseq_captrans.corpus.config import Corpus
from fairseq_captrans.corpus.held_out import HeldOut
from fairseq_captrans.corpus.lesson import Lesson
from fairseq_captrans.corpus.pair_filter import PairFilter
from fairseq_captrans.corpus.survey import Survey, take_survey
from fairseq_captrans.corpus.training_text import ROWS_IN_A_SAMPLE
from fairseq_captrans.stored.manifest import CAPTIONS_OF
from fairseq_captrans.text.words import count_words

MOST_PAIRS = 50_000  # beside the triplets

Pair: TypeAlias = tuple[str, str]
Worded: TypeAlias = tuple[Pair, Sequence[str]]  # as it was written, and in plain words


class TeachingPairs(NamedTuple):
    """The fields are arguments of `load_translator`."""

    pairs: Sequence[Pair] = ()  # the triplets, and then the other pairs, the most like captions first
    triplets: int = 0
    lexicon: Sequence[Pair] = ()


def read_teaching_pairs(corpus: Corpus) -> TeachingPairs:
    """Nothing is among them that `captrans prepare` holds out or sets aside, and nothing that a machine wrote."""
    survey = take_survey(corpus)
    catalog = build_catalog(corpus, survey)
    return teaching_pairs(Lesson(corpus, survey, catalog, HeldOut(corpus, survey, catalog)))


def teaching_pairs(lesson: Lesson) -> TeachingPairs:
    corpus, survey, catalog, held_out = lesson.corpus, lesson.survey, lesson.catalog, lesson.held_out
    languages, held_sentences = (corpus.pivot, corpus.target), held_out.sentences

    def is_fit(plain: Sequence[str]) -> bool:
        return all(0 < count_words(line) <= corpus.max_words for line in plain) and held_sentences.isdisjoint(plain)

    triplets: dict[Pair, None] = {}
    in_captions = {code: Counter[str]() for code in languages}
    for source in (source for table in ("triplets", *CAPTIONS_OF.values()) for source in survey.sources.get(table, ())):
        for row in source.rows():
            place, plain = catalog.places.get(str(row.photo)), list(map(corpus.plain, row.texts, source.languages))
            if place is not None and not held_out.holds_photo(place) and is_fit(plain):
                for code, line in zip(source.languages, plain, strict=True):
                    in_captions[code].update(line.split())
                if source.kind == "triplets" and not row.by_machine:
                    triplets[_pair(row.texts)] = None

    def translations() -> Iterator[Worded]:
        return (pair for pair in _translations(corpus, survey, held_out) if is_fit(pair[1]))

    likest = likest_pairs(translations, list(in_captions.values()))
    lexicon = [entry for entry in _lexicon(survey) if held_sentences.isdisjoint(map(corpus.plain, entry, languages))]
    return TeachingPairs(list(triplets | dict.fromkeys(likest)), len(triplets), lexicon)


def likest_pairs(read: Callable[[], Iterable[Worded]], in_captions: Sequence[Counter[str]]) -> list[Pair]:
    """By the words of each side that has captions. The pairs are read twice, since they may not fit in memory."""
    in_pairs = {side: Counter[str]() for side, counts in enumerate(in_captions) if counts}
    for _, plain in read():
        for side, counts in in_pairs.items():
            counts.update(plain[side].split())
    gains = {side: _word_gains(in_captions[side], counts) for side, counts in in_pairs.items()}

    def likeness(pair: Worded) -> float:
        words = {side: pair[1][side].split() for side in gains}
        return sum(gains[side][word] / (len(own) + 1) for side, own in words.items() for word in own)

    return [pair for pair, _ in heapq.nlargest(MOST_PAIRS, read(), likeness)]


def _word_gains(in_captions: Counter[str], in_pairs: Counter[str]) -> dict[str, float]:
    """Moore and Lewis's measure, with the captions' counts smoothed by the pairs' own.

    Adding a constant to the counts of a few hundred captions would make every rare name look like a caption's word.
    """
    scale = in_pairs.total() / in_captions.total()
    return {word: math.log(0.9 * scale * in_captions[word] / own + 0.1) for word, own in in_pairs.items()}


def _translations(corpus: Corpus, survey: Survey, held_out: HeldOut) -> Iterator[Worded]:
    numbers = count()
    for source in survey.sources.get("translations", ()):
        sample = islice(source.rows(), ROWS_IN_A_SAMPLE)
        pair_filter = PairFilter.learn(
            [list(map(corpus.plain, row.texts, source.languages)) for row in sample], [[], []]
        )
        for row, number in zip(source.rows(), numbers, strict=False):
            plain = list(map(corpus.plain, row.texts, source.languages))
            is_unfit = row.by_machine or number in held_out.translation_rows
            if not is_unfit and not (corpus.filter_pairs and pair_filter.fault(*plain)):
                yield _pair(row.texts), plain


def _lexicon(survey: Survey) -> list[Pair]:
    files = survey.sources.get("lexicon", ())
    entries = (_pair(row.texts) for source in files for row in source.rows() if not row.by_machine)
    return list(filter(all, dict.fromkeys(entries)))


def _pair(texts: Sequence[str]) -> Pair:
    pivot, target = (" ".join(text.split()) for text in texts)
    return pivot, target

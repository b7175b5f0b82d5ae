"""Asking the describer and the translator, and counting the answers that cannot be used."""

from __future__ import annotations

from collections import Counter
from itertools import compress
from typing import NamedTuple

from fairseq_captrans.corpus.lesson import Lesson
from fairseq_captrans.stored.teachers import Author
from fairseq_captrans.support.progress import say
from fairseq_captrans.teachers.cache import checked_faults, describe_all, translate_all
from fairseq_captrans.teachers.describers import load_describer
from fairseq_captrans.teachers.language_check import is_english
from fairseq_captrans.teachers.lenders import Lenders
from fairseq_captrans.teachers.protocols import Translator
from fairseq_captrans.workflows.teaching.named_teachers import NamedTeachers
from fairseq_captrans.workflows.translating import surest

MOST_PHOTOS = 3000  # to describe
MOST_VALIDATION_PHOTOS = 100
TRANSLATIONS_KEPT = 0.9


class Sentence(NamedTuple):
    pivot: str | None
    target: str | None
    authors: tuple[Author, ...] = ()  # none, if a person wrote it


Captioned = list[tuple[int, Sentence]]  # with the places of their photos


def describe(
    named: NamedTeachers, lesson: Lesson, lenders: Lenders, dropped: Counter[str]
) -> tuple[Captioned, Captioned]:
    """First the photos without a caption, by place. Second some validation photos, by their row in that set."""
    assert named.describer
    keys, files, language = lesson.corpus.teachers, lesson.catalog.files, named.describers_language
    places = [place for place in lesson.uncaptioned if place in files][: keys.most_photos or MOST_PHOTOS]
    if not places:
        say("warning: the describer is not used, since no photo in a folder of `photos` lacks a caption")
        return [], []
    reaches_the_target = named.translator or not named.describes_pivot  # or else there is nothing to score
    rivals_photos = lesson.valid[:MOST_VALIDATION_PHOTOS] if reaches_the_target else []
    valid = {row: place for row, place in enumerate(rivals_photos) if place in files}
    needs_examples = not named.describes_pivot and not is_english(language)
    examples = lenders.examples([*places, *valid.values()]) if needs_examples else None
    describer = load_describer(named.describer, language, url=keys.url, examples=examples)

    drafts = describe_all(describer, [files[place] for place in places])
    dropped += checked_faults(drafts, "describer", named.describer)
    texts = {place: draft.text for place, draft in zip(places, drafts, strict=True) if not draft.fault}
    if lenders.tower_reads(language):
        fit = lenders.fit(list(texts), list(texts.values()))
        dropped["it does not fit the photo"] += fit.count(False)
        texts = dict(compress(texts.items(), fit))
    on_valid = describe_all(describer, [files[place] for place in valid.values()])

    def sentence(text: str) -> Sentence:
        authors = (Author("describer", *describer.credit),)
        return Sentence(text, None, authors) if named.describes_pivot else Sentence(None, text, authors)

    described = [(place, sentence(text)) for place, text in texts.items()]
    return described, [(row, sentence(draft.text)) for row, draft in zip(valid, on_valid, strict=True)]


def translate_surest(translator: Translator, captioned: Captioned, dropped: Counter[str]) -> Captioned:
    """To learn from: without the translations of lowest score."""
    if not captioned:
        return []
    drafts = translate_all(translator, [str(sentence.pivot) for _, sentence in captioned])
    faults, kept = checked_faults(drafts, "translator", translator.credit.name), surest(drafts, TRANSLATIONS_KEPT)
    dropped += faults
    dropped["it is among the least sure"] += len(drafts) - len(kept) - faults.total()
    author = Author("translator", *translator.credit)
    return [
        (place, Sentence(sentence.pivot, drafts[number].text, (*sentence.authors, author)))
        for number in kept
        for place, sentence in [captioned[number]]
    ]


def in_the_target(translator: Translator | None, on_valid: Captioned) -> dict[int, str]:
    """To be scored: every caption that the teachers can give, however unsure."""
    texts = {row: sentence.target for row, sentence in on_valid}
    if translator and (pivots := {row: sentence.pivot for row, sentence in on_valid if sentence.pivot}):
        drafts = translate_all(translator, list(pivots.values()))
        texts |= {row: draft.text for row, draft in zip(pivots, drafts, strict=True)}
    return {row: text for row, text in texts.items() if text}

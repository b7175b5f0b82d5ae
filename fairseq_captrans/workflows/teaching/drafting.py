"""Which photo gets its drafts from where. `docs/teachers.md` has the same as a table."""

from __future__ import annotations

from functools import cached_property

from fairseq_captrans.corpus.drafts import DraftRow, Drafts
from fairseq_captrans.corpus.lesson import Lesson
from fairseq_captrans.corpus.tokenize import plain_line
from fairseq_captrans.metrics.cider import Words
from fairseq_captrans.support.progress import say
from fairseq_captrans.teachers.lenders import MOST_SENTENCES, NEIGHBOURS, Lenders
from fairseq_captrans.teachers.protocols import Translator
from fairseq_captrans.teachers.translators import is_chat_model, load_translator
from fairseq_captrans.workflows.teaching.asking import Captioned, Sentence, describe, in_the_target, translate_surest
from fairseq_captrans.workflows.teaching.leaks import warn_if_it_saw_held_out_photos
from fairseq_captrans.workflows.teaching.named_teachers import NamedTeachers
from fairseq_captrans.workflows.teaching_pairs import TeachingPairs, teaching_pairs

SENTENCES_A_PHOTO = 5
NEIGHBOURS_A_PHOTO = 3


def teach(lesson: Lesson) -> Drafts:
    return _Drafting(lesson).drafts()


class _Drafting:
    def __init__(self, lesson: Lesson) -> None:
        self._lesson, self._corpus, self._named = lesson, lesson.corpus, NamedTeachers(lesson.corpus, lesson.survey)
        self._lenders, self._drafts = Lenders(lesson), Drafts()

    def drafts(self) -> Drafts:
        lesson, named, dropped = self._lesson, self._named, self._drafts.dropped
        for teacher in dict.fromkeys(filter(None, (named.describer, named.translator))):
            warn_if_it_saw_held_out_photos(teacher, lesson)
        translator = self._load_translator()  # now, so that too few pairs to tune on show before hours of describing
        described, on_valid = (
            describe(named, lesson, self._lenders, dropped["describer"]) if named.describer else ([], [])
        )
        if translator:
            given = [(place, Sentence(text, None)) for place, text in lesson.pivot_captions]
            if not given and not (described and named.describes_pivot):
                say("warning: the translator has nothing to translate. It needs captions or a describer in the pivot.")
            self._add(translate_surest(translator, given, dropped["translator"]))
            if named.describes_pivot:
                described = translate_surest(translator, described, dropped["translator"])
        self._drafts.on_valid = in_the_target(translator, on_valid)
        self._add(described)
        self._add(self._match([sentence for _, sentence in described]))
        self._add(self._borrow())
        return self._drafts

    @cached_property
    def _stays_in_pivot(self) -> bool:
        """Whether `auto` is to train a translator for the drafts. One draft in the target would keep it from that."""
        named = self._named
        if named.translator or not named.can_train_a_translator:
            return False
        if named.describer:
            return named.describes_pivot
        return bool(self._lesson.pivot_captions) and not self._tower_reads_texts

    @property
    def _tower_reads_texts(self) -> bool:
        return self._lesson.has("texts") and self._lenders.tower_reads(self._corpus.target)

    @cached_property
    def _pairs(self) -> TeachingPairs:
        return teaching_pairs(self._lesson)

    def _add(self, captioned: Captioned) -> None:
        language = self._corpus.pivot if self._stays_in_pivot else self._corpus.target
        for place, sentence in captioned:
            if text := sentence.pivot if self._stays_in_pivot else sentence.target:
                self._drafts.rows.append(DraftRow(place, language, text, sentence.authors))

    def _load_translator(self) -> Translator | None:
        corpus, name, tune = self._corpus, self._named.translator, bool(self._corpus.teachers.tune)
        if not name:
            return None
        shown = self._pairs if tune or is_chat_model(name) else TeachingPairs()
        languages = (corpus.pivot, corpus.target)
        return load_translator(name, languages, url=corpus.teachers.url, tune=tune, **shown._asdict())

    def _match(self, described: list[Sentence]) -> Captioned:
        """Photos take the sentences that the text tower finds to fit them, other photos' descriptions among them."""
        lesson, reads = self._lesson, self._lenders.tower_reads
        matches_texts = self._tower_reads_texts and not self._stays_in_pivot
        places = list(lesson.uncaptioned)
        if matches_texts and not self._named.translator:
            places = list(dict.fromkeys([*places, *(place for place, _ in lesson.pivot_captions)]))
        if not places:
            return []
        offered = list(described)
        if lesson.has("translations") and (reads(self._corpus.pivot) or reads(self._corpus.target)):
            offered += [Sentence(*pair) for pair in self._pairs.pairs[:MOST_SENTENCES]]
        if matches_texts:
            offered += [Sentence(None, text) for text in lesson.texts(MOST_SENTENCES)]
        elif self._tower_reads_texts:
            say("warning: [[texts]] are matched with no photo, since the drafts stay in the pivot. Name a translator")
        elif lesson.has("texts"):
            say(f"warning: [[texts]] are matched with no photo: no text tower is known to read {self._corpus.target!r}")

        by_key = {key: sentence for sentence in offered if (key := self._as_the_tower_reads(sentence))}
        if not by_key:
            return []
        words: dict[str, Words] = {key: self._words(sentence) for key, sentence in by_key.items()}
        sentences, found = list(by_key.values()), self._lenders.fitting(places, words, SENTENCES_A_PHOTO)
        own = {(row.place, row.text) for row in self._drafts.rows}
        return [
            (place, sentence._replace(authors=(*sentence.authors, self._lenders.tower)))
            for place, numbers in zip(places, found, strict=True)
            for sentence in (sentences[number] for number in numbers)
            if own.isdisjoint({(place, sentence.pivot), (place, sentence.target)})
        ]

    def _as_the_tower_reads(self, sentence: Sentence) -> str | None:
        if sentence.pivot and self._lenders.tower_reads(self._corpus.pivot):
            return sentence.pivot
        return sentence.target if self._lenders.tower_reads(self._corpus.target) else None

    def _words(self, sentence: Sentence) -> list[str]:
        if sentence.target:
            return plain_line(sentence.target, self._corpus.target).split()
        return plain_line(str(sentence.pivot), self._corpus.pivot).split()

    def _borrow(self) -> Captioned:
        """The last resort, for the photos that still have nothing."""
        drafted = {row.place for row in self._drafts.rows}
        places = [place for place in self._lesson.uncaptioned if place not in drafted]
        if not places or not self._lesson.peoples_captions or self._stays_in_pivot:
            return []
        nearest = self._lenders.nearest_captions(places, NEIGHBOURS_A_PHOTO)
        return [
            (place, Sentence(None, text, (NEIGHBOURS,)))
            for place, texts in zip(places, nearest, strict=True)
            for text in texts
        ]

"""Taking the training tables through the first pass, and learning what their words say about each corpus."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import count, islice
from pathlib import Path

from fairseq_captrans.corpus.drafts import Drafts
from fairseq_captrans.corpus.lesson import Lesson
from fairseq_captrans.corpus.likeness import words_in_likest_pairs
from fairseq_captrans.corpus.pair_filter import PairFilter
from fairseq_captrans.corpus.rows import AlignedFiles
from fairseq_captrans.corpus.tokenize import NO_PHOTO, PlacedRow, Rules, Tokenized, plain_line, read_words
from fairseq_captrans.stored.manifest import CAPTION_TABLES, TRAINING_TABLES, TRANSLATED_CAPTIONS
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.progress import Progress

ROWS_IN_A_SAMPLE = 1000
FEWEST_WORDS_THAT_SHOW_A_SWAP = 20


class TrainingText:
    def __init__(self, lesson: Lesson, drafts: Drafts, folder: Path) -> None:
        corpus, survey, held_out = lesson.corpus, lesson.survey, lesson.held_out
        self._corpus, self._survey, self._catalog, self._held_out = corpus, survey, lesson.catalog, held_out
        self._drafts = drafts.by_table(corpus)
        self.tables: dict[str, Tokenized] = {}
        self.coverage: dict[str, dict[str, float]] = {}
        """For each corpus without photos: the share of the captions' distinct words that it has, by language."""
        self._in_captions: dict[str, Counter[str]] = {corpus.pivot: Counter(), corpus.target: Counter()}
        self._in_texts: Counter[str] = Counter()
        self._elsewhere: dict[str, Counter[str]] = {corpus.pivot: Counter(), corpus.target: Counter()}

        for name in TRAINING_TABLES:  # those of captions come first
            if survey.rows[name] or name in self._drafts:
                self._read_table(name, folder)
        if not self.tables.keys() & set(CAPTION_TABLES):
            remedy = "Add [[captions]], a describer in [teachers], or [[translations]] that read like captions."
            raise UserError("there are no captions to train on, and none was found for any photo", remedy, corpus.path)
        if not any(self._in_captions.values()):
            reasons = sum((self.tables[name].dropped for name in CAPTION_TABLES if name in self.tables), Counter())
            causes = ", ".join(f"{rows:,} for {reason!r}" for reason, rows in reasons.items())
            raise UserError(f"every caption was dropped: {causes}", "Add other training data.", corpus.path)

    def vocabulary_counts(self, language: str) -> Counter[str]:
        """For a language without captions, [[texts]] stand in for them; and failing those, all its text."""
        is_target = language == self._corpus.target
        if is_target and self._in_texts and not self._in_captions[language] and self._corpus.vocabulary == "captions":
            counts = self._in_texts
        else:
            counts = self._in_captions[language] + self._elsewhere[language]
        return counts + self._extra_words(counts) if is_target else counts

    def _extra_words(self, known: Counter[str]) -> Counter[str]:
        corpus = self._corpus
        if not corpus.extra_words or "translations" not in self.tables:
            return Counter()
        pivots, targets = self.tables["translations"].files.values()
        found = words_in_likest_pairs(pivots, targets, self._in_captions[corpus.pivot])
        new = Counter({word: count for word, count in found.items() if known[word] < corpus.min_count[corpus.target]})
        return Counter(dict(new.most_common(corpus.extra_words)))

    def _read_table(self, name: str, folder: Path) -> None:
        corpus, sources = self._corpus, self._survey.sources[name]
        drafts, drafted_in = self._drafts.get(name, []), corpus.target if name == TRANSLATED_CAPTIONS else corpus.pivot
        table = self.tables[name] = Tokenized.at(folder / name, sources[0].languages if sources else [drafted_in])
        rules, numbers = Rules(mode=corpus.text, letters=corpus.letters, max_words=corpus.max_words), count()
        with Progress(f"reading {name.replace('_', ' ')}", self._survey.rows[name], "rows") as progress:
            for source in sources:
                if name == "translations":
                    rules = replace(rules, min_words=corpus.min_pair_words, pair_filter=self._pair_filter(source))
                rows = self._rows_to_train_on(source, table, numbers, progress)
                self._note_words(name, source, table.add(rows, rules, self._held_out.sentences))
        if drafts:
            self._in_captions[drafted_in].update(table.add(drafts, rules, self._held_out.sentences)[drafted_in])
        table.forget_rows()

    def _rows_to_train_on(
        self, source: AlignedFiles, table: Tokenized, numbers: Iterator[int], progress: Progress
    ) -> Iterator[PlacedRow]:
        holds_photo = cache(self._held_out.holds_photo)
        set_aside = self._held_out.translation_rows if source.kind == "translations" else ()
        for row, number in zip(source.rows(), numbers, strict=False):
            progress.advance()
            place = NO_PHOTO if row.photo is None else self._catalog.places.get(row.photo)
            if place is None:
                table.dropped[
                    "the photo is " + ("unreadable" if row.photo in self._catalog.unreadable else "missing")
                ] += 1
            elif number in set_aside:
                table.dropped["set aside for validation"] += 1
            elif place != NO_PHOTO and holds_photo(place):
                table.dropped["the photo is held out"] += 1
            else:
                is_machine_text = row.by_machine or source.kind == TRANSLATED_CAPTIONS
                yield place, row.texts, row.teachers or ((None,) if is_machine_text else ())

    def _pair_filter(self, source: AlignedFiles) -> PairFilter | None:
        def captions(language: str) -> list[str]:
            files = [self.tables[name].files.get(language) for name in CAPTION_TABLES if name in self.tables]
            return [line for file in files if file for line in islice(read_words(file), ROWS_IN_A_SAMPLE)]

        if not self._corpus.filter_pairs:
            return None
        pairs = [list(map(plain_line, row.texts, source.languages)) for row in islice(source.rows(), ROWS_IN_A_SAMPLE)]
        pair_filter = PairFilter.learn(pairs, [captions(language) for language in source.languages])
        if pair_filter.look_swapped(pairs):
            raise _swapped(source)
        return pair_filter

    def _note_words(self, name: str, source: AlignedFiles, counts: dict[str, Counter[str]]) -> None:
        if name in CAPTION_TABLES:
            for language, own in counts.items():
                self._in_captions[language].update(own)
            return

        def shared(language: str, captions_of: str) -> int:
            return len(counts[language].keys() & self._in_captions[captions_of].keys())

        if name == "translations":
            pivot, target = source.languages
            straight, crossed = (
                shared(pivot, pivot) + shared(target, target),
                shared(pivot, target) + shared(target, pivot),
            )
            if crossed >= max(2 * straight, FEWEST_WORDS_THAT_SHOW_A_SWAP):
                raise _swapped(source)
        label = str(source) if str(source) not in self.coverage else f"{source} ({len(self.coverage) + 1})"
        self.coverage[label] = {
            code: shared(code, code) / len(self._in_captions[code]) for code in counts if self._in_captions[code]
        }
        if name == "texts":
            self._in_texts.update(counts[self._corpus.target])
        for language, own in counts.items():
            if self._corpus.vocabulary == "all" or not self._in_captions[language]:
                self._elsewhere[language].update(own)


def _swapped(source: AlignedFiles) -> UserError:
    pivot, target = source.languages
    return source.files[0].error(
        f"the text given as {pivot!r} looks like {target!r}, and the other way round",
        f"Swap the two files; or, for a table, set columns = {{ {pivot} = 2, {target} = 1 }}.",
    )

"""The first pass over a table: choose its rows, split them into words, and count those."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from fairseq_captrans.corpus.pair_filter import PairFilter
from fairseq_captrans.formats.authorship import Author
from fairseq_captrans.support.parallel import chunks, map_on_every_core
from fairseq_captrans.text.words import TextMode, count_words, is_chinese, plain_words, split_words, without_leftovers

ROWS_PER_CHUNK = 4000
NO_PHOTO = -1

Teachers = tuple[Author | None, ...]  # None for one whom a user's file does not name
PlacedRow = tuple[int, tuple[str, ...], Teachers]  # the place of the photo, and a text for each language


@dataclass(frozen=True, kw_only=True)
class Rules:
    mode: TextMode
    letters: Mapping[str, str]  # by language
    min_words: int = 0
    max_words: int | None = None
    pair_filter: PairFilter | None = None  # with one, repeated rows are dropped too


class _Kept(NamedTuple):
    photo: int
    lines: tuple[str, ...]  # the words of each language
    plain: tuple[str, ...]
    teachers: Teachers


@dataclass
class Tokenized:
    """A table as scratch files of words, one for each language."""

    files: dict[str, Path]
    photos: array[int] = field(default_factory=lambda: array("q"))
    dropped: Counter[str] = field(default_factory=Counter)  # by reason
    held_out_sentences: int = 0
    teachers: Counter[Author | None] = field(default_factory=Counter)  # with the rows kept of each
    _seen: set[int] = field(default_factory=set)

    @classmethod
    def at(cls, prefix: Path, languages: Iterable[str]) -> Tokenized:
        files = {language: Path(f"{prefix}.{language}.words") for language in languages}
        for file in files.values():
            file.touch()
        return cls(files)

    def add(self, rows: Iterable[PlacedRow], rules: Rules, held_out: Set[str] = frozenset()) -> dict[str, Counter[str]]:
        """Return the counts of the words added. Rows that hold one of the plain sentences `held_out` stay, counted."""
        counts: dict[str, Counter[str]] = {language: Counter() for language in self.files}
        work = partial(_tokenize_chunk, tuple(self.files), rules)
        for kept, dropped, chunk_counts in map_on_every_core(work, chunks(rows, ROWS_PER_CHUNK)):
            self.dropped += dropped
            for own, more in zip(counts.values(), chunk_counts, strict=True):
                own.update(more)
            if rules.pair_filter:
                kept = list(self._without_repeats(kept, counts))
            self.photos.extend(row.photo for row in kept)
            self.teachers.update(teacher for row in kept for teacher in row.teachers)
            self.held_out_sentences += sum(not held_out.isdisjoint(row.plain) for row in kept)
            for side, path in enumerate(self.files.values()):
                with path.open("a", encoding="utf-8", newline="\n") as file:
                    file.writelines(f"{row.lines[side]}\n" for row in kept)
        return {language: +own for language, own in counts.items()}

    def forget_rows(self) -> None:
        """No more will be added, and what recognises repeats is most of this object's memory."""
        self._seen = set()

    def _without_repeats(self, rows: list[_Kept], counts: dict[str, Counter[str]]) -> Iterator[_Kept]:
        for row in rows:
            if (key := hash(row.plain)) not in self._seen:
                self._seen.add(key)
                yield row
                continue
            self.dropped["duplicated"] += 1
            for own, line in zip(counts.values(), row.lines, strict=True):
                own.subtract(line.split())


def plain_line(text: str, language: str, letters: str = "") -> str:
    return " ".join(plain_words(without_leftovers(text), language, letters))


def read_words(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8", newline="\n") as file:
        yield from file


def _tokenize_chunk(
    languages: tuple[str, ...], rules: Rules, rows: list[PlacedRow]
) -> tuple[list[_Kept], Counter[str], list[Counter[str]]]:
    kept, dropped = [], Counter[str]()
    letters = [rules.letters.get(language, "") for language in languages]
    for photo, texts, teachers in rows:
        lines = plain = tuple(map(plain_line, texts, languages, letters))
        if reason := _reason_to_drop(plain, rules):
            dropped[reason] += 1
            continue
        if rules.mode == "natural" or any(map(is_chinese, languages)):
            lines = tuple(map(" ".join, map(split_words, texts, languages, repeat(rules.mode), letters)))
        kept.append(_Kept(photo, lines, plain, teachers))
    return kept, dropped, [Counter(" ".join(row.lines[side] for row in kept).split()) for side in range(len(languages))]


def _reason_to_drop(plain: tuple[str, ...], rules: Rules) -> str | None:
    if not all(plain):
        return "no words"
    lengths = [count_words(line) for line in plain]
    if min(lengths) < rules.min_words:
        return f"fewer than {rules.min_words} words"
    if rules.max_words is not None and max(lengths) > rules.max_words:
        return f"more than {rules.max_words} words"
    return rules.pair_filter.fault(*plain) if rules.pair_filter else None

"""The first pass over a training table: choose its rows, split them into words, and count those."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from fairseq_captrans.parallel import chunks, map_on_every_core
from fairseq_captrans.text.words import TextMode, plain_words, split_words, without_leftovers

ROWS_PER_CHUNK = 4000
NO_PHOTO = -1

PlacedRow = tuple[int, tuple[str, ...]]  # the place of the photo, and a text for each language


@dataclass(frozen=True, kw_only=True)
class Rules:
    languages: tuple[str, ...]
    mode: TextMode
    min_words: int = 0
    max_words: int | None = None
    count_words: bool = False


@dataclass
class Tokenized:
    """A table as scratch files of words, one for each language."""

    files: dict[str, Path]
    photos: array[int] = field(default_factory=lambda: array("q"))
    counts: dict[str, Counter[str]] = field(default_factory=dict)
    dropped: Counter[str] = field(default_factory=Counter)  # by reason
    held_out_sentences: int = 0


@dataclass
class _Chunk:
    photos: list[int]
    lines: list[list[str]]  # by language
    plain_lines: list[list[str]]
    counts: list[Counter[str]]
    dropped: Counter[str]


def tokenize_table(
    rows: Iterable[PlacedRow], rules: Rules, prefix: Path, held_out_sentences: set[tuple[str, str]]
) -> Tokenized:
    """`held_out_sentences` are pairs of language and plain text; rows that hold one are kept, and counted."""
    table = Tokenized({language: Path(f"{prefix}.{language}.words") for language in rules.languages})
    table.counts = {language: Counter() for language in rules.languages}
    with ExitStack() as stack:
        files = [stack.enter_context(path.open("w", encoding="utf-8", newline="\n")) for path in table.files.values()]
        for chunk in map_on_every_core(partial(_tokenize_chunk, rules), chunks(rows, ROWS_PER_CHUNK)):
            table.photos.extend(chunk.photos)
            table.dropped += chunk.dropped
            for language, file, lines, counts in zip(rules.languages, files, chunk.lines, chunk.counts, strict=True):
                file.writelines(f"{line}\n" for line in lines)
                table.counts[language].update(counts)
            for plain in zip(*chunk.plain_lines, strict=True):
                table.held_out_sentences += not held_out_sentences.isdisjoint(zip(rules.languages, plain, strict=True))
    return table


def read_words(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8", newline="\n") as file:
        yield from file


def _tokenize_chunk(rules: Rules, rows: list[PlacedRow]) -> _Chunk:
    sides = rules.languages
    chunk = _Chunk([], [[] for _ in sides], [[] for _ in sides], [Counter() for _ in sides], Counter())
    for photo, texts in rows:
        plain = [plain_words(without_leftovers(text), language) for text, language in zip(texts, sides, strict=True)]
        if reason := _reason_to_drop(list(map(len, plain)), rules):
            chunk.dropped[reason] += 1
            continue
        chunk.photos.append(photo)
        for side, language in enumerate(sides):
            words = plain[side] if rules.mode == "paper" else split_words(texts[side], language, rules.mode)
            chunk.lines[side].append(" ".join(words))
            chunk.plain_lines[side].append(" ".join(plain[side]))
            if rules.count_words:
                chunk.counts[side].update(words)
    return chunk


def _reason_to_drop(lengths: list[int], rules: Rules) -> str | None:
    if min(lengths) == 0:
        return "no words"
    if min(lengths) < rules.min_words:
        return f"fewer than {rules.min_words} words"
    if rules.max_words is not None and max(lengths) > rules.max_words:
        return f"more than {rules.max_words} words"
    return None

"""One target's tables, from words to the files of `DATA`."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from fairseq_captrans.corpus.binarize import BinaryText, binarize, write_indexes
from fairseq_captrans.corpus.config import Corpus
from fairseq_captrans.corpus.drafts import Drafts
from fairseq_captrans.corpus.held_out import HeldOutSet
from fairseq_captrans.corpus.lesson import Lesson
from fairseq_captrans.corpus.likeness import likeness
from fairseq_captrans.corpus.tokenize import Rules, Tokenized
from fairseq_captrans.corpus.training_text import TrainingText
from fairseq_captrans.stored.manifest import CAPTION_TABLES, CAPTIONS_OF, VALID_TRANSLATIONS, DataTable
from fairseq_captrans.support.files import write_json
from fairseq_captrans.support.progress import Progress
from fairseq_captrans.text.adopted import Tokenization

_PIVOT_CAPTIONS = CAPTIONS_OF["pivot"]


class TargetTables:
    def __init__(self, lesson: Lesson, drafts: Drafts, scratch: Path, first: TargetTables | None = None) -> None:
        """The first pass. A further target takes the pivot captions of the `first`, which must be written before it."""
        self.lesson, self._corpus, self._first = lesson, lesson.corpus, first
        scratch.mkdir()
        self.text = TrainingText(lesson, drafts, scratch)
        held_out = {name: _tokenize(self._corpus, held, scratch / name) for name, held in lesson.held_out.sets.items()}
        self.words = self.text.tables | held_out
        if first:
            self.words.pop(_PIVOT_CAPTIONS, None)
        self.tables = self._named()
        self.binary: dict[str, dict[str, BinaryText]] = {name: {} for name in self.tables}

    def write(self, folder: Path, sizes: dict[str, int], adopted: dict[str, Tokenization]) -> None:
        """The second pass. `folder` has the dictionaries, of these `sizes`."""
        sentences = sum(table.rows * len(table.languages) for table in self.tables.values())
        with Progress("writing", sentences, "sentences") as progress:
            for name, table in self.tables.items():
                for code, file in self.words[name].files.items():
                    prefix = folder / table.text_prefix(code)
                    self.binary[name][code] = binarize(file, prefix, code, sizes[code], adopted.get(code))
                    progress.advance(table.rows)
                    file.unlink()
                self._write_photos_and_references(table, folder)
        write_indexes(text for texts in self.binary.values() for text in texts.values())

        if self._first and _PIVOT_CAPTIONS in self._first.tables:
            self.tables[_PIVOT_CAPTIONS] = self._first.tables[_PIVOT_CAPTIONS]
            self.binary[_PIVOT_CAPTIONS] = self._first.binary[_PIVOT_CAPTIONS]
        if "translations" in self.tables:
            pivot, target = self._corpus.pivot, self._corpus.target
            texts = [self.binary["texts"][target]] if "texts" in self.binary else []
            style = {pivot: self._captions(pivot), target: self._captions(target) or texts}
            np.save(folder / self.tables["translations"].likeness_file, likeness(self.binary["translations"], style))

    @property
    def length_ratio(self) -> float:
        """A script that is split into characters, or a small BPE, takes several tokens for a word of the other."""
        pairs = [self.binary[name] for name in ("triplets", "translations") if name in self.binary]
        languages = self._corpus.pivot, self._corpus.target
        pivot, target = (sum(int((pair[code].sizes - 1).sum()) for pair in pairs) for code in languages)
        return round(target / pivot, 2) if pivot else 1.0

    @property
    def longest_caption(self) -> int:
        """In tokens. A pivot caption also counts as long as its translation would be."""
        pivot, target = (
            max((int(part.sizes.max()) - 1 for part in self._captions(code)), default=0)
            for code in (self._corpus.pivot, self._corpus.target)
        )
        return max(pivot, target, math.ceil(self.length_ratio * pivot))

    def _captions(self, language: str) -> list[BinaryText]:
        return [self.binary[name][language] for name in CAPTION_TABLES if language in self.binary.get(name, ())]

    def _named(self) -> dict[str, DataTable]:
        """All parallel text goes under the names that fairseq's stock `translation` task looks for."""
        corpus, owner = self._corpus, self._corpus.target if self._first else ""
        stock = {"triplets": "train", "translations": "train"} | {name: name for name in ("test", *corpus.test_sets)}
        stock[VALID_TRANSLATIONS if VALID_TRANSLATIONS in self.words else "valid"] = "valid"
        tables, rows_so_far = {}, Counter[str]()
        for name, words in self.words.items():
            if rows := len(words.photos):
                table = DataTable(name, "", 0, rows, list(words.files), owner)
                prefix = f"{stock[name]}.{corpus.pivot}-{corpus.target}" if name in stock else table.stem
                tables[name] = replace(table, prefix=prefix, first_row=rows_so_far[prefix])
                rows_so_far[prefix] += rows
        return tables

    def _write_photos_and_references(self, table: DataTable, folder: Path) -> None:
        held = self.lesson.held_out.sets.get(table.name)
        has_photos = held.has_photos if held else table.name in CAPTION_TABLES
        if has_photos:
            np.save(folder / table.photos_file, np.asarray(self.words[table.name].photos))
        if held:
            names = [self.lesson.catalog.names[place] for place in held.rows] if has_photos else None
            references = {code: [row[code] for row in held.rows.values()] for code in held.languages}
            write_json(folder / table.references_file, {"photos": names, "references": references})


def _tokenize(corpus: Corpus, held: HeldOutSet, prefix: Path) -> Tokenized:
    """The table of a held-out set has each row's first reference. No limit on length applies."""
    table = Tokenized.at(prefix, held.languages)
    rows = [(key, tuple(texts[code][0] for code in held.languages), ()) for key, texts in held.rows.items()]
    table.add(rows, Rules(mode=corpus.text, letters=corpus.letters))
    return table

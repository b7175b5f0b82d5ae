"""What teachers hand back to `prepare`: machine captions, and whose they are."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fairseq_captrans.corpus.catalog import Catalog
from fairseq_captrans.corpus.config import Corpus
from fairseq_captrans.corpus.tokenize import PlacedRow
from fairseq_captrans.formats.authorship import WRITTEN_BY, Author, machine_mark
from fairseq_captrans.stored.manifest import CAPTIONS_OF, DRAFTS, TEACHERS_ON_VALID, TRANSLATED_CAPTIONS
from fairseq_captrans.support.files import write_json


class DraftRow(NamedTuple):
    place: int
    language: str
    text: str
    authors: tuple[Author, ...]  # all who had a hand in it


@dataclass
class Drafts:
    rows: list[DraftRow] = field(default_factory=list)
    dropped: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # by role, then by reason
    on_valid: dict[int, str] = field(default_factory=dict)
    """The teachers' own captions of validation photos, by the row of that set. They are a rival, and teach nothing."""

    def by_table(self, corpus: Corpus) -> dict[str, list[PlacedRow]]:
        tables: dict[str, list[PlacedRow]] = defaultdict(list)
        for row in self.rows:
            table = TRANSLATED_CAPTIONS if row.language == corpus.target else CAPTIONS_OF["pivot"]
            tables[table].append((row.place, (row.text,), ()))
        return dict(tables)

    def write(self, folder: Path, catalog: Catalog) -> None:
        if self.rows:
            with (folder / DRAFTS).open("w", encoding="utf-8", errors="surrogateescape") as file:
                for place, language, text, authors in self.rows:
                    line = {"image": catalog.names[place], "language": language, "caption": text}
                    more = {"teachers": [author.role for author in authors], WRITTEN_BY: machine_mark(text)}
                    print(json.dumps(line | more, ensure_ascii=False), file=file)
        if self.on_valid:
            write_json(folder / TEACHERS_ON_VALID, self.on_valid)

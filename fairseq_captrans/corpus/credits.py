"""Who wrote the machine text of a corpus: the teachers of its drafts, and those that its files name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from fairseq_captrans.corpus.drafts import Drafts
from fairseq_captrans.corpus.tokenize import Tokenized
from fairseq_captrans.formats.authorship import Author


def credits_of(drafts: Drafts, tables: Iterable[Tokenized]) -> dict[str, Any]:
    """The content of `teachers.json`."""
    of_files = sum((table.teachers for table in tables), Counter[Author | None]())
    unnamed = of_files.pop(None, 0)
    counts = Counter[Author | None](author for row in drafts.rows for author in row.authors) + of_files
    teachers = [asdict(author) | {"rows": rows} for author, rows in counts.items() if author]
    # Where no file names a teacher, one more key would change the fingerprint by which begun runs know their data.
    return {"teachers": teachers} | ({"unnamed": unnamed} if of_files else {})

"""A first, quick reading of every file, so that a fault shows before any slow work starts."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from fairseq_captrans.corpus.config import HELD_OUT_KINDS, Corpus
from fairseq_captrans.corpus.manifest import CAPTIONS_OF
from fairseq_captrans.corpus.rows import Source, sources
from fairseq_captrans.errors import UserError


@dataclass
class Survey:
    sources: dict[str, list[Source]] = field(default_factory=lambda: defaultdict(list))  # these three by table
    rows: Counter[str] = field(default_factory=Counter)
    captioned: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # photos without an empty text
    held_out_photos: set[str] = field(default_factory=set)
    first_mentions: dict[str, tuple[Source, int | None]] = field(default_factory=dict)  # by photo name

    def is_held_out(self, photo: str) -> bool:
        return photo in self.held_out_photos

    def error_at(self, photo: str, problem: str, remedy: str) -> UserError:
        source, line = self.first_mentions[photo]
        return source.error_at(photo, line, problem, remedy)


def take_survey(corpus: Corpus) -> Survey:
    survey = Survey()
    for section in corpus.sections:
        for source in sources(section):
            table = section.name
            if table == "captions":
                table = CAPTIONS_OF["pivot" if source.languages == (corpus.pivot,) else "target"]
            survey.sources[table].append(source)
            count = 0
            for row in source.rows():
                count += 1
                if row.photo is not None:
                    if section.kind in HELD_OUT_KINDS:
                        survey.held_out_photos.add(row.photo)
                    elif all(map(str.strip, row.texts)):
                        survey.captioned[table].add(row.photo)
                    survey.first_mentions.setdefault(row.photo, (source, row.line))
            if count == 0:
                raise source.files[0].error(
                    f"there is no {source.languages[0]!r} text here", f"Fill it, or take it out of {corpus.path}."
                )
            survey.rows[table] += count
    return survey

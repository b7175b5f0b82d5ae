"""A first, quick reading of every file, so that a fault shows before any slow work starts."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from fairseq_captrans.corpus.config import Corpus
from fairseq_captrans.corpus.manifest import CAPTIONS_OF
from fairseq_captrans.corpus.names import PhotoIndex
from fairseq_captrans.corpus.rows import Row, Source, sources
from fairseq_captrans.errors import UserError


@dataclass
class Survey:
    sources: dict[str, list[Source]] = field(default_factory=lambda: defaultdict(list))  # these three by table
    rows: Counter[str] = field(default_factory=Counter)
    photos: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    first_mentions: dict[str, tuple[Source, int | None]] = field(default_factory=dict)  # by photo name

    def match_photos(self, index: PhotoIndex, *, drop_missing: bool) -> dict[str, int]:
        """The place in `index` of each name. A held-out photo is never dropped: that would change the scores."""
        places, missing = {}, []
        for name in self.first_mentions:
            try:
                place = index.find(name)
            except UserError as error:
                raise self.error_at(name, error.problem, error.remedy) from None
            if place is not None:
                places[name] = place
            elif not drop_missing or name in self.photos["valid"] or name in self.photos["test"]:
                missing.append(name)
        if missing:
            others = f", nor {len(missing) - 1:,} more" if len(missing) > 1 else ""
            raise self.error_at(
                missing[0],
                f"there is no photo {missing[0]!r}{others}",
                "Correct the name, or add its folder to `photos` or its store to `features`. "
                'To leave out training rows without a photo, set missing_photos = "drop".',
            )
        return places

    def error_at(self, photo: str, problem: str, remedy: str) -> UserError:
        source, line = self.first_mentions[photo]
        return source.error_at(Row(photo, (), line), problem, remedy)


def take_survey(corpus: Corpus) -> Survey:
    survey = Survey()
    for section in corpus.sections:
        for source in sources(section):
            table = section.kind
            if table == "captions":
                table = CAPTIONS_OF["pivot" if source.languages == (corpus.pivot,) else "target"]
            survey.sources[table].append(source)
            count = 0
            for row in source.rows():
                count += 1
                if row.photo is not None:
                    survey.photos[table].add(row.photo)
                    survey.first_mentions.setdefault(row.photo, (source, row.line))
            if count == 0:
                raise UserError("this file is empty", f"Fill it, or take it out of {corpus.path}.", source.files[0])
            survey.rows[table] += count
    return survey

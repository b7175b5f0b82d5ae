"""What teachers may see of a corpus. No held-out photo's caption is in it, and no such photo is to get a draft."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from fairseq_captrans.corpus.catalog import Catalog
from fairseq_captrans.corpus.config import Corpus
from fairseq_captrans.corpus.held_out import HeldOut
from fairseq_captrans.corpus.rows import CorpusRow
from fairseq_captrans.corpus.survey import UNCAPTIONED, Survey
from fairseq_captrans.stored.manifest import CAPTION_TABLES, CAPTIONS_OF
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.vision.photo_index import PhotoIndex
from fairseq_captrans.vision.photos import file_of
from fairseq_captrans.vision.similarity import whole_photos


class PersonsCaption(NamedTuple):
    place: int
    target: str
    pivot: str | None  # what it translates, in a triplet


class Lesson:
    """Photos are known by their places in the catalog."""

    def __init__(self, corpus: Corpus, survey: Survey, catalog: Catalog, held_out: HeldOut) -> None:
        self.corpus, self.survey, self.catalog, self.held_out = corpus, survey, catalog, held_out
        self.encoder = catalog.stores[0].encoder

    @cached_property
    def uncaptioned(self) -> list[int]:
        """One of each set of copies. They are ordered by content, so the first few are a fair and stable sample."""
        catalog = self.catalog
        places = {place for place, _ in self._placed(UNCAPTIONED)}
        if self.corpus.wants_every_photo:
            captioned = (place for table in CAPTION_TABLES for place, row in self._placed(table) if _has_text(row))
            taken = {file_of(catalog.digests[place]) for place in (*captioned, *self._unusable())}
            free = (place for place, digest in enumerate(catalog.digests) if file_of(digest) not in taken)
            places |= {place for place in free if not self.held_out.holds_photo(place)}
        # Of copies the last stays, which is the one from a folder, if any is: a describer needs the file.
        by_digest = {catalog.digests[place]: place for place in sorted(places)}
        return [by_digest[digest] for digest in sorted(by_digest)]

    @property
    def left_out(self) -> Counter[str]:
        """The rows of [[uncaptioned]] lists that name no photo of `uncaptioned`, by reason."""
        places = [self.catalog.places.get(str(row.photo)) for row in self._rows(UNCAPTIONED)]
        found = [place for place in places if place is not None]
        free = [self.catalog.digests[place] for place in found if not self.held_out.holds_photo(place)]
        reasons = {
            "the photo is missing or unreadable": len(places) - len(found),
            "the photo is held out": len(found) - len(free),
            "duplicated": len(free) - len(set(free)),
        }
        return +Counter(reasons)

    @property
    def valid(self) -> list[int]:
        return list(self.held_out.sets["valid"].rows) if "valid" in self.held_out.sets else []

    @cached_property
    def peoples_captions(self) -> list[PersonsCaption]:
        return [
            PersonsCaption(place, row.texts[-1].strip(), row.texts[0].strip() if table == "triplets" else None)
            for table in ("triplets", CAPTIONS_OF["target"])
            for place, row in self._placed(table)
            if _has_text(row) and not row.by_machine
        ]

    @cached_property
    def pivot_captions(self) -> list[tuple[int, str]]:
        return [(place, row.texts[0].strip()) for place, row in self._placed(CAPTIONS_OF["pivot"]) if _has_text(row)]

    def has(self, table: str) -> bool:
        return bool(self.survey.rows[table])

    def texts(self, most: int) -> list[str]:
        """From all parts of [[texts]] alike."""
        rows = islice(self._rows("texts"), 0, None, math.ceil(self.survey.rows["texts"] / most))
        texts = (row.texts[0].strip() for row in rows if _has_text(row))
        return [text for text in texts if self.corpus.plain(text, self.corpus.target) not in self.held_out.sentences]

    def vectors(self, places: Sequence[int]) -> np.ndarray:
        """One for each whole photo, (photos, D)."""
        return whole_photos(map(self.catalog.features, places), self.encoder)

    def _unusable(self) -> Iterator[int]:
        """A mark on a photo that is gone, or that has namesakes, is no fault."""
        index = PhotoIndex(self.catalog.names if self.survey.unusable_photos else [])
        for name in self.survey.unusable_photos:
            with suppress(UserError):
                if (place := index.find(name)) is not None:
                    yield place

    def _rows(self, table: str) -> Iterator[CorpusRow]:
        return (row for source in self.survey.sources.get(table, ()) for row in source.rows())

    def _placed(self, table: str) -> Iterator[tuple[int, CorpusRow]]:
        for row in self._rows(table):
            place = self.catalog.places.get(str(row.photo))
            if place is not None and not self.held_out.holds_photo(place):
                yield place, row


def _has_text(row: CorpusRow) -> bool:
    return all(map(str.strip, row.texts))

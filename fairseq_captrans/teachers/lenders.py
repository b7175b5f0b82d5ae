"""The captions and sentences of a corpus that a photo without a caption may borrow."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fairseq_captrans.corpus.lesson import Lesson
from fairseq_captrans.metrics.cider import CiderPool, Words
from fairseq_captrans.stored.teachers import Author
from fairseq_captrans.teachers.chat_describer import Examples
from fairseq_captrans.teachers.language_check import is_english
from fairseq_captrans.vision import similarity
from fairseq_captrans.vision.encoder_names import has_text_tower
from fairseq_captrans.vision.text_tower import TextTower

MOST_SENTENCES = 20_000  # of one kind, for the tower to read; each costs it a third of what a photo costs the encoder
CAPTIONS_SHOWN = 5
NEIGHBOURS = Author("neighbours", "the captions of similar photos", None)
TOWER_LICENCE = "apache-2.0"


class Lenders:
    def __init__(self, lesson: Lesson) -> None:
        self._lesson, self._captions = lesson, lesson.peoples_captions
        self._tower = TextTower(lesson.encoder) if has_text_tower(lesson.encoder) else None

    @property
    def tower(self) -> Author:
        assert self._tower
        return Author("text tower", str(self._tower.source.repository), TOWER_LICENCE)

    def tower_reads(self, language: str) -> bool:
        """English, or a target in which it can tell the user's own captions apart."""
        if self._tower is None or is_english(language):
            return self._tower is not None
        return language == self._lesson.corpus.target and self._trust_in_target > 0

    def fit(self, places: Sequence[int], sentences: Sequence[str]) -> list[bool]:
        assert self._tower
        return similarity.fits(self._lesson.vectors(places), self._tower.embed(sentences)).tolist()

    def fitting(self, places: Sequence[int], sentences: dict[str, Words], count: int) -> list[list[int]]:
        """For each photo, the numbers of up to `count` sentences. Each is given as the tower reads it, with its words.

        The sentence that fits best is seldom true in every detail. What many that fit well have in common mostly is.
        """
        assert self._tower
        shortlist = max(count, round(math.sqrt(len(sentences)) / 2))
        photos, vectors = self._lesson.vectors(places), self._tower.embed(list(sentences))
        pool = CiderPool(list(sentences.values()))
        return [pool.by_agreement(rows)[:count] for rows in similarity.fitting_sentences(photos, vectors, shortlist)]

    def nearest_captions(self, places: Sequence[int], count: int) -> list[list[str]]:
        """For each photo, people's captions of the photos most like it, the closest first."""
        sentences, trust = self._as_the_tower_reads_them
        nearest = similarity.neighbours(self._lesson.vectors(places), self._captioned, count, sentences, trust)
        return [[self._captions[row].target for row in rows] for rows in nearest]

    def examples(self, places: Sequence[int]) -> Examples | None:
        """What a describer is shown, to caption these photos in the target."""
        if not self._captions or not places:
            return None
        catalog, keys = self._lesson.catalog, similarity.unit(self._captioned)
        # A photo's examples depend on no other uncaptioned photo, or adding one would make all drafts stale.
        nearest = similarity.closest(similarity.unit(self._lesson.vectors(places)), keys, CAPTIONS_SHOWN)
        shown = {
            catalog.files[place]: [self._captions[row].target for row in rows]
            for place, rows in zip(places, nearest, strict=True)
        }
        inputs = [self._lesson.encoder, [(catalog.digests[own.place], own.target) for own in self._captions]]
        digest = hashlib.sha256(json.dumps(inputs).encode()).hexdigest()
        return Examples(shown.__getitem__, digest, [own.target for own in self._captions])

    @cached_property
    def _captioned(self) -> np.ndarray:
        return self._lesson.vectors([own.place for own in self._captions])

    @cached_property
    def _trust_in_target(self) -> float:
        return self._trust([own.target for own in self._captions])

    @cached_property
    def _as_the_tower_reads_them(self) -> tuple[np.ndarray | None, float]:
        """The vectors of people's captions, or of the English that they translate, and how far to trust them."""
        if self._tower is None or len(self._captions) > MOST_SENTENCES:
            return None, 0.0
        in_english = is_english(self._lesson.corpus.pivot)
        sentences = [own.pivot if own.pivot and in_english else own.target for own in self._captions]
        trust = self._trust(sentences)
        return (self._tower.embed(sentences) if trust else None), trust

    def _trust(self, sentences: Sequence[str]) -> float:
        assert self._tower
        return similarity.trust_in_tower(self._tower.embed, self._captioned, sentences)

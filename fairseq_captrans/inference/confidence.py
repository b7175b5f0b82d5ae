"""How sure a model is of a caption. `docs/confidence.md` has the formula and its measurements."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fairseq_captrans.formats.results import Caption
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.progress import say
from fairseq_captrans.text.words import base_language
from fairseq_captrans.vision.similarity import unit, whole_photos

if TYPE_CHECKING:
    from fairseq_captrans.vision.text_tower import TextTower


class Cosines(NamedTuple):
    """Each text tower has its own scale."""

    even_fit: float  # of a photo with its caption: leaves the odds as they are
    not_a_photo: float  # of a picture with the likest of `NOT_PHOTOS`: halves its confidence
    not_a_photo_width: float


COSINES = {"siglip": Cosines(0.05, 0.045, 0.005), "siglip2": Cosines(0.085, 0.105, 0.003)}
EVEN_NATS = 10  # a caption that costs the search about this much has even odds
FIT_WEIGHT = 25  # in log-odds, for each unit of cosine
SENTENCES_KEPT = 2048  # a small model says the same of many photos

# SigLIP's tower was trained on English, but reads these others about as well.
TOWER_LANGUAGES = {"en", "de", "es", "fr", "it", "nl", "pt", "eng", "deu", "spa", "fra", "ita", "nld", "por"}
NOT_PHOTOS = (
    *("a drawing", "a pencil sketch", "a cartoon", "clip art", "a diagram", "abstract shapes"),
    *("a page of text", "a scanned document", "a screenshot"),
    *("a blank image", "a plain background", "a plain black background", "a solid color"),
)


def not_photos(encoder: str) -> np.ndarray:
    """`TextTower(encoder).read(NOT_PHOTOS)`. It is stored, so that it needs neither the tower nor torch."""
    return np.load(Path(__file__).with_name("not_photos") / f"{encoder}.npy").astype(np.float32)


class Confidence:
    """For one model. Without `text_tower`, nothing is loaded that needs torch."""

    def __init__(self, encoder: str, language: str, pivot_language: str, *, text_tower: bool) -> None:
        self._encoder, self._uses_tower = encoder, text_tower
        self._reads_captions, self._reads_pivots = (
            base_language(code) in TOWER_LANGUAGES for code in (language, pivot_language)
        )
        self._not_photos = not_photos(encoder) if encoder in COSINES else None
        self._kept: dict[str, np.ndarray] = {}

    def added_to(self, captions: Sequence[Caption], features: Sequence[np.ndarray]) -> list[Caption]:
        """Each caption comes with its photo's features, (R, D), and is judged apart from the others."""
        log_odds = np.log([EVEN_NATS / (1 - caption.log_probability) for caption in captions])
        is_photo = np.ones(len(captions))
        # An imported store may bear the encoder's name without being of its width.
        if self._not_photos is not None and features[0].shape[1] == self._not_photos.shape[1]:
            photos, scale = unit(whole_photos(features, self._encoder)), COSINES[self._encoder]
            if (sentences := self._sentences(captions)) is not None:
                log_odds += FIT_WEIGHT * ((photos * sentences).sum(axis=1) - scale.even_fit)
            oddness = (photos @ self._not_photos.T).max(axis=1)
            is_photo = _sigmoid((scale.not_a_photo - oddness) / scale.not_a_photo_width)
        has_words = [any(map(str.isalnum, own.caption)) for own in captions]  # saying nothing costs the search little
        values = (_sigmoid(log_odds) * is_photo * has_words).tolist()
        return [replace(own, confidence=round(value, 4)) for own, value in zip(captions, values, strict=True)]

    def _sentences(self, captions: Sequence[Caption]) -> np.ndarray | None:
        """The tower's vectors of the pivots, or else of the captions; None if it can read neither."""
        by_pivot = self._reads_pivots and captions[0].pivot is not None
        if self._uses_tower and (by_pivot or self._reads_captions):
            try:
                return self._read([(own.pivot or "") if by_pivot else own.caption for own in captions])
            except (UserError, OSError) as error:  # such as a read-only cache that has only the image tower
                self._uses_tower = False
                say(f"warning: confidence does without the text tower, and says less: {error}")
        return None

    def _read(self, sentences: list[str]) -> np.ndarray:
        known = self._kept.copy()  # another thread may be here too
        if new := [sentence for sentence in dict.fromkeys(sentences) if sentence not in known]:
            known.update(zip(new, map(np.copy, self._tower.read(new)), strict=True))
        self._kept = dict(list(known.items())[-SENTENCES_KEPT:])
        return np.array([known[sentence] for sentence in sentences])

    @cached_property
    def _tower(self) -> TextTower:
        from fairseq_captrans.vision.text_tower import TextTower

        return TextTower(self._encoder)


def _sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(log_odds / 2)) / 2  # which cannot overflow

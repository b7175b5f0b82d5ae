"""How sure a model is of a caption. `docs/confidence.md` has the formula and its measurements."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fairseq_captrans.formats.results import Caption
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.progress import say
from fairseq_captrans.text.words import base_language
from fairseq_captrans.vision.encoder_names import has_text_tower
from fairseq_captrans.vision.similarity import unit, whole_photos

if TYPE_CHECKING:
    from fairseq_captrans.vision.text_tower import TextTower

EVEN_NATS = 10  # a caption that costs the search about this much has even odds
EVEN_FIT, FIT_WEIGHT = 0.05, 25  # a cosine that leaves the odds as they are; log-odds for each unit above it
NOT_A_PHOTO_FROM, NOT_A_PHOTO_WIDTH = 0.045, 0.005  # cosines with the likest of `NOT_PHOTOS`
SENTENCES_KEPT = 2048  # a small model says the same of many photos

# SigLIP's tower was trained on English, but reads these others about as well.
TOWER_LANGUAGES = {"en", "de", "es", "fr", "it", "nl", "pt", "eng", "deu", "spa", "fra", "ita", "nld", "por"}
NOT_PHOTOS = (
    *("a drawing", "a pencil sketch", "a cartoon", "clip art", "a diagram", "abstract shapes"),
    *("a page of text", "a scanned document", "a screenshot"),
    *("a blank image", "a plain background", "a plain black background", "a solid color"),
)
# What `TextTower.read` makes of those, in half precision. It is stored, so that ONNX folders can use it too.
NOT_PHOTOS_FILE = Path(__file__).with_name("not_photos.npy")


class Confidence:
    """For one model. Without `text_tower`, nothing is loaded that needs torch."""

    def __init__(self, encoder: str, language: str, pivot_language: str, *, text_tower: bool) -> None:
        self._encoder, self._uses_tower = encoder, text_tower
        self._reads_captions, self._reads_pivots = (
            base_language(code) in TOWER_LANGUAGES for code in (language, pivot_language)
        )
        self._not_photos = np.load(NOT_PHOTOS_FILE).astype(np.float32) if has_text_tower(encoder) else None
        self._kept: dict[str, np.ndarray] = {}

    def added_to(self, captions: Sequence[Caption], features: Sequence[np.ndarray]) -> list[Caption]:
        """Each caption comes with its photo's features, (R, D), and is judged apart from the others."""
        log_odds = np.log([EVEN_NATS / (1 - caption.log_probability) for caption in captions])
        is_photo = np.ones(len(captions))
        # An imported store may bear the encoder's name without being of its width.
        if self._not_photos is not None and features[0].shape[1] == self._not_photos.shape[1]:
            photos = unit(whole_photos(features, self._encoder))
            log_odds += FIT_WEIGHT * (self._fits(captions, photos) - EVEN_FIT)
            is_photo = _sigmoid((NOT_A_PHOTO_FROM - (photos @ self._not_photos.T).max(axis=1)) / NOT_A_PHOTO_WIDTH)
        values = (_sigmoid(log_odds) * is_photo).tolist()
        return [replace(own, confidence=round(value, 4)) for own, value in zip(captions, values, strict=True)]

    def _fits(self, captions: Sequence[Caption], photos: np.ndarray) -> np.ndarray:
        """The cosine of each photo with its pivot, or else with its caption; `EVEN_FIT` if neither can be read."""
        by_pivot = self._reads_pivots and captions[0].pivot is not None
        if self._uses_tower and (by_pivot or self._reads_captions):
            try:
                sentences = self._read([(own.pivot or "") if by_pivot else own.caption for own in captions])
                return (photos * sentences).sum(axis=1)
            except UserError as error:
                self._uses_tower = False
                say(f"warning: confidence does without the text tower, and says less: {error}")
        return np.full(len(captions), EVEN_FIT)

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

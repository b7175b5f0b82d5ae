"""Photos in, captions out. Importing this does not load torch, which an ONNX folder does without."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby, tee
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

import numpy as np

from fairseq_captrans.decoding.options import DEFAULT_SEARCH, Search
from fairseq_captrans.formats.results import Caption
from fairseq_captrans.inference.confidence import Confidence
from fairseq_captrans.inference.inputs import Input, is_one_photo, photo_or_features
from fairseq_captrans.inference.loading import load_any_model
from fairseq_captrans.inference.portable import PortableModel
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.parallel import chunks
from fairseq_captrans.vision.encoders import Encoder, encode_regions
from fairseq_captrans.vision.feature_cache import FeatureCache
from fairseq_captrans.vision.photos import Photo
from fairseq_captrans.vision.precision import check_precision
from fairseq_captrans.vision.regions import Regions

if TYPE_CHECKING:
    from fairseq_captrans.inference.trained import TrainedModel

BATCH_SIZE = 64

Given = TypeVar("Given", bound=Input)


class Captioner:
    """`Captioner.load("run").caption(["dog.jpg"])[0].caption`"""

    def __init__(
        self,
        trained: TrainedModel | PortableModel,
        *,
        text_tower: bool = True,
        cache: bool = False,
        precision: str = "auto",
    ) -> None:
        check_precision(precision)
        if isinstance(trained, PortableModel):  # it needs nothing but its own folder
            text_tower = cache = False
        self._trained, self._precision = trained, precision
        self._cache = FeatureCache(trained.feature_encoder, precision) if cache else None
        self._confidence = Confidence(
            trained.feature_encoder, trained.language, trained.pivot_language, text_tower=text_tower
        )

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        *,
        language: str | None = None,
        text_tower: bool = True,
        cache: bool = False,
        precision: str = "auto",
    ) -> Captioner:
        """`path` is a run, a bundle or an ONNX folder. The photo encoder is loaded when the first photo comes.

        A model of several targets writes `language`, by default its first.
        Without the encoder's `text_tower`, captions come sooner, and their confidence says less.
        With `cache`, the features of photos that are given by path are taken from captrans's cache, and kept there.
        An ONNX folder uses neither.
        `precision` is the photo encoder's: "auto" is the fastest here, and "fp32" is exact.
        """
        return cls(load_any_model(Path(path), language), text_tower=text_tower, cache=cache, precision=precision)

    @property
    def language(self) -> str:
        """The code of the language that it writes."""
        return self._trained.language

    def caption(
        self,
        photos: Iterable[Input],
        *,
        search: Search = DEFAULT_SEARCH,
        beam_size: int | None = None,
        attention: bool = False,
        batch_size: int = BATCH_SIZE,
    ) -> list[Caption]:
        """One result a photo, in order. A photo that cannot be read raises `UserError`.

        `beam_size` is short for that option of `search`.
        """
        captions = []
        outcomes = self.stream(photos, search=search, beam_size=beam_size, attention=attention, batch_size=batch_size)
        for _, outcome in outcomes:
            if isinstance(outcome, UserError):
                raise outcome
            captions.append(outcome)
        return captions

    def stream(
        self,
        photos: Iterable[Given],
        *,
        search: Search = DEFAULT_SEARCH,
        beam_size: int | None = None,
        attention: bool = False,
        batch_size: int = BATCH_SIZE,
    ) -> Iterator[tuple[Given, Caption | UserError]]:
        """Yield each photo with its caption, or with the reason why it has none. Memory stays constant."""
        if is_one_photo(photos):
            raise TypeError("this takes a list of photos; for one, write [photo]")
        if batch_size < 1:
            raise ValueError("batch_size must be 1 or more")
        if search.language and search.language.lower() != self.language.lower():
            raise ValueError(f"this captioner writes {self.language!r}; load one with language={search.language!r}")
        search = search.with_beam(beam_size)
        given, ahead = tee(photos)
        for batch in chunks(self._features(ahead), batch_size):
            usable = [outcome for outcome in batch if isinstance(outcome, np.ndarray)]
            captions = iter(self._describe(usable, search, attention) if usable else ())
            for outcome in batch:
                yield next(given), outcome if isinstance(outcome, UserError) else next(captions)

    def _describe(self, features: list[np.ndarray], search: Search, attention: bool) -> list[Caption]:
        return self._confidence.added_to(self._trained.describe(features, search, attention=attention), features)

    def _features(self, photos: Iterable[Input]) -> Iterator[np.ndarray | UserError]:
        """A stretch of paths and pictures is encoded together."""
        for are_encoded, stretch in groupby(map(self._checked, photos), key=lambda item: not isinstance(item, Photo)):
            if are_encoded:
                yield from cast(Iterator[np.ndarray | UserError], stretch)
            else:
                for outcome in self._encode(cast(Iterator[Photo], stretch)):
                    yield outcome if isinstance(outcome, UserError) else outcome.features.astype(np.float32)

    def _encode(self, photos: Iterator[Photo]) -> Iterator[Regions | UserError]:
        if self._cache:
            return self._cache.encode(photos, lambda: self._encoder)
        return (outcome for _, outcome in encode_regions(self._encoder, photos))

    def _checked(self, photo: Input) -> Photo | np.ndarray | UserError:
        try:
            return photo_or_features(photo, self._trained.feature_encoder, self._trained.feature_width)
        except UserError as error:
            return error

    @cached_property
    def _encoder(self) -> Encoder:
        return self._trained.load_encoder(self._precision)

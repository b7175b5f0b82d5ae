"""Photos in, captions out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from os import PathLike
from pathlib import Path

import torch

from fairseq_captrans.errors import UserError
from fairseq_captrans.inference.loading import Caption, TrainedModel, load_run
from fairseq_captrans.parallel import chunks
from fairseq_captrans.vision.encoders import Encoder, encode_photos, load_encoder
from fairseq_captrans.vision.photos import Photo

__all__ = ["Caption", "Captioner"]

BATCH_SIZE = 64


class Captioner:
    """`Captioner.load("run").caption(["dog.jpg"])[0].caption`"""

    def __init__(self, trained: TrainedModel) -> None:
        self._trained = trained

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Captioner:
        return cls(load_run(Path(path)))

    def caption(self, photos: Iterable[str | PathLike[str]], *, beam_size: int = 3) -> list[Caption]:
        """One result a photo, in order. A photo that cannot be read raises `UserError`."""
        if isinstance(photos, str | PathLike):
            raise TypeError("caption() takes a list of photos; for one, write caption([photo])")
        captions = []
        for _, outcome in self.stream(photos, beam_size=beam_size):
            if isinstance(outcome, UserError):
                raise outcome
            captions.append(outcome)
        return captions

    def stream(
        self, photos: Iterable[str | PathLike[str]], *, beam_size: int = 3
    ) -> Iterator[tuple[Path, Caption | UserError]]:
        """Yield each photo with its caption, or with the reason why it has none. Memory stays constant."""
        for batch in chunks(encode_photos(self._encoder, (Photo(Path(path)) for path in photos)), BATCH_SIZE):
            features = [torch.from_numpy(outcome) for _, outcome in batch if not isinstance(outcome, UserError)]
            captions = iter(self._trained.describe(features, beam_size) if features else ())
            for photo, outcome in batch:
                yield photo.path, outcome if isinstance(outcome, UserError) else next(captions)

    @cached_property
    def _encoder(self) -> Encoder:
        return load_encoder(self._trained.model.cfg.feature_encoder)

"""The model's captions of the photos that the speaker is about to see, made in the background."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from pathlib import Path

from fairseq_captrans.formats.results import Caption
from fairseq_captrans.support.errors import UserError, first_line
from fairseq_captrans.support.progress import say
from fairseq_captrans.workflows.reviewing.album import Album

BEAM_SIZE = 5  # and so the most candidates
MOST_WAITING = 32


class Suggester:
    def __init__(self, model: Path, album: Album, language: str) -> None:
        from fairseq_captrans.inference.captioner import Captioner
        from fairseq_captrans.inference.loading import load_any_model

        self.model, self._album = model, album
        self._captioner = Captioner(load_any_model(model, preferred=language), cache=True)
        self.language = self._captioner.language
        self.captions: dict[str, Caption | None] = {}
        """By photo; None for one that cannot be read."""
        self.problem = ""
        self._waiting: list[str] = []
        self._wake, self._closed = threading.Condition(), False
        self._thread = threading.Thread(target=self._work, daemon=True)  # a download cannot be told to stop
        self._thread.start()

    def ask(self, photos: Sequence[str]) -> None:
        """These go before all that were asked for earlier."""
        with self._wake:
            self._waiting = [p for p in dict.fromkeys([*photos, *self._waiting]) if p not in self.captions]
            del self._waiting[MOST_WAITING:]
            self._wake.notify()

    def close(self) -> None:
        with self._wake:
            self._closed = True
            self._wake.notify()
        self._thread.join(10)

    def _work(self) -> None:
        try:
            while photo := self._next():
                [(_, outcome)] = self._captioner.stream([self._album.photo(photo)], beam_size=BEAM_SIZE)
                self.captions[photo] = None if isinstance(outcome, UserError) else outcome
        except Exception as error:  # such as an encoder that cannot be downloaded. Writing goes on without it
            self.problem = f"The model makes no suggestions: {first_line(error)}"
            say(f"warning: the model makes no suggestions: {error}")

    def _next(self) -> str | None:
        with self._wake:
            while not self._closed:
                if not self._waiting:
                    self._wake.wait()
                elif (photo := self._waiting.pop(0)) not in self.captions:
                    return photo
        return None

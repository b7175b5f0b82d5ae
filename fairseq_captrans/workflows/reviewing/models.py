"""Which model makes the suggestions: after Train again, the new one or the old."""

from __future__ import annotations

import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import Literal

from fairseq_captrans.stored.bundle import WEIGHTS
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import file_digest, read_json, write_json
from fairseq_captrans.support.progress import say
from fairseq_captrans.workflows.learning.again import Again
from fairseq_captrans.workflows.reviewing.album import Album
from fairseq_captrans.workflows.reviewing.suggester import Suggester

Age = Literal["old", "new"]


class Models:
    def __init__(self, again: Again, album: Album, language: str) -> None:
        self.suggester: Suggester | None = None
        self.chosen: Age | None = None
        """None while there are not two to choose from."""
        self.has_trained = False
        self._album, self._language, self._lock = album, language, threading.RLock()
        self._rivals: dict[Age, Path] = {}
        self._note = again.folder / ".old-model-kept.json"
        if model := again.first_model():
            if not again.was_given_another_model and (old := self._kept_instead_of(model)):
                say(f"The suggestions stay with the old model, {old}. The page can change that, under Model.")
                self.offer(model, old, "old")
            else:
                self._use(model)

    def offer(self, new: Path, old: Path | None, age: Age) -> None:
        """After a training. Without an `old` one, the new one is used."""
        with self._lock:
            self._rivals = {"old": old, "new": new} if old else {}
            if old:
                self.choose(age)
            else:
                self._use(new)
            self.has_trained = True

    def choose(self, age: Age) -> None:
        with self._lock:
            if not self._rivals:
                raise UserError("there are not two models to choose from now", "Train again first.")
            self._use(self._rivals[age])
            self.chosen = age
            if age == "old":
                place = os.path.relpath(self._rivals["old"].resolve(), self._note.parent.resolve())
                write_json(self._note, {"old": place, "new": file_digest(self._rivals["new"] / WEIGHTS)})
            else:
                self._note.unlink(missing_ok=True)

    def end_choice(self) -> None:
        """Before a training, which moves the models' folders."""
        with self._lock:
            self._rivals, self.chosen = {}, None

    def close(self) -> None:
        if self.suggester:
            self.suggester.close()

    def _use(self, model: Path) -> None:
        last, self.suggester = self.suggester, Suggester(model, self._album, self._language)
        if last:
            last.close()

    def _kept_instead_of(self, new: Path) -> Path | None:
        with suppress(OSError, UserError, KeyError, TypeError):
            note = read_json(self._note, "")
            if note["new"] == file_digest(new / WEIGHTS):
                return (self._note.parent / note["old"]).resolve(strict=True)
        return None

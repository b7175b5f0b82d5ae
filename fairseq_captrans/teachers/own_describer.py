"""One of our own runs, bundles or ONNX folders, as a describer."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from fairseq_captrans.formats.results import Caption
from fairseq_captrans.inference.captioner import Captioner
from fairseq_captrans.inference.loading import load_any_model, model_digest
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.release import release
from fairseq_captrans.teachers.model_languages import find_code
from fairseq_captrans.teachers.protocols import Credit, Draft
from fairseq_captrans.teachers.replies import EMPTY
from fairseq_captrans.vision.photos import Photo


class OwnDescriber:
    """Writes the model's own language, or the pivot sentence that it translates on the way there."""

    def __init__(self, folder: Path, language: str) -> None:
        trained = load_any_model(folder, preferred=language)
        written = [trained.language, *[trained.pivot_language] * trained.writes_a_pivot]
        if not (found := find_code(language, written)):
            offered = dict.fromkeys([*trained.languages, *written])
            problem = f"this model writes {' and '.join(map(repr, offered))}, not {language!r}"
            raise UserError(problem, "Choose another describer or language.", folder)
        self._captioner, self._in_pivot = Captioner(trained, text_tower=False, cache=True), found != written[0]
        self.identity = json.dumps([model_digest(folder), found, release()])
        self.credit = Credit(folder.resolve().name)

    def describe(self, photos: Sequence[Photo]) -> list[Draft]:
        return [self._draft(outcome) for _, outcome in self._captioner.stream(photos)]

    def _draft(self, outcome: Caption | UserError) -> Draft:
        if isinstance(outcome, UserError):
            return Draft("", fault=outcome.problem, passing=True)
        text, score = (outcome.pivot, None) if self._in_pivot else (outcome.caption, outcome.score)
        return Draft(text, score) if text else Draft("", fault=EMPTY)

"""A new model beside the one before it, on held-out photos that neither is known to have trained on."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from fairseq_captrans.evaluation.verdict import fair_evaluation
from fairseq_captrans.inference.captioner import Captioner
from fairseq_captrans.inference.loading import load_any_model, load_model, model_encoder
from fairseq_captrans.metrics.scores import score_captions
from fairseq_captrans.metrics.set_size import FEWEST_PHOTOS, counted
from fairseq_captrans.metrics.significance import paired_bootstrap
from fairseq_captrans.stored.seen_photos import DIGITS, seen_by
from fairseq_captrans.support.errors import UserError

CLEARLY_WORSE = "The new model is clearly worse."


@dataclass(frozen=True)
class BeforeAndAfter:
    reading: str  # in plain words
    old: float | None = None  # CIDEr
    new: float | None = None
    photos: list[str] = field(default_factory=list)
    surely_unseen: bool = True  # or else a model does not record its photos, and may have trained on these

    @property
    def is_worse(self) -> bool:
        return self.reading == CLEARLY_WORSE


def before_and_after(old: Path | None, run: Path) -> BeforeAndAfter:
    """`old` is any model. Photos are known by their content, and those with a teacher's draft count as trained on."""
    from fairseq_captrans.data.folder import DataFolder

    evaluation, new = fair_evaluation(run), load_model(run)
    if evaluation is None or new.data is None:
        return BeforeAndAfter("There are too few captions to set some aside for a score.")
    data = DataFolder(new.data)
    photos = data.photos(data.manifest.tables[evaluation.basis.split])
    digests = [store.digests[place][:DIGITS] for store, place in map(photos.locate, range(len(photos)))]
    seen = {model: seen_by(model) for model in (run, old) if model}

    def unseen_by(*models: Path) -> list[int]:
        return [row for row, digest in enumerate(digests) if not any(digest in seen[own].digests for own in models)]

    def ciders(captions: list[str], rows: list[int]) -> list[float]:
        references = [evaluation.references[row] for row in rows]
        return score_captions(captions, references, evaluation.language, evaluation.letters, quick=True).photo_cider

    def result(reading: str, rows: list[int], old_ciders: list[float] | None = None) -> BeforeAndAfter:
        ours = ciders([evaluation.captions[row].caption for row in rows], rows)
        names = [evaluation.photos[row] for row in rows]
        if old_ciders is None:
            return BeforeAndAfter(reading, None, sum(ours) / len(rows), names, seen[run].complete)
        scores, are_known = (sum(old_ciders) / len(rows), sum(ours) / len(rows)), all(s.complete for s in seen.values())
        return BeforeAndAfter(_reading(ours, old_ciders), *scores, names, are_known)

    if len(rows := unseen_by(run)) < 2:  # CIDEr weighs words across photos
        return BeforeAndAfter("There is no fair score: training began from a model that had seen the test photos.")
    if old is None:
        return result("This is the first model. The next one will be compared with it.", rows)
    if len(shared := unseen_by(run, old)) < 2:
        return result("The last model has trained on the test photos, so it is not compared.", rows)
    try:
        captioner = Captioner(load_any_model(old, preferred=evaluation.language))
        if captioner.language != evaluation.language:
            raise UserError("it writes another language")
        if model_encoder(old) != data.manifest.encoder:
            raise UserError("it has another encoder")
        captions = captioner.caption([photos[row] for row in shared])
    except UserError as error:
        return result(f"The last model is not compared: {error.problem}.", rows)
    return result("", shared, ciders([caption.caption for caption in captions], shared))


def _reading(new: list[float], old: list[float]) -> str:
    if len(new) < FEWEST_PHOTOS:
        return f"{counted(len(new), 'photo')} are too few to tell which model is better."
    low, high = paired_bootstrap([new], [old]) if new != old else (0, 0)
    if low > 0 or high < 0:
        return "The new model is clearly better." if low > 0 else CLEARLY_WORSE
    return "Neither model is clearly better."

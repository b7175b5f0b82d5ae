"""What a user could do without the model: copy the caption of the most similar photo, or ask the teachers."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fairseq_captrans.evaluation.held_out import Evaluation
from fairseq_captrans.metrics.scores import photo_ciders
from fairseq_captrans.metrics.set_size import FEWEST_PHOTOS, counted
from fairseq_captrans.metrics.significance import Interval, paired_bootstrap
from fairseq_captrans.stored.damage import read_json_as
from fairseq_captrans.stored.data_files import present
from fairseq_captrans.stored.manifest import CAPTIONS_OF, TEACHERS_ON_VALID
from fairseq_captrans.support.quiet import quiet_fairseq
from fairseq_captrans.vision.similarity import neighbours, whole_photos

if TYPE_CHECKING:
    from fairseq_captrans.data.folder import DataFolder

MOST_NEIGHBOURS = 3000  # of each table


class Rival(NamedTuple):
    name: str
    photos: int
    cider: float
    lead: Interval  # the model's, on the same photos

    def __str__(self) -> str:
        low, high = self.lead
        outcome = "better" if low > 0 else "worse" if high < 0 else "not clearly better or worse"
        reading = f"the model is {outcome} ({low:+.1f} to {high:+.1f})"
        if self.photos < FEWEST_PHOTOS:
            reading = "too few photos to tell whether the model is better"
        return f"{self.name}: CIDEr {self.cider:.1f} on {counted(self.photos, 'photo')}; {reading}"


def rivals(data_path: Path, on_valid: Evaluation) -> list[Rival]:
    """Those that this data has, beside the model's evaluation on its validation set."""
    with quiet_fairseq():
        from fairseq_captrans.data.folder import DataFolder

    data, found = DataFolder(data_path, on_valid.language), []
    everyones = {"the caption of the most similar photo": _nearest(data), "the teachers' own captions": _teachers(data)}
    for name, captions in everyones.items():
        if len(captions) > 1:
            references = [on_valid.references[row] for row in captions]
            ours, theirs = (
                photo_ciders(texts, references, on_valid.language, on_valid.letters)
                for texts in ([on_valid.captions[row].caption for row in captions], list(captions.values()))
            )
            found.append(Rival(name, len(captions), float(np.mean(theirs)), paired_bootstrap([ours], [theirs])))
    return found


def _nearest(data: DataFolder) -> dict[int, str]:
    manifest, vectors, captions = data.manifest, [], []
    for table in (manifest.tables[name] for name in ("triplets", CAPTIONS_OF["target"]) if manifest.rows(name)):
        rows, photos, text = range(min(table.rows, MOST_NEIGHBOURS)), data.photos(table), data.text(table, "target")
        vectors.append(whole_photos((photos[row] for row in rows), manifest.encoder))
        captions += [text[row].tolist() for row in rows]
    if not captions:
        return {}
    photos = data.photos(manifest.tables["valid"])
    asked = whole_photos((photos[row] for row in range(len(photos))), manifest.encoder)
    nearest = neighbours(asked, np.concatenate(vectors), 1)[:, 0]
    return {row: data.ids_to_caption(captions[lender], "target") for row, lender in enumerate(nearest)}


def _teachers(data: DataFolder) -> dict[int, str]:
    if TEACHERS_ON_VALID not in data.manifest.files:
        return {}
    return read_json_as(dict[int, str], present(data.path / TEACHERS_ON_VALID))

"""Captioning a held-out set, and scoring the captions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fairseq_captrans.decoding.options import DEFAULT_SEARCH, Search
from fairseq_captrans.evaluation.basis import Basis, basis_of
from fairseq_captrans.formats.results import Caption
from fairseq_captrans.inference.trained import TrainedModel
from fairseq_captrans.metrics.controls import Control, controls
from fairseq_captrans.metrics.limits import check_length
from fairseq_captrans.metrics.scores import Scores, score_captions, score_table
from fairseq_captrans.metrics.set_size import more_captions, too_few
from fairseq_captrans.stored.manifest import CAPTIONS_OF, read_references
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.parallel import chunks
from fairseq_captrans.support.progress import Progress, say

if TYPE_CHECKING:
    from fairseq_captrans.data.folder import DataFolder

BATCH_SIZE = 128
CONSTANTS_TRIED = 500  # from each table of training captions
HOW_TO_ADD = "Name that set under [test] in corpus.toml, then prepare and train again."


@dataclass(frozen=True)
class Evaluation:
    photos: list[str]
    captions: list[Caption]
    references: list[list[str]]
    scores: Scores
    language: str
    controls: dict[str, Control]
    basis: Basis
    letters: str = ""  # the signs that were scored as letters

    @property
    def photos_needed(self) -> int:
        """To tell whether the model beats its controls. The set's own number, if that is enough."""
        return max(control.photos_needed for control in self.controls.values())

    def as_json(self) -> dict[str, Any]:
        return self.scores.as_json() | {
            "split": self.basis.split,
            "chose_model": self.basis.chose_model,
            "photos_trained_on": self.basis.trained,
            "photos_needed": self.photos_needed,
            "controls": {name: asdict(control) for name, control in self.controls.items()},
        }

    def as_table(self) -> str:
        constant, shuffled = self.controls["constant"], self.controls["shuffled"]
        blind = [("constant caption", constant.cider, constant.caption or ""), ("shuffled photos", shuffled.cider, "")]
        heading = "For comparison, CIDEr without seeing the right photo:"
        return "\n".join([self.scores.as_table(), "", heading, score_table(blind)])

    def headline(self) -> list[str]:
        """The score with its interval, and what it rests on."""
        return [f"On {self.basis.phrase()}, {self.scores.headline()}.", *self.basis.caveats()]

    def verdict(self, *, how_to_add: bool = True) -> str:
        """How good the model is and how sure that is, in plain words. It quotes no caption."""
        photos = len(self.photos)
        rivals = [
            f"{control.description} (CIDEr {control.cider:.1f})" if control.cider is not None else control.description
            for control in self.controls.values()
        ]
        unbeaten = [rival for rival, control in zip(rivals, self.controls.values(), strict=True) if not control.beaten]
        if self.photos_needed > photos:
            reading = [f"{too_few(photos)} to tell whether the model is better than {' or '.join(unbeaten or rivals)}."]
            if not self.basis.chose:  # more of those would flatter too
                reading += [more_captions(photos, self.photos_needed, sum(map(len, self.references)))]
                reading += [HOW_TO_ADD] * how_to_add
        elif unbeaten:
            reading = [f"That is not clearly better than {' or '.join(unbeaten)}."]
        else:
            reading = [f"That is clearly better than {' and '.join(rivals)}."]
        return "\n".join([*self.headline(), *reading])

    def doubt(self) -> str | None:
        """What to tell the user, if the model does not beat its controls."""
        if unbeaten := [control.description for control in self.controls.values() if not control.beaten]:
            return (
                f"on the {len(self.photos):,} photos of {self.basis.split!r}, "
                f"the model is no better than {' or '.join(unbeaten)}, as far as can be told\n"
                "Check that each caption fits its photo, then train longer or on more data."
            )
        return None


def evaluate(
    trained: TrainedModel,
    split: str = "valid",
    *,
    data_path: Path | None = None,
    search: Search = DEFAULT_SEARCH,
    shuffle_photos: bool = False,
    quick: bool = False,
) -> Evaluation:
    """With `shuffle_photos` every row is shown another row's photo: the score that remains owes nothing to seeing.

    `quick` leaves out METEOR and SPICE, which start Java.
    """
    from fairseq_captrans.data.folder import check_features

    data, cfg = data_for(trained, data_path), trained.model.cfg
    language = trained.text.manifest.language(trained.role)
    check_features(data.path, data.manifest.encoder, data.manifest.feature_width, cfg.feature_encoder, cfg.feature_dim)
    if data.manifest.language(trained.role) != language:
        raise UserError(f"the model writes {language!r}, and this data does not", "Correct --data.", data.path)
    if data.manifest.fingerprint != trained.text.manifest.fingerprint:
        warn_of_other_data(data.path, split)

    table = data.held_out_table(split, trained.model.stream(cfg))
    references, names = data.references(table, trained.role), read_references(data.path, table)["photos"]
    for name, of_photo in zip(names, references, strict=True):
        for text in of_photo:
            check_length(text, language, data.path / table.references_file, photo=name)
    photos = data.photos(table)
    shown = np.arange(len(photos))
    if shuffle_photos:  # one cycle through all the rows, so that none keeps its own photo
        cycle = np.random.default_rng(0).permutation(len(photos))
        shown[cycle] = np.roll(cycle, 1)
    captions = []
    with Progress(f"captioning {split}", len(photos), "photos") as progress:
        for rows in chunks(shown.tolist(), BATCH_SIZE):
            captions += trained.describe([photos[row] for row in rows], search)
            progress.advance(len(rows))
    texts = [caption.caption for caption in captions]
    letters = data.manifest.letters_of(trained.role)
    scores = score_captions(texts, references, language, letters, quick=quick)
    blind = controls(texts, references, language, _training_captions(data, trained.role), letters)
    return Evaluation(names, captions, references, scores, language, blind, basis_of(trained, data, split), letters)


def _training_captions(data: DataFolder, role: str) -> Iterator[str]:
    for name in ("triplets", CAPTIONS_OF[role]):
        if rows := data.manifest.rows(name):
            column = data.text(data.manifest.tables[name], role)
            for row in np.linspace(0, rows - 1, min(rows, CONSTANTS_TRIED), dtype=int):
                yield data.ids_to_caption(column[row].tolist(), role)


def data_for(trained: TrainedModel, given: Path | None = None) -> DataFolder:
    """As the target that the model writes sees it."""
    from fairseq_captrans.data.folder import DataFolder

    data = DataFolder(find_data(given, trained.data))
    return data.targets.get(trained.text.manifest.target, data)


def find_data(given: Path | None, own: Path | None) -> Path:
    if given:
        return given
    if own is None:
        raise UserError("a bundle holds no data to be scored on", "Name prepared data with --data.")
    if not own.is_dir():
        raise UserError("the run's prepared data is no longer here", "Say where it is with --data.", own)
    return own


def warn_of_other_data(data: Path, split: str) -> None:
    say(f"warning: {data} is not the data of this run, whose training may have seen the photos of {split!r}")

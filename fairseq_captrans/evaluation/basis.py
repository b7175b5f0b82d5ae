"""What a score rests on: how many photos, and whether they had a say in the model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from fairseq_captrans.inference.trained import TrainedModel
from fairseq_captrans.metrics.set_size import counted
from fairseq_captrans.stored.run_folder import origins_of
from fairseq_captrans.stored.seen_photos import DIGITS, seen_by

if TYPE_CHECKING:
    from fairseq_captrans.data.folder import DataFolder


@dataclass(frozen=True)
class Basis:
    split: str
    photos: int
    chose: int | None
    """How many of the photos are among those on which the best epoch and stage were picked. None for other data."""
    trained: int = 0
    """How many of them the model, or one that it descends from, is known to have trained on."""
    unknown_descent: bool = False
    """Whether training went on from an earlier model whose photos are not known."""

    @property
    def chose_model(self) -> bool | None:
        return None if self.chose is None else self.chose > 0

    def phrase(self, model: str = "the model") -> str:
        """Such as: the 9 photos of the set "test", which did not choose the model"""
        if self.chose is None:
            part = f"which are of other data, and may have trained or chosen {model}"
        elif self.chose:
            part = f"{'' if self.chose == self.photos else f'{self.chose:,} of '}which chose {model}"
        else:
            part = f"which did not choose {model}"
        return f'the {counted(self.photos, "photo")} of the set "{self.split}", {part}'

    def caveats(self) -> list[str]:
        flattering = "Scores on photos that chose a model flatter it: expect less on new photos."
        seen = f"Training saw {self.trained:,} of these photos, so the scores are too high."
        unknown = "Training went on from an earlier model, which may have seen these photos."
        return [flattering] * bool(self.chose) + [seen] * bool(self.trained) + [unknown] * self.unknown_descent


def basis_of(trained: TrainedModel, data: DataFolder, split: str) -> Basis:
    """Photos are known by their content, since a user's test set may repeat some of the validation set."""
    stream = trained.model.stream(trained.model.cfg)

    def files(own: DataFolder, name: str) -> list[str]:
        photos = own.photos(own.held_out_table(name, stream))
        return [store.digests[place][:DIGITS] for store, place in map(photos.locate, range(len(photos)))]

    scored, chose = files(data, split), None
    if data.manifest.fingerprint == trained.text.manifest.fingerprint:
        targets = data.targets.values() if trained.role == "target" else [data]  # their mean chose the model
        validated = (own for own in targets if trained.chosen_on in own.manifest.tables)
        choosing = {file for own in validated for file in files(own, trained.chosen_on)}
        chose = sum(file in choosing for file in scored)
    records = (origin["record"] or {} for origin in origins_of(trained.text.path))
    seen = seen_by(trained.text.path)
    unknown_descent = not seen.complete and any(record.get("started_from") for record in records)
    return Basis(split, len(scored), chose, sum(file in seen.digests for file in scored), unknown_descent)


def weakest(bases: list[Basis]) -> Basis:
    """Of several models' scores on one set, the basis that promises least."""
    first = max(bases, key=lambda basis: (basis.chose or 0, basis.chose is None))
    trained, unknown = max(basis.trained for basis in bases), any(basis.unknown_descent for basis in bases)
    return replace(first, trained=trained, unknown_descent=unknown)

"""What the page's script is given: each photo, its references, and what each run made of it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairseq_captrans.decoding.options import Search
from fairseq_captrans.evaluation.comparison import Comparison, ScoredRun, rows_by_photo
from fairseq_captrans.evaluation.held_out import BATCH_SIZE, data_for
from fairseq_captrans.inference.loading import load_model
from fairseq_captrans.report.gaze import gaze, grid_side
from fairseq_captrans.report.thumbnails import Thumbnails
from fairseq_captrans.support.parallel import chunks
from fairseq_captrans.support.progress import Progress, say
from fairseq_captrans.vision.encoder_names import is_grid, is_imported

if TYPE_CHECKING:
    from fairseq_captrans.data.folder import DataFolder
    from fairseq_captrans.inference.trained import TrainedModel


def gallery(
    runs: dict[str, ScoredRun],
    comparison: Comparison,
    search: Search,
    data_path: Path | None,
    photo_folders: Sequence[Path],
) -> dict[str, Any]:
    """The photos stand in the first run's order."""
    first = next(iter(runs.values())).evaluation
    photos: list[dict[str, Any]] = [
        {"name": name, "references": references, "image": None, "results": []}
        for name, references in zip(first.photos, first.references, strict=True)
    ]
    described = []
    for label, run in runs.items():
        trained = load_model(run.path, search.language)
        held_out = _HeldOut(trained, data_for(trained, data_path), comparison.split)
        results = list(held_out.results(run, search, label))
        thumbnails = Thumbnails(held_out.path, photo_folders, check_content=not is_imported(held_out.encoder))
        for ours, theirs in zip(rows_by_photo(first), rows_by_photo(run.evaluation), strict=True):
            photos[ours]["results"].append(results[theirs])
            photos[ours]["image"] = photos[ours]["image"] or thumbnails.make(*held_out.stored_as(theirs))
        described.append({"label": label, "pivotLanguage": trained.text.manifest.pivot})
    if missing := [photo["name"] for photo in photos if photo["image"] is None]:
        say(f"warning: {len(missing):,} photos, such as {missing[0]}, were not found; name their folder with --photos")
    return {"language": comparison.language, "runs": described, "photos": photos}


class _HeldOut:
    """One run's view of the set. Runs may differ in their data's order and in their encoder."""

    def __init__(self, trained: TrainedModel, data: DataFolder, split: str) -> None:
        self._trained, self.path, self.encoder = trained, data.path, data.manifest.encoder
        self._photos = data.photos(data.held_out_table(split, trained.model.stream(trained.model.cfg)))

    def stored_as(self, row: int) -> tuple[str, str]:
        """The photo's name and digest."""
        store, place = self._photos.locate(row)
        return store.names[place], store.digests[place]

    def results(self, run: ScoredRun, search: Search, label: str) -> Iterator[dict[str, Any]]:
        """Decoded again, since evaluations keep no attention. The page shows the caption that was scored."""
        scores = run.evaluation.scores.photo_cider
        with Progress(f"following {label}", len(self._photos), "photos") as progress:
            for rows in chunks(range(len(self._photos)), BATCH_SIZE):
                again = self._trained.describe([self._photos[row] for row in rows], search, attention=True)
                for row, caption in zip(rows, again, strict=True):
                    scored = run.evaluation.captions[row]
                    result: dict[str, Any] = {"cider": round(scores[row], 1) if scores else None}
                    if (caption.caption, caption.pivot) == (scored.caption, scored.pivot):
                        yield result | gaze(caption, on_grid=is_grid(self.encoder)) | self._regions(row)
                    else:
                        yield result | {"caption": [scored.caption], "pivot": scored.pivot and [scored.pivot]}
                progress.advance(len(rows))

    def _regions(self, row: int) -> dict[str, Any]:
        if is_grid(self.encoder):
            return {"grid": grid_side(self._photos.sizes[row])}
        store, place = self._photos.locate(row)
        boxes = store.boxes(place)
        return {} if boxes is None else {"boxes": boxes.astype(float).round(3).tolist()}

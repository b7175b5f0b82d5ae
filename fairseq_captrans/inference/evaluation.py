"""Captioning a held-out set, and scoring the captions."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fairseq_captrans.corpus.manifest import read_references
from fairseq_captrans.errors import UserError
from fairseq_captrans.inference.loading import Caption, TrainedModel
from fairseq_captrans.metrics.scores import Scores, score_captions
from fairseq_captrans.parallel import chunks
from fairseq_captrans.progress import Progress, say

BATCH_SIZE = 128


@dataclass(frozen=True)
class Evaluation:
    photos: list[str]
    captions: list[Caption]
    references: list[list[str]]
    scores: Scores
    language: str


def evaluate(
    trained: TrainedModel,
    split: str = "valid",
    *,
    data_path: Path | None = None,
    beam_size: int = 3,
    shuffle_photos: bool = False,
) -> Evaluation:
    """With `shuffle_photos` every row is shown another row's photo: the score that remains owes nothing to seeing."""
    from fairseq_captrans.data.folder import DataFolder, check_features

    data, cfg = DataFolder(find_data(data_path, trained.data)), trained.model.cfg
    language = trained.text.manifest.language(trained.role)
    check_features(data.path, data.manifest.encoder, data.manifest.feature_width, cfg.feature_encoder, cfg.feature_dim)
    if data.manifest.language(trained.role) != language:
        raise UserError(f"the model writes {language!r}, and this data does not", "Correct --data.", data.path)
    if data.manifest.fingerprint != trained.text.manifest.fingerprint:
        warn_of_other_data(data.path)

    table = data.held_out_table(split, trained.model.stream(cfg))
    photos = data.photos(table)
    shown = np.arange(len(photos))
    if shuffle_photos:  # one cycle through all the rows, so that none keeps its own photo
        cycle = np.random.default_rng(0).permutation(len(photos))
        shown[cycle] = np.roll(cycle, 1)
    captions = []
    with Progress(f"captioning {split}", len(photos), "photos") as progress:
        for rows in chunks(shown.tolist(), BATCH_SIZE):
            captions += trained.describe([photos[row] for row in rows], beam_size)
            progress.advance(len(rows))
    references = data.references(table, trained.role)
    scores = score_captions([caption.caption for caption in captions], references, language)
    return Evaluation(read_references(data.path, table)["photos"], captions, references, scores, language)


def find_data(given: Path | None, own: Path) -> Path:
    if given is None and not own.is_dir():
        raise UserError("the run's prepared data is no longer here", "Say where it is with --data.", own)
    return given or own


def warn_of_other_data(data: Path) -> None:
    say(f"warning: {data} is not the data of this run, whose training may have seen these photos")

"""The weights that training starts from: an earlier run's or a bundle's, its parts', or none."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

from fairseq_captrans.data.folder import DataFolder
from fairseq_captrans.data.training import TrainingData
from fairseq_captrans.models.base import CaptransModel, check_dictionary, check_version, dictionary_id
from fairseq_captrans.models.checkpoints import PARTS, Checkpoint, adopt_shape, load_part, read_checkpoint, read_part
from fairseq_captrans.models.warm_start import blend, copy_aligned_words, copy_weights
from fairseq_captrans.modules.alignment import align
from fairseq_captrans.stored import bundle
from fairseq_captrans.stored.manifest import dictionary_file
from fairseq_captrans.stored.run_folder import BEST_CHECKPOINT
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.tasks.config import TaskConfig

logger = logging.getLogger(__name__)


class StartingPoint:
    def __init__(self, cfg: TaskConfig, architecture: type[CaptransModel], captions_in: str) -> None:
        """`captions_in` is the language of the model's captioner."""
        self._captions_in, self._pairs_to_align = captions_in, cfg.pairs_to_align
        paths = {part: Path(path) for part in PARTS if (path := getattr(cfg, f"{part}_checkpoint"))}
        for part in paths.keys() - set(architecture.parts):
            remedy = "Leave it out. To start a whole model from a checkpoint, use --finetune-from-model."
            raise UserError(f"this architecture takes no --{part}-checkpoint", remedy)
        self._parts = {
            part: read_part(path, part, any_language=captions_in == "target") for part, path in paths.items()
        }
        self._old = _model_in(Path(cfg.start_from)) if cfg.start_from else None
        self._other = read_checkpoint(Path(cfg.blend_checkpoint)) if cfg.blend_checkpoint else None
        if self._other and not self._old and paths.keys() != set(architecture.parts):
            remedy = f"Also give {' and '.join(f'--{part}-checkpoint' for part in architecture.parts)}."
            raise UserError("--blend-checkpoint would be averaged with random weights", remedy)

    def shape(self, model_cfg: Any) -> None:
        for part in PARTS:
            checkpoint = self._parts.get(part, self._old)
            if checkpoint and checkpoint.holds(part) and f"{part}_dim" in model_cfg:
                adopt_shape(model_cfg, part, checkpoint)
        for name, value in self._old.cfg["model"].items() if self._old else ():  # no checkpoint holds this one alone
            if name.startswith("dual_") and not name.endswith("_dropout") and name in model_cfg:
                model_cfg[name] = value

    def fill(self, model: CaptransModel, data: DataFolder, training: TrainingData) -> None:
        if self._old and self._old.weights.keys().isdisjoint(dict(model.named_parameters())):
            logger.warning("%s holds no part of this model, so nothing is taken from it", self._old.path)
        elif self._old:
            misfits = copy_weights(model, self._old, data, _text_of(self._old))
            if misfits:
                logger.warning("%s has other shapes for %s, which start anew", self._old.path, ", ".join(misfits))
            logger.info("the model starts from %s", self._old.path)
        for part, checkpoint in self._parts.items():
            if part == "captioner" and checkpoint.captions_in != self._captions_in:
                _change_language(model, checkpoint, data, training, self._pairs_to_align)
            else:
                load_part(model, part, checkpoint, data)
            logger.info("the %s starts from %s", part, checkpoint.path)
        if self._other:
            blend(model, self._other)
            logger.info("the weights are averaged with those of %s", self._other.path)


def _model_in(folder: Path) -> Checkpoint:
    if not bundle.is_bundle(folder):
        return read_checkpoint(folder / BEST_CHECKPOINT)
    config = bundle.read_bundle(folder).model
    check_version(config.get("format_version", 1), folder / bundle.RECORD)
    return Checkpoint(folder / bundle.WEIGHTS, {"model": config}, bundle.read_weights(folder))


def _text_of(old: Checkpoint) -> DataFolder:
    """With any other dictionaries, words would be given the rows of other words."""
    folder = DataFolder(old.path.parent)
    for role, dictionary in folder.dictionaries.items():
        if (stored := old.weights.get(f"{role}_dictionary_id")) is not None and stored != dictionary_id(dictionary):
            path = folder.path / dictionary_file(folder.manifest.language(role))
            raise UserError("the old model had another dictionary than this", "Copy its run or bundle again.", path)
    return folder


def _change_language(
    model: CaptransModel, checkpoint: Checkpoint, data: DataFolder, training: TrainingData, pairs_to_align: int
) -> None:
    """A target captioner starts from one of the pivot."""
    stored = checkpoint.weights.get("pivot_dictionary_id")
    check_dictionary(stored, "pivot", dictionary_id(data.dictionaries["pivot"]), checkpoint.path)
    copy_weights(model, checkpoint, data, data)
    if pairs := training.sentence_pairs(pairs_to_align):
        copy_aligned_words(model, checkpoint, align(pairs))

"""The weights that training starts from: an earlier run's, its parts', or none."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

from fairseq_captrans.data.folder import DataFolder
from fairseq_captrans.errors import UserError
from fairseq_captrans.models.base import CaptransModel
from fairseq_captrans.models.checkpoints import PARTS, adopt_shape, load_part, read_checkpoint, read_part
from fairseq_captrans.models.warm_start import copy_weights
from fairseq_captrans.recipes.run_folder import BEST_CHECKPOINT
from fairseq_captrans.tasks.config import TaskConfig

logger = logging.getLogger(__name__)


class StartingPoint:
    def __init__(self, cfg: TaskConfig, architecture: type[CaptransModel]) -> None:
        paths = {part: Path(path) for part in PARTS if (path := getattr(cfg, f"{part}_checkpoint"))}
        for part in paths.keys() - set(architecture.parts):
            remedy = "Leave it out. To start a whole model from a checkpoint, use --finetune-from-model."
            raise UserError(f"this architecture takes no --{part}-checkpoint", remedy)
        self._parts = {part: read_part(path, part) for part, path in paths.items()}
        self._old = read_checkpoint(Path(cfg.start_from, BEST_CHECKPOINT)) if cfg.start_from else None

    def shape(self, model_cfg: Any) -> None:
        for part in PARTS:
            checkpoint = self._parts.get(part, self._old)
            if checkpoint and checkpoint.holds(part) and f"{part}_dim" in model_cfg:
                adopt_shape(model_cfg, part, checkpoint)

    def fill(self, model: CaptransModel, data: DataFolder) -> None:
        if self._old:
            copy_weights(model, self._old, data.dictionaries, DataFolder(self._old.path.parent).dictionaries)
            logger.info("the model starts from %s", self._old.path)
        for part, checkpoint in self._parts.items():
            load_part(model, part, checkpoint)
            logger.info("the %s starts from %s", part, checkpoint.path)

"""The weights that training starts from: an earlier run's, the two parts', or none."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

from fairseq_captrans.data.folder import DataFolder
from fairseq_captrans.errors import UserError
from fairseq_captrans.models.base import CaptransModel
from fairseq_captrans.models.checkpoints import adopt_shape, load_part, read_checkpoint, read_part
from fairseq_captrans.models.warm_start import copy_weights
from fairseq_captrans.recipes.run_folder import BEST_CHECKPOINT
from fairseq_captrans.tasks.config import TaskConfig

logger = logging.getLogger(__name__)


class StartingPoint:
    def __init__(self, cfg: TaskConfig, *, is_joint: bool) -> None:
        paths = {"captioner": cfg.captioner_checkpoint, "translator": cfg.translator_checkpoint}
        if any(paths.values()) and not is_joint:
            raise UserError("only --arch pivot_captioner starts from its parts", "Use --finetune-from-model.")
        self._parts = {part: read_part(Path(path), part) for part, path in paths.items() if path}
        self._old = read_checkpoint(Path(cfg.start_from, BEST_CHECKPOINT)) if cfg.start_from else None

    def shape(self, model_cfg: Any) -> None:
        for part in ("captioner", "translator"):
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

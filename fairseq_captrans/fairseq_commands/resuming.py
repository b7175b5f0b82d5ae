"""Making `fairseq-train` lose little when it is stopped, and go on exactly as if it had not been."""

from __future__ import annotations

import logging
import signal
import sys
import time
from typing import Any

import torch
from fairseq import checkpoint_utils, distributed_utils

logger = logging.getLogger(__name__)

DEFAULT_SAVE_INTERVAL_MINUTES = 5.0


def make_training_resumable(train: Any) -> None:
    """`train` is the module of `fairseq-train`, which looks both of these names up when it needs them."""
    patience, validate_and_save = train.should_stop_early, train.validate_and_save

    class ResumableTrainer(train.Trainer):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            self.saved_at, self.asked_to_stop = time.monotonic(), False
            signal.signal(signal.SIGTERM, lambda *_: setattr(self, "asked_to_stop", True))

        def save_checkpoint(self, filename: str, extra_state: dict[str, Any]) -> None:
            # fairseq counts patience in attributes of a function, and forgets them.
            super().save_checkpoint(filename, extra_state | {"patience": dict(vars(patience))})
            self.saved_at = time.monotonic()

        def load_checkpoint(self, filename: str, reset_optimizer: bool = False, *args: Any, **kwargs: Any) -> Any:
            # Else rank 0 would send it to the others in a form that torch 2.6 and later refuse to load.
            self.cfg.checkpoint.load_checkpoint_on_all_dp_ranks = True
            extra_state = super().load_checkpoint(filename, reset_optimizer, *args, **kwargs)
            if extra_state is not None and not reset_optimizer and not kwargs.get("reset_meters"):
                vars(patience).update(extra_state.get("patience", {}))
                out_of_patience = 0 < self.cfg.checkpoint.patience <= vars(patience).get("num_runs", 0)
                if out_of_patience or 0 < self.cfg.optimization.max_update <= self.get_num_updates():
                    logger.info("this run is finished already")  # fairseq would train on
                    sys.exit(0)
            return extra_state

    def after_each_update(cfg: Any, trainer: Any, task: Any, epoch_itr: Any, *args: Any) -> Any:
        # A rank that runs out of batches trains on this one. Validation would swap in one without auxiliary batches.
        dummy_batch = trainer._dummy_batch
        losses, finished = validate_and_save(cfg, trainer, task, epoch_itr, *args)
        trainer.reset_dummy_batch(dummy_batch)
        if not finished and isinstance(trainer, ResumableTrainer):
            _save_if_due(cfg, trainer, epoch_itr)
        return losses, finished

    train.Trainer, train.validate_and_save = ResumableTrainer, after_each_update


def _save_if_due(cfg: Any, trainer: Any, epoch_itr: Any) -> None:
    """Without validating: that would make the best checkpoint, and patience, depend on the clock."""
    minutes = getattr(cfg.task, "save_interval_minutes", DEFAULT_SAVE_INTERVAL_MINUTES)
    due = trainer.is_data_parallel_master and 0 < minutes * 60 <= time.monotonic() - trainer.saved_at
    stop = trainer.asked_to_stop
    if trainer.data_parallel_world_size > 1:  # all ranks must act at the same update
        votes = torch.tensor([due, stop], dtype=torch.float32, device=trainer.device)
        due, stop = distributed_utils.all_reduce(votes, trainer.data_parallel_process_group).tolist()
    if due or stop:
        checkpoint_utils.save_checkpoint(cfg.checkpoint, trainer, epoch_itr, None)
    if stop:
        logger.info("stopped by SIGTERM; the same command goes on from here")
        sys.exit(128 + signal.SIGTERM)

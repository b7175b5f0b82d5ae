"""The options of the task."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional

from fairseq.dataclass import ChoiceEnum, FairseqDataclass
from omegaconf import II

from fairseq_captrans.data.streams import TRAIN_ON
from fairseq_captrans.errors import UserError
from fairseq_captrans.fairseq_commands.resuming import DEFAULT_SAVE_INTERVAL_MINUTES
from fairseq_captrans.hardware import PRECISIONS
from fairseq_captrans.models.base import option

Precision: Any = ChoiceEnum(PRECISIONS)
TrainOn: Any = ChoiceEnum(TRAIN_ON)


@dataclass
class TaskConfig(FairseqDataclass):
    data: str = option("", "a folder from `captrans prepare`")
    captioner_checkpoint: str = option("", "start the model's captioner from this checkpoint")
    translator_checkpoint: str = option("", "start the model's translator from this checkpoint")
    autoencoder_checkpoint: str = option("", "start the model's autoencoder from this checkpoint")
    start_from: str = option("", "start from this run of `captrans train`, whose dictionaries may differ")
    save_interval_minutes: float = option(DEFAULT_SAVE_INTERVAL_MINUTES, "also save this often, unvalidated (0: never)")
    train_on: TrainOn = option("all", "train on the triplets alone, or on everything but them")
    max_translation_pairs: int = option(0, "train on only this many pairs, those most like the captions (0: all)")
    triplet_repeats: int = option(1, "how many times each triplet counts among the translator's examples")
    triplet_share: Optional[float] = option(None, "share of triplets in the auxiliary batches (default: by size)")
    length_pool: int = option(2048, "sort this many examples at a time by length, to save padding (1: no sorting)")
    precision: Precision = option("auto", "of matrix products; auto takes bf16 where the hardware has it")
    valid_beam: int = option(3, "beam size when validation decodes")

    # fairseq's own flags, which the task needs to see.
    seed: int = II("common.seed")
    gen_subset: str = II("dataset.gen_subset")
    restore_file: str = II("checkpoint.restore_file")
    best_checkpoint_metric: str = II("checkpoint.best_checkpoint_metric")
    maximize_best_checkpoint_metric: bool = II("checkpoint.maximize_best_checkpoint_metric")
    path: Optional[str] = II("common_eval.path")
    results_path: Optional[str] = II("common_eval.results_path")
    quiet: bool = II("common_eval.quiet")


def check_training_options(cfg: TaskConfig) -> None:
    """Refuse what fairseq would get wrong in silence."""
    if cfg.best_checkpoint_metric == "cider" and not cfg.maximize_best_checkpoint_metric:
        raise UserError(
            "fairseq would keep the checkpoint with the worst CIDEr", "Add --maximize-best-checkpoint-metric."
        )
    if cfg.restore_file != "checkpoint_last.pt" and not Path(cfg.restore_file).is_file():
        raise UserError("no such checkpoint", "Correct --restore-file, or leave it out.", cfg.restore_file)
    if cfg.triplet_share is not None and not 0 <= cfg.triplet_share <= 1:
        raise UserError(f"--triplet-share cannot be {cfg.triplet_share}", "Give a number from 0 to 1.")
    for name, least in [("max_translation_pairs", 0), ("triplet_repeats", 0), ("length_pool", 1), ("valid_beam", 1)]:
        if getattr(cfg, name) < least:
            raise UserError(f"--{name.replace('_', '-')} cannot be {getattr(cfg, name)}", f"Give {least} or more.")

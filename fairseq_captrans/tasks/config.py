"""The options of the task."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional

from fairseq.dataclass import ChoiceEnum, FairseqDataclass
from omegaconf import II

from fairseq_captrans.data.streams import PHOTO_TO_TARGET, TEACHER_KEEP, TEMPERATURE, TRAIN_ON, Stream
from fairseq_captrans.decoding.options import Search
from fairseq_captrans.fairseq_commands.resuming import DEFAULT_SAVE_INTERVAL_MINUTES
from fairseq_captrans.models.base import option
from fairseq_captrans.stored.manifest import CAPTIONS_OF, TRANSLATED_CAPTIONS, Manifest
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.hardware import PRECISIONS

Precision: Any = ChoiceEnum(PRECISIONS)
TrainOn: Any = ChoiceEnum(TRAIN_ON)


@dataclass
class TaskConfig(FairseqDataclass):
    data: str = option("", "a folder from `captrans prepare`")
    captioner_checkpoint: str = option("", "start the model's captioner from this checkpoint")
    translator_checkpoint: str = option("", "start the model's translator from this checkpoint")
    autoencoder_checkpoint: str = option("", "start the model's autoencoder from this checkpoint")
    blend_checkpoint: str = option("", "average the starting weights with those of this model of the same shape")
    teacher_checkpoint: str = option("", "also learn from the pivot captions, as this translator translates them")
    teacher_keep: float = option(TEACHER_KEEP, "the share of its translations to train on, those of highest score")
    use_translated_captions: bool = option(False, "also learn from the data's [[translated_captions]]")
    pairs_to_align: int = option(40_000, "when a captioner changes language, match words by this many sentence pairs")
    start_from: str = option("", "start from this run or bundle, whose dictionaries and languages may differ")
    save_interval_minutes: float = option(DEFAULT_SAVE_INTERVAL_MINUTES, "also save this often, unvalidated (0: never)")
    train_on: TrainOn = option("all", "train on the triplets alone, or on everything but them")
    max_translation_pairs: int = option(0, "train on only this many pairs, those most like the captions (0: all)")
    triplet_repeats: int = option(1, "how many times each triplet counts among the translator's examples")
    triplet_share: Optional[float] = option(None, "share of triplets in the auxiliary batches (default: by size)")
    sampling_temperature: float = option(TEMPERATURE, "of several targets; 1 draws them by size, and more evens them")
    target_lang: str = option("", "when decoding, which of several targets to write (default: the first)")
    epoch_size: int = option(0, "examples drawn for each epoch (0: one pass over them all)")
    length_pool: int = option(2048, "sort this many examples at a time by length, to save padding (1: no sorting)")
    precision: Precision = option("auto", "of matrix products; auto takes bf16 where the hardware has it")
    valid_beam: int = option(Search.beam_size, "beam size when validation decodes")
    # In training, the flag is the model's option of the same name, and sets both.
    pivots: Optional[int] = option(None, "translate this many pivots of a photo (default: the model's own number)")
    ensemble_weights: str = option("", "when decoding, one weight for each model of --path, such as 2,1")

    # fairseq's own flags, which the task needs to see.
    seed: int = II("common.seed")
    gen_subset: str = II("dataset.gen_subset")
    cpu: bool = II("common.cpu")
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
    if cfg.best_checkpoint_metric == "loss" and cfg.maximize_best_checkpoint_metric:
        remedy = "Leave --maximize-best-checkpoint-metric out."
        raise UserError("fairseq would keep the checkpoint with the worst loss", remedy)
    if cfg.restore_file != "checkpoint_last.pt" and not Path(cfg.restore_file).is_file():
        raise UserError("no such checkpoint", "Correct --restore-file, or leave it out.", cfg.restore_file)
    if cfg.triplet_share is not None and not 0 <= cfg.triplet_share <= 1:
        raise UserError(f"--triplet-share cannot be {cfg.triplet_share}", "Give a number from 0 to 1.")
    if not 0 < cfg.teacher_keep <= 1:
        raise UserError(f"--teacher-keep cannot be {cfg.teacher_keep}", "Give a number above 0, and at most 1.")
    if not cfg.sampling_temperature > 0:
        raise UserError(f"--sampling-temperature cannot be {cfg.sampling_temperature}", "Give a number above 0.")
    minima = {
        "pairs_to_align": 0,
        "max_translation_pairs": 0,
        "triplet_repeats": 0,
        "epoch_size": 0,
        "length_pool": 1,
        "valid_beam": 1,
    }
    for name, least in minima.items():
        if getattr(cfg, name) < least:
            raise UserError(f"--{name.replace('_', '-')} cannot be {getattr(cfg, name)}", f"Give {least} or more.")


def check_translated_captions(cfg: TaskConfig, manifest: Manifest, streams: tuple[Stream, ...]) -> None:
    """`streams` are those that the model trains on."""
    for asked, flag, table, section in [
        (cfg.teacher_checkpoint, "--teacher-checkpoint", CAPTIONS_OF["pivot"], "[[captions]] in the pivot"),
        (cfg.use_translated_captions, "--use-translated-captions", TRANSLATED_CAPTIONS, "[[translated_captions]]"),
    ]:
        if asked and PHOTO_TO_TARGET not in streams:
            remedy = "Leave it out, or train `--arch attention_captioner --caption-language target`."
            raise UserError(f"{flag} gives target captions, which this model does not learn from", remedy)
        if asked and not manifest.pooled().rows(table):
            raise UserError(f"{flag} needs {section}", "Add them to corpus.toml, or leave the flag out.", cfg.data)

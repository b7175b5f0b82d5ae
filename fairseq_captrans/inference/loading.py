"""A run's final model, ready to decode."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from fairseq_captrans import register
from fairseq_captrans.corpus import manifest
from fairseq_captrans.decoding.beam import Search
from fairseq_captrans.errors import UserError
from fairseq_captrans.hardware import autocast, best_device
from fairseq_captrans.quiet import quiet_fairseq
from fairseq_captrans.recipes.run_folder import BEST_CHECKPOINT, read_run_record

if TYPE_CHECKING:
    from fairseq_captrans.data.folder import DataFolder
    from fairseq_captrans.models.base import CaptransModel


@dataclass(frozen=True)
class Caption:
    caption: str
    pivot: str | None
    """The sentence that `caption` translates; None where the method has none."""
    score: float
    """The caption's mean log-probability a token."""


@dataclass(frozen=True)
class TrainedModel:
    model: CaptransModel
    text: DataFolder  # for its dictionaries
    role: str  # the language that the model writes: "pivot" or "target"
    device: torch.device
    data: Path  # where its prepared data was

    def describe(self, features: list[Tensor], beam_size: int) -> list[Caption]:
        """Captions for a batch of photos' features, each (R, D)."""
        from fairseq_captrans.data.examples import pad

        source, lengths = (tensor.to(self.device) for tensor in pad(features))
        search = Search(beam_size=beam_size, max_length=self.model.cfg.max_caption_tokens)
        with autocast(self.device):
            decoded = self.model.decode(source, lengths, search)
        return [
            Caption(
                self.text.ids_to_text(best.tokens, self.role),
                self.text.ids_to_text(pivot.tokens, "pivot") if pivot else None,
                best.score,
            )
            for (best, *_), pivot in decoded
        ]


def load_run(run: Path) -> TrainedModel:
    """`run` is a folder from `captrans train`, or the `--save-dir` of `fairseq-train` while its data is in place."""
    record = read_run_record(run)
    if not (run / BEST_CHECKPOINT).is_file():
        if record:
            raise UserError("this run is not finished", "Repeat its `captrans train` command to go on.", run)
        raise UserError(f"there is no {BEST_CHECKPOINT} here", "Give a folder that `captrans train` wrote.", run)

    with quiet_fairseq():
        register()
        from omegaconf import OmegaConf

        from fairseq_captrans.models.checkpoints import read_checkpoint
        from fairseq_captrans.tasks.config import TaskConfig
        from fairseq_captrans.tasks.triplet_pair_caption import TripletPairCaptionTask

        checkpoint = read_checkpoint(run / BEST_CHECKPOINT)
        data = Path(record.data if record else checkpoint.cfg["task"]["data"])
        dictionaries = run if (run / manifest.FILE_NAME).exists() else data
        task = TripletPairCaptionTask(TaskConfig(data=str(dictionaries), path=None))
        with torch.random.fork_rng(devices=[]):  # building a model draws its first weights
            model = task.build_model(OmegaConf.create(checkpoint.cfg["model"]), from_checkpoint=True)
        model.load_state_dict(checkpoint.weights)

    stream = model.stream(model.cfg)
    if not stream.reads_photos:
        raise UserError("this model is a translator, and reads no photos", "Decode it with fairseq-generate.", run)
    device = best_device()
    model.to(device).freeze()
    return TrainedModel(model, task.data, stream.writes, device, data)

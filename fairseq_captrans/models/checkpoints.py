"""Reading checkpoints, and starting a model from those of its parts."""

from __future__ import annotations

import logging
import pickle
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fairseq_captrans.models.autoencoder import AutoencoderConfig
from fairseq_captrans.models.base import CaptransModel, ModelConfig, check_version
from fairseq_captrans.models.captioner import CaptionerOptions
from fairseq_captrans.models.networks import is_transformer
from fairseq_captrans.models.translator import TranslatorConfig
from fairseq_captrans.support.errors import UserError

logger = logging.getLogger(__name__)


class Part(NamedTuple):
    description: str
    architecture: str  # that trains it alone
    options: type
    languages: tuple[str, ...]  # a captioner's checkpoint says its own


PARTS = {
    "captioner": Part("a captioner of the pivot language", "attention_captioner", CaptionerOptions, ()),
    "translator": Part("a translator", "attention_translator", TranslatorConfig, ("pivot", "target")),
    "autoencoder": Part("an autoencoder", "sentence_autoencoder", AutoencoderConfig, ("target",)),
}


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    cfg: dict[str, Any]
    weights: dict[str, Tensor]

    @property
    def captions_in(self) -> str:
        """The language of its captioner, if it has one: "pivot" or "target"."""
        return self.cfg["model"].get("caption_language", "pivot")

    def holds(self, part: str) -> bool:
        return any(name.startswith(f"{part}.") for name in self.weights)


def read_checkpoint(path: Path) -> Checkpoint:
    """The file is mapped, not read, so a look at the configuration costs little. No code in it is run."""
    if not path.is_file():
        raise UserError("no such checkpoint", "Check the path.", path)
    try:
        state = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        check_version(state["cfg"]["model"].get("format_version", 1), path)
        return Checkpoint(path, dict(state["cfg"]), state["model"])
    except (RuntimeError, OSError, ValueError, KeyError, TypeError, AttributeError, pickle.UnpicklingError) as error:
        remedy = "It is damaged, or comes from another model. Give a checkpoint that this plugin wrote."
        raise UserError("cannot read this as a checkpoint", remedy, path) from error


def read_part(path: Path, part: str, *, flag: str | None = None, any_language: bool = False) -> Checkpoint:
    checkpoint = read_checkpoint(path)
    if not checkpoint.holds(part) or (checkpoint.captions_in == "target" and not any_language):
        remedy = f"Give --{flag or part}-checkpoint a checkpoint of `--arch {PARTS[part].architecture}`."
        raise UserError(f"this checkpoint does not hold {PARTS[part].description}", remedy, path)
    return checkpoint


def adopt_shape(cfg: Any, part: str, checkpoint: Checkpoint) -> None:
    """Take over the options of `part` that its weights depend on, so that nobody has to repeat them."""
    saved = checkpoint.cfg["model"]
    if is_transformer(cfg, part) and saved.get(f"{part}_network") != "transformer":
        logger.warning("the %s of %s is recurrent, and stays so despite --%s-network", part, checkpoint.path, part)
    free = {field.name for field in fields(ModelConfig)}
    for field in fields(PARTS[part].options):
        if field.name not in free and not field.name.endswith("_dropout"):
            setattr(cfg, field.name, saved.get(field.name, field.default))


def load_part(model: CaptransModel, part: str, checkpoint: Checkpoint) -> None:
    roles = PARTS[part].languages or (checkpoint.captions_in,)
    used = (f"{part}.", *(f"{role}_dictionary_id" for role in roles))
    weights = {name: tensor for name, tensor in checkpoint.weights.items() if name.startswith(used)}
    try:
        model.load_state_dict(model.state_dict() | weights)
    except UserError as error:
        raise UserError(error.problem, error.remedy, checkpoint.path) from None

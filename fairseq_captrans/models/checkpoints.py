"""Reading checkpoints, and starting a model from those of its parts."""

from __future__ import annotations

import logging
import pickle
import re
import struct
import zipfile
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fairseq_captrans.data.folder import DataFolder
from fairseq_captrans.models.autoencoder import AutoencoderConfig
from fairseq_captrans.models.base import CaptransModel, ModelConfig, check_version
from fairseq_captrans.models.captioner import CaptionerOptions
from fairseq_captrans.models.networks import is_transformer
from fairseq_captrans.models.stock import check_fits, recast
from fairseq_captrans.models.translator import TranslatorConfig
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.old_weights import explain_old_format

logger = logging.getLogger(__name__)

# The options of fairseq's own models, the counts that --eval-bleu logs, and the meters of its older releases.
_IN_STOCK_CHECKPOINTS = (
    "argparse.Namespace",
    "numpy.dtype",
    "numpy.ndarray",
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("_reconstruct", "scalar")),
    *(f"fairseq.meters.{name}Meter" for name in ("Average", "Stopwatch", "Time")),
)
_DAMAGE = (
    RuntimeError,
    OSError,
    EOFError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    struct.error,
    pickle.UnpicklingError,
)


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
    is_stock: bool = False  # a translator from fairseq's own task, recast as one of ours

    @property
    def captions_in(self) -> str:
        """The language of its captioner, if it has one: "pivot" or "target"."""
        return self.cfg["model"].get("caption_language", "pivot")

    def holds(self, part: str) -> bool:
        return any(name.startswith(f"{part}.") for name in self.weights)


class _Inert:
    """Stands for an object in a checkpoint. It takes what that would be made from, and does nothing with it."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _options(saved: Any) -> Any:
    """As a dictionary, also where they were a `Namespace`."""
    return saved.state if isinstance(saved, _Inert) else saved


def read_checkpoint(path: Path) -> Checkpoint:
    """The file is mapped, not read, so a look at the configuration costs little. No code in it is run."""
    checkpoint = _read_ours_or_stock(path)
    if checkpoint.is_stock:
        remedy = "Give it to --translator-checkpoint or --teacher-checkpoint."
        raise UserError("this is a translator from fairseq's own task, and no model of the plugin's", remedy, path)
    return checkpoint


def _read_ours_or_stock(path: Path) -> Checkpoint:
    if not path.is_file():
        raise UserError("no such checkpoint", "Check the path.", path)
    try:
        with torch.serialization.safe_globals([(_Inert, name) for name in _IN_STOCK_CHECKPOINTS]):
            state = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
        cfg = state.get("cfg") or dict.fromkeys(["model", "task"], state["args"])  # as older releases saved it
        model, task = _options(cfg["model"]), _options(cfg.get("task"))
        if "format_version" not in model and "decoder.embed_tokens.weight" in state["model"]:
            model, weights = recast(model, task.get("_name") or task.get("task", "translation"), state["model"], path)
            return Checkpoint(path, {"model": model, "task": task}, weights, is_stock=True)
        check_version(state["cfg"]["model"].get("format_version", 1), path)
        return Checkpoint(path, dict(state["cfg"]), state["model"])
    except _DAMAGE as error:
        explain_old_format(error, path)
        problem = "cannot read this as a checkpoint"
        if found := re.search(r"GLOBAL (\S+)", str(error)):
            problem += f": it holds {found[1]}, and loading that could run code"
        remedy = "Give a whole checkpoint of this plugin's; or as a translator, fairseq's `transformer` or `lstm`."
        raise UserError(problem, remedy, path) from error


def read_part(path: Path, part: str, *, flag: str | None = None, any_language: bool = False) -> Checkpoint:
    checkpoint = _read_ours_or_stock(path)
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


def load_part(model: CaptransModel, part: str, checkpoint: Checkpoint, data: DataFolder) -> None:
    if checkpoint.is_stock:
        check_fits(checkpoint.cfg["task"], checkpoint.weights, checkpoint.path, data)
    roles = PARTS[part].languages or (checkpoint.captions_in,)
    used = (f"{part}.", *(f"{role}_dictionary_id" for role in roles))
    weights = {name: tensor for name, tensor in checkpoint.weights.items() if name.startswith(used)}
    try:
        model.load_state_dict(model.state_dict() | weights)
    except UserError as error:
        raise UserError(error.problem, error.remedy, checkpoint.path) from None

"""What a `BUNDLE` folder holds, and under which names. `docs/formats.md` describes the files."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from fairseq_captrans.stored.damage import damaged, remedy_in
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import read_record_as, write_record

if TYPE_CHECKING:
    import torch

FORMAT = "captrans-bundle"
VERSION = 1
RECORD, WEIGHTS, CARD = "bundle.json", "model.safetensors", "README.md"
ENCODER = "encoder"  # a folder, there only after --with-encoder


@dataclass(frozen=True, kw_only=True)
class Bundle:
    model: dict[str, Any]  # its fairseq configuration
    encoder: dict[str, str | None]  # the name, repository and revision
    card_digest: str  # tells a card that someone has edited

    def write(self, folder: Path) -> None:
        write_record(folder / RECORD, FORMAT, VERSION, asdict(self))


def is_bundle(folder: Path) -> bool:
    return (folder / RECORD).is_file()


def read_bundle(folder: Path) -> Bundle:
    bundle = read_record_as(Bundle, folder / RECORD, FORMAT, VERSION, remedy_in(folder))
    if not isinstance(bundle.model.get("_name"), str):
        raise damaged(folder / RECORD, "it names no architecture")
    return bundle


def save_weights(model: torch.nn.Module, folder: Path) -> None:
    """Not by `save_model`, which refuses weights that are parts of one buffer, as cuDNN makes those of a GRU."""
    from safetensors.torch import save_file

    weights = model.state_dict(keep_vars=True)
    kept = {id(weights[name]): name for name in sorted(weights, reverse=True)}  # of a tied weight, its first name
    ties = {name: kept[id(weight)] for name, weight in weights.items() if name != kept[id(weight)]}
    copies = {name: weights[name].detach().to("cpu", copy=True).contiguous() for name in kept.values()}
    save_file(copies, folder / WEIGHTS, ties or None)
    (folder / WEIGHTS).chmod(folder.stat().st_mode & 0o666)  # the library leaves it to its owner alone


def load_weights(model: torch.nn.Module, folder: Path) -> None:
    from safetensors.torch import load_model

    try:
        load_model(model, folder / WEIGHTS)
    except (SafetensorError, RuntimeError) as error:
        raise UserError(
            "these weights are damaged, or of another model", remedy_in(folder), folder / WEIGHTS
        ) from error


def read_weights(folder: Path) -> dict[str, torch.Tensor]:
    """Without a model to load them into. A tied weight is stored once, and the metadata has its other names."""
    try:
        with safe_open(folder / WEIGHTS, "pt") as file:
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is no mapping)
            return weights | {name: weights[kept] for name, kept in (file.metadata() or {}).items() if kept in weights}
    except (SafetensorError, OSError) as error:
        raise UserError("these weights are missing or damaged", remedy_in(folder), folder / WEIGHTS) from error

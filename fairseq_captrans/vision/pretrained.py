"""Loading a pretrained network, with a plain message for what can go wrong."""

from __future__ import annotations

import importlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairseq_captrans.support.errors import UserError, first_line
from fairseq_captrans.support.extras import how_to_install
from fairseq_captrans.support.quiet import quiet_transformers
from fairseq_captrans.vision.carried import place_of
from fairseq_captrans.vision.encoder_names import HubModel

if TYPE_CHECKING:
    import torch

_EXTRAS = {
    **dict.fromkeys(["transformers", "sentencepiece", "onnx", "onnxruntime"], "encoders"),
    **dict.fromkeys(["timm", "torchvision"], "vision"),
}


def require(package: str, name: str | None = None) -> Any:
    """An optional package, or one thing from it."""
    try:
        module = importlib.import_module(package)
        return module if name is None else getattr(module, name)  # transformers imports only now
    except Exception as error:  # a torchvision built for another torch raises RuntimeError, and worse
        raise UserError(
            f"this encoder needs the package {package}, which cannot be imported ({first_line(error)})",
            f"{how_to_install(_EXTRAS[package])} "
            "Where torchvision is installed, it must be the build that goes with your torch.",
        ) from error


@contextmanager
def downloading(what: str, host: str = "huggingface.co") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"cannot load {what} ({first_line(error)})",
            f"It is downloaded from {host} once. Check the connection, and that HF_HUB_OFFLINE is not set. "
            "For a machine without a network, make the bundle with `captrans export --with-encoder`.",
        ) from error


def published_file(source: HubModel, name: str) -> Path:
    repository, revision = place_of(source)
    fetch = require("transformers", "utils").cached_file
    with downloading(str(repository)):
        return Path(fetch(repository, name, revision=revision))


def load_transformer(class_name: str, source: HubModel, **options: Any) -> torch.nn.Module:
    """A model of transformers, with every one of its weights from `source`."""
    repository, revision = place_of(source)
    model_class = require("transformers", class_name)
    with downloading(str(repository)), quiet_transformers():
        model, report = model_class.from_pretrained(
            repository, revision=revision, use_safetensors=True, output_loading_info=True, **options
        )
    if missing := sorted(report["missing_keys"]):  # transformers would leave them random
        problem = f"this release of transformers finds no {missing[0]} in {repository}"
        raise UserError(problem, "Run `pip install --upgrade transformers`.")
    return model.eval()


@dataclass(frozen=True)
class Weights:
    """A model's weights under their published names. The file is mapped, so only those that are used are read."""

    file: Any
    config: dict[str, Any]  # its config.json, which leaves out what is the default
    prefix: str = ""

    @classmethod
    def of(cls, source: HubModel) -> Weights:
        from safetensors import safe_open

        config = json.loads(published_file(source, "config.json").read_bytes())
        return cls(safe_open(published_file(source, "model.safetensors"), "pt"), config)

    def __getitem__(self, name: str) -> torch.Tensor:
        return self.file.get_tensor(self.prefix + name)

    def under(self, name: str) -> Weights:
        return Weights(self.file, self.config, f"{self.prefix}{name}.")

    def numbered(self, name: str) -> list[Weights]:
        """Those under `name.0`, those under `name.1`, and so on."""
        names, parts = self.file.keys(), (self.under(f"{name}.{number}") for number in count())
        return list(takewhile(lambda part: any(own.startswith(part.prefix) for own in names), parts))

"""Loading a pretrained network, with a plain message for what can go wrong."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from fairseq_captrans.errors import UserError
from fairseq_captrans.vision.encoder_names import Source

_EXTRAS = {"transformers": "encoders", "timm": "vision", "torchvision": "vision"}


def require(package: str, name: str | None = None) -> Any:
    """An optional package, or one thing from it."""
    try:
        module = importlib.import_module(package)
        return module if name is None else getattr(module, name)  # transformers imports only now
    except Exception as error:  # a torchvision built for another torch raises RuntimeError, and worse
        raise UserError(
            f"this encoder needs the package {package}, which cannot be imported ({first_line(error)})",
            f"Install the extra with `pip install '.[{_EXTRAS[package]}]'`, or choose the encoder `pixels`. "
            "Where torchvision is installed, it must be the build that goes with your torch.",
        ) from error


@contextmanager
def downloading(what: str, host: str = "huggingface.co") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"cannot load {what} ({first_line(error)})",
            f"It is downloaded from {host} once. Check the connection, or choose the encoder `pixels`.",
        ) from error


def load_transformer(class_name: str, source: Source, **options: Any) -> torch.nn.Module:
    """A model of transformers, with every one of its weights from `source`."""
    repository, revision = source
    model_class = require("transformers", class_name)
    with downloading(str(repository)), _quiet_transformers():
        model, report = model_class.from_pretrained(
            repository, revision=revision, use_safetensors=True, output_loading_info=True, **options
        )
    if missing := sorted(report["missing_keys"]):  # transformers would leave them random
        problem = f"this release of transformers finds no {missing[0]} in {repository}"
        raise UserError(problem, "Run `pip install --upgrade transformers`.")
    return model.eval()


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """It would list every weight that it skips, such as all of SigLIP's text tower."""
    from transformers.utils import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()

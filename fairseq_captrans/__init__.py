"""Captions in languages with few captions: a fairseq plugin, and the `captrans` command around it."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairseq_captrans.errors import UserError

if TYPE_CHECKING:
    from fairseq_captrans.inference.attention import Attention
    from fairseq_captrans.inference.captioner import Captioner
    from fairseq_captrans.inference.trained import Candidate, Caption

__all__ = ["Attention", "Candidate", "Caption", "Captioner", "UserError", "register"]

# Imported on demand, so that `captrans --help` does not wait for torch.
_MODULES = {"Attention": "attention", "Candidate": "trained", "Caption": "trained", "Captioner": "captioner"}


def register() -> None:
    """Make the task, the models, the criterions and the optimiser known to fairseq. Calling it again does nothing."""
    from fairseq_captrans.criterions import joint_gumbel, self_critical, tied_embeddings  # noqa: F401
    from fairseq_captrans.models import (  # noqa: F401
        autoencoder,
        captioner,
        dual_attention,
        ensemble,
        language_pivot,
        pivot,
        translator,
    )
    from fairseq_captrans.optim import fused_adam  # noqa: F401
    from fairseq_captrans.tasks import triplet_pair_caption  # noqa: F401


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.inference.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if "fairseq" in sys.modules:  # as under `--user-dir`, which by itself would find only tasks/ and models/
    register()
    if "fairseq_cli" in sys.modules:
        from fairseq_captrans.fairseq_commands import harden

        harden()

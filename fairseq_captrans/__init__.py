"""Captions in languages with few captions: a fairseq plugin, and the `captrans` command around it."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairseq_captrans.inference.captioner import Caption, Captioner

__all__ = ["Caption", "Captioner", "register"]


def register() -> None:
    """Make the task, the models, the criterions and the optimiser known to fairseq. Calling it again does nothing."""
    from fairseq_captrans.criterions import joint_gumbel, tied_embeddings  # noqa: F401
    from fairseq_captrans.models import autoencoder, captioner, dual_attention, language_pivot, pivot, translator  # noqa: F401
    from fairseq_captrans.optim import fused_adam  # noqa: F401
    from fairseq_captrans.tasks import triplet_pair_caption  # noqa: F401


def __getattr__(name: str) -> Any:
    # On demand, so that `captrans --help` does not wait for torch.
    if name in ("Caption", "Captioner"):
        from fairseq_captrans.inference import captioner

        return getattr(captioner, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if "fairseq" in sys.modules:  # as under `--user-dir`, which by itself would find only tasks/ and models/
    register()
    if "fairseq_cli" in sys.modules:
        from fairseq_captrans.fairseq_commands import harden

        harden()

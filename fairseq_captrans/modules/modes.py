"""Running a network for one loss, or for an export, in another way than for the rest."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from torch import nn

_exporting = ContextVar("exporting", default=False)


@contextmanager
def exporting() -> Iterator[None]:
    """Inside, a network reads one row without padding, and uses only what ONNX can express."""
    before = _exporting.set(True)
    try:
        yield
    finally:
        _exporting.reset(before)


def is_exporting() -> bool:
    return _exporting.get()


@contextmanager
def without_dropout(module: nn.Module) -> Iterator[None]:
    was_training = module.training
    module.eval()
    try:
        yield
    finally:
        module.train(was_training)


@contextmanager
def held_fixed(module: nn.Module) -> Iterator[None]:
    """What is computed inside passes its gradient through `module`, but none to its weights."""
    moving = [parameter for parameter in module.parameters() if parameter.requires_grad]
    for parameter in moving:
        parameter.requires_grad_(False)
    try:
        yield
    finally:
        for parameter in moving:
            parameter.requires_grad_(True)

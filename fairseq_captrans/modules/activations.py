"""Activations in the form that is fastest."""

from __future__ import annotations

import torch
from torch import Tensor


def tanh(x: Tensor) -> Tensor:
    """On AMD's processors, torch's own takes three times as long as these four passes. A gradient would undo that."""
    if x.requires_grad or not x.is_cpu or x.dtype != torch.float32:
        return x.tanh()
    return x.mul(2).sigmoid_().mul_(2).sub_(1)

"""Dropout that is quick on a CPU too."""

from __future__ import annotations

import torch
from torch import Tensor, nn

LEVELS = 1 << 16


class Dropout(nn.Dropout):
    """torch's CPU kernel draws a whole random number for each element, on one core. This cuts each draw in four."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not 0 < self.p < 1 or x.device.type != "cpu":
            return super().forward(x)
        draws = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        levels = draws.view(torch.int16)[: x.numel()].view(x.shape)
        mask = torch.ge(levels, int(self.p * LEVELS) - LEVELS // 2).to(x.dtype)
        return x * mask.mul_(1 / (1 - self.p))

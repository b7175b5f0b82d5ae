"""What the encoders share that lay a grid over the whole photo."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from fairseq_captrans.support.hardware import autocast, best_device
from fairseq_captrans.vision.encoder_names import SIDE
from fairseq_captrans.vision.regions import Regions

GRID = 6
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class GridEncoder(ABC):
    precision = "auto"

    def __init__(self, model: torch.nn.Module, size: tuple[int, int] = (SIDE, SIDE), resample: str = "bicubic") -> None:
        self._device, self._size, self._resample = best_device(), size, Image.Resampling[resample.upper()]
        self._model = model.to(self._device).eval()

    def resize(self, image: Image.Image) -> np.ndarray:
        """Squeezed, not cropped: a caption may speak of what is at the edge."""
        return np.asarray(image.resize(self._size, self._resample))

    @torch.inference_mode()
    def encode(self, pixels: Sequence[np.ndarray]) -> list[Regions]:
        with autocast(self._device, self.precision):
            features = self._features(torch.from_numpy(np.stack(pixels)).to(self._device).permute(0, 3, 1, 2))
        return [Regions(photo) for photo in features.half().cpu().numpy()]

    @abstractmethod
    def _features(self, pixels: Tensor) -> Tensor:
        """Bytes (B, 3, height, width) to features (B, R, D)."""


def standardize(pixels: Tensor, mean: Sequence[float] = IMAGENET_MEAN, std: Sequence[float] = IMAGENET_STD) -> Tensor:
    scaled = pixels / 255
    return (scaled - scaled.new_tensor(mean)[:, None, None]) / scaled.new_tensor(std)[:, None, None]


def as_map(patches: Tensor) -> Tensor:
    """(B, side * side, D) to (B, D, side, side)."""
    side = math.isqrt(patches.size(1))
    return patches.transpose(1, 2).unflatten(2, (side, side))


def to_grid(feature_map: Tensor) -> Tensor:
    """(B, D, height, width) averaged to (B, 36, D), row by row."""
    return F.adaptive_avg_pool2d(feature_map.float(), GRID).flatten(2).transpose(1, 2)


def pooled_and_grid(pooled: Tensor, patches: Tensor) -> Tensor:
    return torch.cat([pooled.float().unsqueeze(1), to_grid(as_map(patches))], dim=1)

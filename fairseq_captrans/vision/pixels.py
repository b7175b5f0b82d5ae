"""An encoder without weights, for demos and tests."""

from __future__ import annotations

import numpy as np
from PIL import Image

GRID = 4
PATCH = 8


class PixelEncoder:
    """16 regions of width 200: an 8 x 8 patch of a thumbnail, then the patch's row and column, one-hot."""

    def resize(self, image: Image.Image) -> np.ndarray:
        return np.asarray(image.resize((GRID * PATCH, GRID * PATCH), Image.Resampling.BOX))

    def encode(self, pixels: np.ndarray) -> np.ndarray:
        ink = 1 - pixels.reshape(-1, GRID, PATCH, GRID, PATCH, 3) / 255
        patches = ink.swapaxes(2, 3).reshape(len(pixels), GRID * GRID, -1)
        rows, columns = np.divmod(np.arange(GRID * GRID), GRID)
        # Scaled up, or two numbers would be lost among 192.
        places = 4 * np.concatenate([np.eye(GRID)[rows], np.eye(GRID)[columns]], axis=1)
        return np.concatenate([patches, np.tile(places, (len(pixels), 1, 1))], axis=2).astype(np.float16)

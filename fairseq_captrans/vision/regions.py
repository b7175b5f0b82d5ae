"""What an encoder makes of a photo."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Regions(NamedTuple):
    features: np.ndarray  # (R, D) in half precision
    boxes: np.ndarray | None = None  # (R, 4): left, top, right, bottom, as shares of the upright photo

"""What a tower is shown while it is converted. No photo of the user's takes part, so every conversion is alike."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

PICTURES = 6
SENTENCES = (
    "a brown dog runs across a meadow with a stick in its mouth.",
    "two women in aprons sell fish at a crowded market while a child watches them from a bicycle.",
    "sunset",
    "the committee will vote on the 3 proposals next tuesday, won't it?",
    "an old map of the harbour, drawn in ink",
    "ein mann mit rotem helm klettert an einer felswand.",
    "des enfants jouent au ballon sur la plage",
    "a plate of noodles, a glass of water and a phone on a wooden table.",
)


def drawn_pictures(side: int) -> np.ndarray:
    """(PICTURES, side, side, 3): shapes of all sizes that hide each other, with flat, sharp and blurred parts."""
    random, pictures = np.random.default_rng(0), []
    for number in range(PICTURES):
        picture = Image.fromarray(random.integers(0, 256, (2, 2, 3), np.uint8)).resize((2 * side, 2 * side))
        draw = ImageDraw.Draw(picture)
        for radius in np.sort(side / 2 * random.random(4 * 3**number) ** (1 + 2 * number) + 2)[::-1]:
            centre = random.random(2) * 2 * side
            colour = tuple((random.integers(0, 256) + random.normal(0, 35, 3)).clip(0, 255).astype(int))
            if random.random() < 0.5:
                draw.circle(tuple(centre), radius, colour)
            else:
                draw.polygon((centre + random.normal(0, radius, (4, 2))).ravel().tolist(), colour)
        sharp = np.asarray(picture.filter(ImageFilter.GaussianBlur(number % 3)).reduce(2))
        pictures.append((sharp + random.normal(0, 4 * (number % 2), sharp.shape)).clip(0, 255).astype(np.uint8))
    return np.stack(pictures)

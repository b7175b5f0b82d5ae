"""Which photos are like a photo, and which sentences fit it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from fairseq_captrans.vision.encoder_names import leads_with_pooled

PHOTOS_AT_A_TIME = 1000
CAPTIONS_THAT_TEST_THE_TOWER = 100
FEWEST_CAPTIONS_THAT_TEST_IT = 10  # with two, a tower that reads nothing would pass every other time
LEAST_TRUST = 0.2  # less may be chance
LEAST_FIT = 0.06  # a cosine

Embed = Callable[[Sequence[str]], np.ndarray]


def whole_photos(features: Iterable[ArrayLike], encoder: str) -> np.ndarray:
    """From each photo's regions, (R, D), to one vector for it: (photos, D)."""
    pooled, photos = leads_with_pooled(encoder), (np.asarray(regions) for regions in features)
    return np.array([(regions[:1] if pooled else regions).mean(axis=0, dtype=np.float32) for regions in photos])


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)


def trust_in_tower(embed: Embed, photos: np.ndarray, captions: Sequence[str]) -> float:
    """From 0 to 1: how far above chance each photo ranks its own caption, in a sample of the user's captions.

    The tower was trained on English, but reads some other languages fairly well. This finds out how well.
    """
    if len(captions) < FEWEST_CAPTIONS_THAT_TEST_IT:
        return 0.0
    sample = np.linspace(0, len(captions) - 1, min(len(captions), CAPTIONS_THAT_TEST_THE_TOWER), dtype=int)
    photos = unit(photos[sample])
    fits = (photos - photos.mean(axis=0)) @ embed([captions[number] for number in sample]).T
    ranks = (fits >= fits.diagonal()[:, None]).sum(axis=1)
    by_chance = np.mean(1 / np.arange(1, len(sample) + 1))
    trust = float((np.mean(1 / ranks) - by_chance) / max(1 - by_chance, 1e-9))
    return trust if trust >= LEAST_TRUST else 0.0


def neighbours(
    photos: np.ndarray, captioned: np.ndarray, count: int, sentences: np.ndarray | None = None, trust: float = 0.0
) -> np.ndarray:
    """For each photo, the rows of `captioned` that are most like it, the closest first.

    `sentences` are the tower's vectors of their captions. How well those fit the photo counts by `trust`.
    """
    centre = unit(np.concatenate([photos, captioned])).mean(axis=0)  # what all photos share tells nothing
    photos, keys = unit(unit(photos) - centre), unit(unit(captioned) - centre)
    if sentences is not None:
        sample = photos[:PHOTOS_AT_A_TIME]
        spreads = [(sample @ side.T).std().clip(min=1e-12) for side in (keys, sentences)]
        keys = (1 - trust) * keys / spreads[0] + trust * sentences / spreads[1]
    return closest(photos, keys, count)


def fitting_sentences(photos: np.ndarray, sentences: np.ndarray, count: int) -> list[list[int]]:
    """For each photo, up to `count` rows of `sentences` that fit it, the best first."""
    photos = unit(photos)
    # With all of the mean photo, a sentence that suits any photo would win them all. With none, long ones would.
    best = closest(photos - photos.mean(axis=0) / 2, sentences, count)
    return [rows[fits(photo, sentences[rows])].tolist() for photo, rows in zip(photos, best, strict=True)]


def fits(photos: np.ndarray, sentences: np.ndarray) -> np.ndarray:
    """Whether each sentence may describe its photo."""
    return (unit(photos) * sentences).sum(axis=-1) >= LEAST_FIT


def closest(queries: np.ndarray, keys: np.ndarray, count: int) -> np.ndarray:
    """For each query, the rows of `keys` with the largest dot products, in order."""
    best = []
    for start in range(0, len(queries), PHOTOS_AT_A_TIME):
        scores = queries[start : start + PHOTOS_AT_A_TIME] @ keys.T
        top = np.argpartition(-scores, min(count, len(keys)) - 1, axis=1)[:, :count]
        best.append(np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1), kind="stable"), 1))
    return np.concatenate(best)

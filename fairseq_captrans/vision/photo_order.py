"""Which photos a speaker should caption first: those that stand for many others, and are unlike any with a caption."""

from __future__ import annotations

import hashlib
import heapq
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice

import numpy as np

from fairseq_captrans.support.parallel import chunks
from fairseq_captrans.vision.similarity import PHOTOS_AT_A_TIME, unit

POOL = 3000  # photos that are compared, each with each


def shuffled(names: Iterable[str]) -> list[str]:
    """A random order that depends on each name alone, so that it survives a restart and new photos."""
    return sorted(names, key=lambda name: hashlib.blake2s(name.encode(errors="surrogatepass")).digest())


def teaching_order(
    names: Iterable[str], vectors: Mapping[str, np.ndarray], captioned: Collection[str]
) -> Iterator[str]:
    """Every name that is not `captioned`, the most instructive first. Only what is taken is computed.

    `vectors` has those of `whole_photos` for the photos that are encoded so far. The first `POOL` of those in
    `shuffled` order are put in order, and all other photos follow as shuffled.
    """
    done = set(captioned)
    waiting = shuffled(set(names) - done)
    pool = list(islice((name for name in waiting if name in vectors), POOL))
    if pool:
        known = (vectors[name] for name in done if name in vectors)
        yield from (pool[row] for row in _by_coverage(np.array([vectors[name] for name in pool], np.float32), known))
    ordered = set(pool)
    yield from (name for name in waiting if name not in ordered)


def _by_coverage(photos: np.ndarray, captioned: Iterable[np.ndarray]) -> Iterator[int]:
    """Greedy facility location. A photo is covered as far as the captioned photo most like it resembles it, and the
    next row is the one that adds most to the coverage of the others."""
    centre = unit(photos).mean(axis=0)  # what all photos share tells nothing
    photos = unit(unit(photos) - centre)
    covered = np.zeros(len(photos), np.float32)
    for some in chunks(captioned, PHOTOS_AT_A_TIME):
        covered = np.maximum(covered, (unit(unit(np.array(some, np.float32)) - centre) @ photos.T).max(axis=0))
    likeness = photos @ photos.T
    np.fill_diagonal(likeness, 0)  # or an oddity would be worth asking for, since nothing else covers it

    def place(row: int) -> tuple[float, int]:
        return -float((likeness[row] - covered).clip(min=0).sum()), row

    queue = sorted(map(place, range(len(photos))))
    while queue:
        # Gains only shrink, so a row that still leads once its own is brought up to date is the best.
        _, row = heapq.heappop(queue)
        if queue and (fresh := place(row)) > queue[0]:
            heapq.heappush(queue, fresh)
        else:
            yield row
            covered = np.maximum(covered, likeness[row])
            covered[row] = 1

"""Encoding photos in the background, to put those that teach most at the head of the queue."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from functools import cached_property
from itertools import islice

import numpy as np

from fairseq_captrans.formats.review_table import BY_A_PERSON, OPEN, UNREVIEWED
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.parallel import chunks
from fairseq_captrans.support.progress import say
from fairseq_captrans.vision.encoders import Encoder, load_encoder
from fairseq_captrans.vision.feature_cache import FeatureCache
from fairseq_captrans.vision.photo_order import POOL, teaching_order
from fairseq_captrans.vision.similarity import whole_photos
from fairseq_captrans.workflows.reviewing.album import Album
from fairseq_captrans.workflows.reviewing.queue import EARLIER, Queue

FEWEST_WORTH_ORDERING = 100  # a speaker gets to all of a smaller number
CHOSEN_AT_A_TIME = 60
SECONDS_BETWEEN_CHOICES = 20
SECONDS_FOR_THE_PAGE = 3  # to open, before loading the encoder slows every thread
BATCH_SIZE = 4  # small, since the page and the model's suggestions share the processor


class Chooser:
    """`states` gives a copy of each photo's state. Features go to the cache, where training finds them."""

    def __init__(self, queue: Queue, album: Album, encoder: str, states: Callable[[], dict[str, str]]) -> None:
        self._queue, self._album, self._encoder_name, self._states = queue, album, encoder, states
        self._vectors: dict[str, np.ndarray] = {}
        self._tried: set[str] = set()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)  # a download cannot be told to stop
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join(10)

    def _work(self) -> None:
        chosen_for = None
        self._closed.wait(SECONDS_FOR_THE_PAGE)
        try:
            while not self._closed.is_set():
                until, (waiting, captioned) = time.monotonic() + SECONDS_BETWEEN_CHOICES, self._photos()
                if len(waiting) >= FEWEST_WORTH_ORDERING or self._vectors:
                    self._encode([*captioned[:POOL], *waiting], until)
                if chosen_for != (now := (len(self._vectors), waiting, captioned)):
                    order = teaching_order(waiting, self._vectors, captioned)
                    self._queue.chosen, chosen_for = list(islice(order, CHOSEN_AT_A_TIME)), now
                self._closed.wait(until - time.monotonic())
        except Exception as error:  # such as an encoder that cannot be downloaded
            say(f"warning: photos are asked for in random order, since they cannot be compared: {error}")

    def _photos(self) -> tuple[list[str], list[str]]:
        """Those that are asked for next, and those with a person's caption."""
        states, order = self._states(), self._queue.order
        wanted = OPEN if OPEN in states.values() else UNREVIEWED
        waiting = list(islice((photo for photo in order if states[photo] == wanted), POOL))
        return waiting, [photo for photo in order if states[photo] in (*BY_A_PERSON, EARLIER)]

    def _encode(self, names: list[str], until: float) -> None:
        for batch in chunks([name for name in names if name not in self._tried], BATCH_SIZE):
            if self._closed.is_set() or time.monotonic() > until:
                return
            self._tried.update(batch)
            outcomes = self._cache.encode([self._album.photo(name) for name in batch], lambda: self._encoder)
            for name, regions in zip(batch, outcomes, strict=True):
                if not isinstance(regions, UserError):
                    self._vectors[name] = whole_photos([regions.features], self._encoder_name)[0]

    @cached_property
    def _cache(self) -> FeatureCache:
        return FeatureCache(self._encoder_name)

    @cached_property
    def _encoder(self) -> Encoder:
        return load_encoder(self._encoder_name)

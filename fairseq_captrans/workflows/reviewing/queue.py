"""Which photos each open page asks for next."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from itertools import chain

from fairseq_captrans.formats.review_table import OPEN, UNDECIDED, UNREVIEWED
from fairseq_captrans.vision.photo_order import shuffled
from fairseq_captrans.workflows.reviewing.album import Album

EARLIER = "earlier"  # the state of a photo that has a person's caption in another file
HAND = 4  # photos that a page holds: the one that it shows, and those that it loads ahead
SECONDS_HELD = 1800


class Queue:
    def __init__(self, album: Album, *, by_name: bool) -> None:
        self.chosen: list[str] = []
        """These come first."""
        self.order = list(album.names) if by_name else shuffled(album.names)
        self._hands: dict[str, tuple[float, list[str]]] = {}

    def hand(self, page: str, states: Mapping[str, str]) -> list[str]:
        """A page keeps its photos until they are decided on. Another page gets them only when no others are left."""
        now = time.monotonic()
        self._hands = {key: hand for key, hand in self._hands.items() if now - hand[0] < SECONDS_HELD}
        hand = [photo for photo in self._hands.pop(page, (0, []))[1] if states[photo] in UNDECIDED]
        held = {photo for _, photos in self._hands.values() for photo in photos}
        for photo in self._waiting(states):
            if len(hand) == HAND:
                break
            if photo not in held and photo not in hand:
                hand.append(photo)
        hand = hand or sorted(photo for photo in held if states[photo] in UNDECIDED)[:1]
        self._hands[page] = now, hand
        return hand

    def _waiting(self, states: Mapping[str, str]) -> Iterator[str]:
        """A photo without any caption needs the speaker more than one with a machine's."""
        for state in (OPEN, UNREVIEWED):
            yield from (photo for photo in chain(self.chosen, self.order) if states[photo] == state)

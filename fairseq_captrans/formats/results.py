"""What a model says of a photo."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True, eq=False)
class Attention:
    """Every row sums to 1. Tokens are the dictionary's own, subword marks included, and the last is "</s>"."""

    tokens: list[str]
    pivot_tokens: list[str] | None
    """None where the method has no pivot; `to_pivot` and `pivot_to_regions` alike."""
    to_pivot: np.ndarray | None
    """(tokens, pivot tokens)"""
    to_regions: np.ndarray
    """(tokens, regions). For a translator, which never sees the photo, `to_pivot @ pivot_to_regions`."""
    pivot_to_regions: np.ndarray | None
    """(pivot tokens, regions)"""


class Candidate(NamedTuple):
    caption: str
    score: float


@dataclass(frozen=True)
class Caption:
    caption: str
    pivot: str | None
    """The sentence that `caption` translates; None where the method has none."""
    score: float
    """The caption's mean log-probability a token."""
    n_best: tuple[Candidate, ...] = field(default=(), compare=False, repr=False)
    """The different captions that the search found, best first, and so beginning with `caption`."""
    attention: Attention | None = field(default=None, compare=False, repr=False)
    """Only on request."""
    log_probability: float = field(default=0.0, compare=False, repr=False)
    """Of the whole caption, given the pivot where there is one."""
    confidence: float | None = field(default=None, compare=False)
    """From 0 to 1, for sorting a model's captions; it is no probability. `Captioner` always gives one."""

    def as_json(self) -> dict[str, str | float | None]:
        sureness = {} if self.confidence is None else {"confidence": self.confidence}
        return {"caption": self.caption, "pivot": self.pivot, "score": self.score, **sureness}

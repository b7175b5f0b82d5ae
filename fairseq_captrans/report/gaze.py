"""Attention as a page shows it: between whole words, and on boxes of the photo."""

from __future__ import annotations

import base64
import math
from itertools import pairwise
from typing import Any

import numpy as np

from fairseq_captrans.formats.results import Caption
from fairseq_captrans.text.subwords import MARK, tokens_to_text
from fairseq_captrans.text.words import without_leftovers


def gaze(caption: Caption, *, on_grid: bool) -> dict[str, Any]:
    """The caption and its pivot as lists of words, each with the space before it, and the weights of each word."""
    attention = caption.attention
    assert attention is not None
    words, of_tokens = _words(caption.caption, attention.tokens)
    found = {"caption": words, "toRegions": _packed(_mean(of_tokens) @ attention.to_regions, on_grid)}
    if caption.pivot is not None and attention.pivot_tokens is not None:
        found["pivot"], of_pivot_tokens = _words(caption.pivot, attention.pivot_tokens)
        found["toPivot"] = _packed(_mean(of_tokens) @ attention.to_pivot @ of_pivot_tokens.T)
        found["pivotToRegions"] = _packed(_mean(of_pivot_tokens) @ attention.pivot_to_regions, on_grid)
    return found


def grid_side(regions: int) -> int:
    """A grid encoder may put one region for the whole photo first."""
    return math.isqrt(regions)


def _words(text: str, tokens: list[str]) -> tuple[list[str], np.ndarray]:
    """Pieces that join to `text`, and for each a row that is 1 at its tokens. The last token, "</s>", is nobody's."""
    last = len(tokens) - 1
    ends = [end for end in range(1, last + 1) if end == last or not tokens[end - 1].endswith(MARK)]
    cuts = [0, *(_end_of(tokens[:end], text) for end in ends[:-1]), len(text)]
    owners = np.zeros((len(cuts) - 1, len(tokens)))
    for word, (start, end) in enumerate(pairwise([0, *ends])):
        owners[word, start:end] = 1
    return [text[start:end] for start, end in pairwise(cuts)], owners


def _end_of(tokens: list[str], text: str) -> int:
    """Where in `text` its first `tokens` end. Spaces do not count: adopted tokens have others than the text."""
    signs = len(without_leftovers(f"{tokens_to_text(tokens)} ").replace(" ", ""))
    return [0, *(place for place, sign in enumerate(text, 1) if sign != " ")][: signs + 1][-1]


def _mean(owners: np.ndarray) -> np.ndarray:
    return owners / owners.sum(axis=1, keepdims=True).clip(min=1)


def _packed(weights: np.ndarray, on_grid: bool = False) -> str:
    """One byte a weight, row by row, with each row's largest as 255."""
    if on_grid and weights.shape[1] > (cells := grid_side(weights.shape[1]) ** 2):
        weights = weights[:, 1:] + weights[:, :1] / cells
    scaled = 255 * weights / weights.max(axis=1, keepdims=True).clip(min=1e-12)
    return base64.b64encode(scaled.round().astype(np.uint8).tobytes()).decode()

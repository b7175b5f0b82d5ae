"""Where a model looked as it wrote each token."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from fairseq_captrans.decoding.beam import Hypothesis
from fairseq_captrans.decoding.pivot import Decoded, as_source
from fairseq_captrans.modules.encoders import DualEncoder
from fairseq_captrans.modules.network import Network, Source, attention_weights

if TYPE_CHECKING:
    from fairseq_captrans.inference.trained import TrainedModel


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


@torch.no_grad()
def attention_of(trained: TrainedModel, features: list[Tensor], decoded: list[Decoded]) -> list[Attention]:
    """The attention of each photo's best caption. `decoded` is what the model made of `features`, each (R, D)."""
    from fairseq_captrans.data.examples import pad

    if not features:
        return []
    model, dictionaries = trained.model, trained.text.dictionaries
    photos, lengths = (tensor.to(trained.device) for tensor in pad(features))
    captions = [found.hypotheses[0] for found in decoded]
    pivots = [found.pivot for found in decoded if found.pivot is not None]
    spelt = [[dictionaries[trained.role][index] for index in caption.tokens] for caption in captions]
    if not pivots:
        weights = _follow(model.network, photos, lengths, captions, trained.device)
        return [
            Attention(tokens, None, None, _on_regions(own, len(photo)), None)
            for tokens, own, photo in zip(spelt, weights, features, strict=True)
        ]

    sentences, token_counts = as_source(pivots, trained.device)
    sees_photo = isinstance(model.network.encoder, DualEncoder)
    source: Source = (photos, sentences) if sees_photo else sentences
    source_lengths: Source = (lengths, token_counts) if sees_photo else token_counts
    first_stage = _follow(model.captioner, photos, lengths, pivots, trained.device)
    second_stage = _follow(model.network, source, source_lengths, captions, trained.device)
    attentions = []
    for tokens, pivot, first, second, photo in zip(spelt, pivots, first_stage, second_stage, features, strict=True):
        pivot_to_regions = _on_regions(first, len(photo))
        to_pivot = second[:, -sentences.size(1) :][:, : len(pivot.tokens)]  # dual attention has the photo's first
        to_regions = second[:, : len(photo)] if sees_photo else to_pivot @ pivot_to_regions
        pivot_tokens = [dictionaries["pivot"][index] for index in pivot.tokens]
        attentions.append(Attention(tokens, pivot_tokens, to_pivot, to_regions, pivot_to_regions))
    return attentions


def _follow(
    network: Network, source: Source, lengths: Source, sentences: list[Hypothesis], device: torch.device
) -> list[np.ndarray]:
    """Teacher forcing: each sentence's weights (T, S), where S still has the batch's padding."""
    target, token_counts = as_source(sentences, device)
    weights = attention_weights(network.follow(source, lengths, target)).float().cpu().numpy()
    return [own[:count].copy() for own, count in zip(weights, token_counts.tolist(), strict=True)]


def _on_regions(weights: np.ndarray, regions: int) -> np.ndarray:
    """A captioner that reads only the mean of the regions has one weight, which they share."""
    return np.repeat(weights / regions, regions, axis=1) if weights.shape[1] == 1 else weights[:, :regions]

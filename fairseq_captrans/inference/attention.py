"""Where a model looked as it wrote each token."""

from __future__ import annotations

from typing import TYPE_CHECKING

from torch import Tensor

from fairseq_captrans.decoding.attention import weights_of
from fairseq_captrans.decoding.pivot import Decoded
from fairseq_captrans.formats.results import Attention

if TYPE_CHECKING:
    from fairseq_captrans.inference.trained import TrainedModel


def attention_of(trained: TrainedModel, photos: Tensor, lengths: Tensor, decoded: list[Decoded]) -> list[Attention]:
    """The attention of each photo's best caption. `decoded` is what the model made of this batch."""
    dictionaries, captions = trained.text.dictionaries, [found.hypotheses[0].tokens for found in decoded]
    pivots = [found.pivot for found in decoded if found.pivot is not None]
    weights = weights_of(trained.model.systems[0], photos, lengths, pivots, captions)
    return [
        Attention(
            tokens=[dictionaries[trained.role][index] for index in caption],
            pivot_tokens=None if found.pivot is None else [dictionaries["pivot"][index] for index in found.pivot],
            to_pivot=None if own.to_pivot is None else own.to_pivot.numpy(),
            to_regions=own.to_source.numpy(),
            pivot_to_regions=None if own.pivot_to_source is None else own.pivot_to_source.numpy(),
        )
        for caption, found, own in zip(captions, decoded, weights, strict=True)
    ]

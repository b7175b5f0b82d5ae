"""What turns a photo's regions, or a sentence, into something to attend to."""

from __future__ import annotations

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairseq_captrans.modules.dropout import Dropout
from fairseq_captrans.modules.gru import read_by_steps, read_packed, read_unpadded
from fairseq_captrans.modules.modes import is_exporting


class Encoding(NamedTuple):
    values: Tensor  # (B, S, H)
    padding: Tensor  # (B, S), true past a row's length
    summary: Tensor  # (B, H), from which the decoder's first state comes


class DualEncoding(NamedTuple):
    photo: Encoding
    pivot: Encoding
    summary: Tensor  # (B, 2H)


def padding_mask(lengths: Tensor, size: int) -> Tensor:
    return torch.arange(size, device=lengths.device) >= lengths.unsqueeze(1)


def word_embedding(vocabulary_size: int, width: int) -> nn.Embedding:
    """Rows of length 1, which suits an output layer tied to it. A network reads them through `amplify`."""
    embedding = nn.Embedding(vocabulary_size, width)
    nn.init.normal_(embedding.weight, std=width**-0.5)
    return embedding


def amplify(embedded: Tensor) -> Tensor:
    """Bring embeddings to unit variance. Fainter words leave the attention with nothing to tell them apart by."""
    return embedded * embedded.size(-1) ** 0.5


class RegionEncoder(nn.Module):
    """Brings each region to the decoder's width. The summary is the mean of a photo's real regions.

    With `one_vector` the mean comes first, and is the only region: Gu et al.'s captioner has nothing to attend to.
    """

    def __init__(
        self,
        feature_width: int,
        width: int,
        *,
        dropout: float,
        feature_dropout: float,
        normalize: bool,
        one_vector: bool = False,
    ) -> None:
        super().__init__()
        self.normalize, self.one_vector = normalize, one_vector
        self.feature_dropout = Dropout(feature_dropout)
        self.projection = nn.Linear(feature_width, width)
        self.dropout = Dropout(dropout)

    def forward(self, features: Tensor, lengths: Tensor) -> Encoding:
        """`features` (B, R, D) are padded on the right, in any floating-point precision."""
        features = features.to(self.projection.weight.dtype)
        if self.one_vector:
            features, lengths = _mean(features, lengths).unsqueeze(1), torch.ones_like(lengths)
        if self.normalize:
            features = F.layer_norm(features, features.shape[-1:])
        values = self.dropout(self.projection(self.feature_dropout(features)).relu())  # (B, R, H)
        return Encoding(values, padding_mask(lengths, features.size(1)), _mean(values, lengths))


class SentenceEncoder(nn.Module):
    """A bidirectional GRU. Its directions are added, so that its last state has the width of the decoder's first."""

    def __init__(self, vocabulary_size: int, width: int, *, dropout: float, one_vector: bool = False) -> None:
        """With `one_vector` the decoder sees the last state alone, and so cannot copy word for word."""
        super().__init__()
        self.one_vector = one_vector
        self.embedding = word_embedding(vocabulary_size, width)
        self.gru = nn.GRU(width, width, batch_first=True, bidirectional=True)
        self.dropout = Dropout(dropout)

    def forward(self, source: Tensor, lengths: Tensor) -> Encoding:
        """`source` is padded on the right: token ids (B, S), or their embeddings (B, S, H)."""
        embedded = self.dropout(amplify(source if source.is_floating_point() else self.embedding(source)))
        padding = padding_mask(lengths, source.size(1))
        read = read_by_steps if source.device.type == "cpu" else read_packed
        values, last = (read_unpadded if is_exporting() else read)(self.gru, embedded, lengths)
        if self.one_vector:
            return Encoding(last.unsqueeze(1), padding[:, :1], last)
        return Encoding(values, padding, last)


class DualEncoder(nn.Module):
    def __init__(self, photo: RegionEncoder, pivot: SentenceEncoder) -> None:
        super().__init__()
        self.photo, self.pivot = photo, pivot

    def forward(self, source: tuple[Tensor, Tensor], lengths: tuple[Tensor, Tensor]) -> DualEncoding:
        """Each argument is a pair: the photos', then the pivot captions'."""
        photo, pivot = self.photo(source[0], lengths[0]), self.pivot(source[1], lengths[1])
        return DualEncoding(photo, pivot, torch.cat([photo.summary, pivot.summary], dim=1))


def _mean(regions: Tensor, lengths: Tensor) -> Tensor:
    real = ~padding_mask(lengths, regions.size(1))
    return torch.bmm(real.unsqueeze(1).to(regions.dtype), regions).squeeze(1) / lengths.unsqueeze(1)

"""What turns a photo's regions, or a sentence, into something to attend to."""

from __future__ import annotations

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairseq_captrans.modules.dropout import Dropout
from fairseq_captrans.modules.gru import read_by_steps, read_packed


class Encoding(NamedTuple):
    values: Tensor  # (B, S, H)
    padding: Tensor  # (B, S), true past a row's length
    summary: Tensor  # (B, H), from which the decoder's first state comes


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
    """Brings each region to the decoder's width. The summary is the mean of a photo's real regions."""

    def __init__(
        self, feature_width: int, width: int, *, dropout: float, feature_dropout: float, normalize: bool
    ) -> None:
        super().__init__()
        self.normalize = normalize
        self.feature_dropout = Dropout(feature_dropout)
        self.projection = nn.Linear(feature_width, width)
        self.dropout = Dropout(dropout)

    def forward(self, features: Tensor, lengths: Tensor) -> Encoding:
        """`features` (B, R, D) are padded on the right, in any floating-point precision."""
        features = features.to(self.projection.weight.dtype)
        if self.normalize:
            features = F.layer_norm(features, features.shape[-1:])
        values = self.dropout(self.projection(self.feature_dropout(features)).relu_())  # (B, R, H)
        padding = padding_mask(lengths, features.size(1))
        total = torch.bmm((~padding).unsqueeze(1).to(values.dtype), values).squeeze(1)
        return Encoding(values, padding, total / lengths.unsqueeze(1))


class SentenceEncoder(nn.Module):
    """A bidirectional GRU. Its directions are added, so that its last state has the width of the decoder's first."""

    def __init__(self, vocabulary_size: int, width: int, *, dropout: float) -> None:
        super().__init__()
        self.embedding = word_embedding(vocabulary_size, width)
        self.gru = nn.GRU(width, width, batch_first=True, bidirectional=True)
        self.dropout = Dropout(dropout)

    def forward(self, source: Tensor, lengths: Tensor) -> Encoding:
        """`source` is padded on the right: token ids (B, S), or their embeddings (B, S, H)."""
        embedded = self.dropout(amplify(source if source.is_floating_point() else self.embedding(source)))
        padding = padding_mask(lengths, source.size(1))
        read = read_by_steps if source.device.type == "cpu" else read_packed
        values, last = read(self.gru, embedded, lengths)
        return Encoding(values, padding, last)

"""What turns a photo's regions, or a sentence, into something to attend to."""

from __future__ import annotations

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from fairseq_captrans.modules.dropout import Dropout


class Encoding(NamedTuple):
    values: Tensor  # (B, S, width)
    padding: Tensor  # (B, S), true past a row's length
    summary: Tensor  # (B, width), from which the decoder's first state comes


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

    def __init__(self, feature_width: int, width: int, *, dropout: float, normalize: bool) -> None:
        super().__init__()
        self.width = width
        self.normalize = normalize
        self.projection = nn.Linear(feature_width, width)
        self.dropout = Dropout(dropout)

    def forward(self, features: Tensor, lengths: Tensor) -> Encoding:
        """`features` (B, R, D) are padded on the right, in any floating-point precision."""
        features = features.to(self.projection.weight.dtype)
        if self.normalize:
            features = F.layer_norm(features, features.shape[-1:])
        values = self.dropout(self.projection(features).relu_())  # (B, R, H)
        padding = padding_mask(lengths, features.size(1))
        total = torch.bmm((~padding).unsqueeze(1).to(values.dtype), values).squeeze(1)
        return Encoding(values, padding, total / lengths.unsqueeze(1))


class SentenceEncoder(nn.Module):
    """A bidirectional GRU. The summary joins each direction's state after the sentence's own last word."""

    def __init__(self, vocabulary_size: int, embedding_width: int, direction_width: int, *, dropout: float) -> None:
        super().__init__()
        self.width = 2 * direction_width
        self.embedding = word_embedding(vocabulary_size, embedding_width)
        self.gru = nn.GRU(embedding_width, direction_width, batch_first=True, bidirectional=True)
        self.dropout = Dropout(dropout)

    def forward(self, source: Tensor, lengths: Tensor) -> Encoding:
        """`source` is padded on the right: token ids (B, S), or their embeddings (B, S, H)."""
        embedded = self.dropout(amplify(source if source.is_floating_point() else self.embedding(source)))
        # Packed, so that the backward direction starts at the last word and never reads padding.
        packed = pack_padded_sequence(embedded, lengths.cpu(), batch_first=True, enforce_sorted=False)
        states, last = self.gru(packed)
        values, _ = pad_packed_sequence(states, batch_first=True, total_length=source.size(1))
        return Encoding(values, padding_mask(lengths, source.size(1)), torch.cat([last[0], last[1]], dim=1))

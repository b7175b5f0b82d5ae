"""Photo to pivot to target."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from fairseq_captrans.decoding.beam import Hypothesis, Search, beam_search
from fairseq_captrans.modules.encoders import DualEncoder
from fairseq_captrans.modules.network import Network, Source
from fairseq_captrans.modules.symbols import PAD


class Decoded(NamedTuple):
    hypotheses: list[Hypothesis]  # best first
    pivot: Hypothesis | None = None  # the sentence that they translate, in a system of two stages


def decode_through_pivot(
    captioner: Network, second: Network, features: Tensor, lengths: Tensor, search: Search
) -> list[Decoded]:
    """Search for each photo's best pivot sentence, then for what `second` makes of that sentence."""
    pivots, source, source_lengths = find_pivots(captioner, second, features, lengths, search)
    found = beam_search(second, source, source_lengths, search)
    return [Decoded(hypotheses, pivot) for hypotheses, pivot in zip(found, pivots, strict=True)]


def find_pivots(
    captioner: Network, second: Network, features: Tensor, lengths: Tensor, search: Search
) -> tuple[list[Hypothesis], Source, Source]:
    """The best pivots, and the source and lengths that `second` takes: a translator, or a reader of the photo too."""
    pivots = [hypotheses[0] for hypotheses in beam_search(captioner, features, lengths, search)]
    tokens, token_counts = as_source(pivots, features.device)
    if isinstance(second.encoder, DualEncoder):
        return pivots, (features, tokens), (lengths, token_counts)
    return pivots, tokens, token_counts


def as_source(sentences: list[Hypothesis], device: torch.device) -> tuple[Tensor, Tensor]:
    """Tokens (B, S) and lengths (B,), in the form of gold sentences."""
    tokens = [torch.tensor(sentence.tokens) for sentence in sentences]
    lengths = torch.tensor([len(sentence) for sentence in tokens])
    return pad_sequence(tokens, batch_first=True, padding_value=PAD).to(device), lengths.to(device)

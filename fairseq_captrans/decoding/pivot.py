"""From a photo to its caption: directly or through a pivot sentence, by one system or by several together."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from fairseq_captrans.decoding.bans import Vocabulary
from fairseq_captrans.decoding.beam import Hypothesis, beam_search
from fairseq_captrans.decoding.options import Search
from fairseq_captrans.decoding.predictors import Reading
from fairseq_captrans.decoding.sampling import chance_for
from fairseq_captrans.modules.encoders import DualEncoder
from fairseq_captrans.modules.network import Network
from fairseq_captrans.modules.symbols import PAD


class Decoded(NamedTuple):
    hypotheses: list[Hypothesis]  # best first
    pivot: list[int] | None = None  # the tokens of the sentence that the best one translates


class System(NamedTuple):
    """`writer` writes the output. With a `captioner`, it reads that one's pivot sentence."""

    writer: Network
    captioner: Network | None = None
    vocabulary: Vocabulary | None = None  # the writer's
    pivot_vocabulary: Vocabulary | None = None
    weight: float = 1.0  # in an ensemble

    @property
    def sees_both(self) -> bool:
        return isinstance(self.writer.encoder, DualEncoder)

    def reading(self, source: Tensor, lengths: Tensor, pivots: Sequence[list[int]] = ()) -> Reading:
        """What `writer` reads of a batch and of its pivots."""
        if self.captioner is None:
            return Reading(self.writer, source, lengths, self.weight)
        tokens, token_counts = as_batch(pivots, source.device)
        if self.sees_both:
            return Reading(self.writer, (source, tokens), (lengths, token_counts), self.weight)
        return Reading(self.writer, tokens, token_counts, self.weight)


def decode(
    systems: Sequence[System], source: Tensor, lengths: Tensor, search: Search, prefixes: Tensor | None = None
) -> list[Decoded]:
    """Several systems are an ensemble: their captioners agree on one pivot, and their writers on one output."""
    pivots = best_pivots(systems, source, lengths, search)
    found = best_outputs(systems, source, lengths, pivots, search, prefixes)
    return list(map(Decoded, found, pivots) if pivots else map(Decoded, found))


def best_outputs(
    systems: Sequence[System],
    source: Tensor,
    lengths: Tensor,
    pivots: Sequence[list[int]],
    search: Search,
    prefixes: Tensor | None = None,
) -> list[list[Hypothesis]]:
    readings = [system.reading(source, lengths, pivots) for system in systems]
    vocabulary = best_informed(system.vocabulary for system in systems)
    chance = chance_for(source, lengths, search) if search.sampling else None
    return beam_search(readings, search, vocabulary, prefixes=prefixes, chance=chance)


def best_pivots(systems: Sequence[System], features: Tensor, lengths: Tensor, search: Search) -> list[list[int]]:
    """One for each photo; or none at all, if no system has a captioner."""
    readings = captioners_reading(systems, features, lengths)
    vocabulary = best_informed(system.pivot_vocabulary for system in systems)
    return [best.tokens for best, *_ in beam_search(readings, search.for_pivot, vocabulary)] if readings else []


def captioners_reading(systems: Sequence[System], features: Tensor, lengths: Tensor) -> list[Reading]:
    return [Reading(system.captioner, features, lengths, system.weight) for system in systems if system.captioner]


def best_informed(vocabularies: Iterable[Vocabulary | None]) -> Vocabulary | None:
    """An ensemble's members share their tokens, but an older one has learnt no endings."""
    return max(filter(None, vocabularies), key=lambda vocabulary: len(vocabulary.non_final_words), default=None)


def as_batch(sentences: Sequence[list[int]], device: torch.device) -> tuple[Tensor, Tensor]:
    """Tokens (B, S) and lengths (B,), in the form of gold sentences."""
    tokens = pad_sequence(list(map(torch.tensor, sentences)), batch_first=True, padding_value=PAD)
    return tokens.to(device), torch.tensor(list(map(len, sentences)), device=device)

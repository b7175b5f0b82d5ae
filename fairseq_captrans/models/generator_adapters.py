"""The translator as fairseq's own `SequenceGenerator` wants to see it, for the stock `translation` task."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from fairseq.data import Dictionary
from fairseq.models import FairseqEncoder, FairseqIncrementalDecoder
from torch import Tensor

from fairseq_captrans.modules.network import Network
from fairseq_captrans.modules.protocol import Steps
from fairseq_captrans.modules.symbols import PAD


@dataclass
class Underway:
    """Stands for the encoder's output, which fairseq hands to every step and reorders along with the hypotheses."""

    steps: Steps[Any]
    state: Any


def pad_on_the_right(tokens: Tensor) -> Tensor:
    """The stock task pads its sources on the left."""
    return tokens.gather(1, _padding_last(tokens))


def source_attention(network: Network, src_tokens: Tensor, src_lengths: Tensor, prev_output_tokens: Tensor) -> Tensor:
    """(B, T, S), with each weight where its token stands in `src_tokens`, whichever side they are padded on."""
    weights = network.decoder(
        network.encoder(pad_on_the_right(src_tokens), src_lengths), prev_output_tokens
    ).attention()
    return torch.empty_like(weights).scatter_(2, _padding_last(src_tokens).unsqueeze(1).expand_as(weights), weights)


def _padding_last(tokens: Tensor) -> Tensor:
    return (tokens == PAD).int().argsort(dim=1, stable=True)


class EncoderAdapter(FairseqEncoder):
    def __init__(self, network: Network, dictionary: Dictionary) -> None:
        super().__init__(dictionary)
        self.network = network

    def forward(self, src_tokens: Tensor, src_lengths: Tensor) -> Underway:
        steps = self.network.steps_for_search()
        return Underway(steps, steps.start(self.network.encoder(pad_on_the_right(src_tokens), src_lengths)))

    def reorder_encoder_out(self, encoder_out: Underway, new_order: Tensor) -> Underway:
        """To fairseq, every hypothesis is a row of its own."""
        return Underway(encoder_out.steps, encoder_out.steps.select(encoder_out.state, new_order, new_order))


class DecoderAdapter(FairseqIncrementalDecoder):
    def forward(self, prev_output_tokens: Tensor, encoder_out: Underway, **unused: Any) -> tuple[Tensor, None]:
        logits, encoder_out.state = encoder_out.steps.step(encoder_out.state, prev_output_tokens[:, -1])
        return logits.unsqueeze(1), None

"""The translator as fairseq's own `SequenceGenerator` wants to see it, for the stock `translation` task."""

from __future__ import annotations

from typing import Any

from fairseq.data import Dictionary
from fairseq.models import FairseqEncoder, FairseqIncrementalDecoder
from torch import Tensor

from fairseq_captrans.modules.attention import DualMemory, Memory
from fairseq_captrans.modules.decoder import State
from fairseq_captrans.modules.network import Network
from fairseq_captrans.modules.symbols import PAD

Started = tuple[State, Memory | DualMemory]  # what `AttentionDecoder.start` gives


def pad_on_the_right(tokens: Tensor) -> Tensor:
    """The stock task pads its sources on the left."""
    return tokens.gather(1, (tokens == PAD).int().argsort(dim=1, stable=True))


class EncoderAdapter(FairseqEncoder):
    def __init__(self, network: Network, dictionary: Dictionary) -> None:
        super().__init__(dictionary)
        self.network = network

    def forward(self, src_tokens: Tensor, src_lengths: Tensor) -> Started:
        return self.network.decoder.start(self.network.encoder(pad_on_the_right(src_tokens), src_lengths))

    def reorder_encoder_out(self, encoder_out: Started, new_order: Tensor) -> Started:
        state, memory = encoder_out
        return state.select(new_order), memory.select(new_order)


class DecoderAdapter(FairseqIncrementalDecoder):
    def __init__(self, network: Network, dictionary: Dictionary) -> None:
        super().__init__(dictionary)
        self.network = network

    def forward(
        self, prev_output_tokens: Tensor, encoder_out: Started, incremental_state: dict[str, Any]
    ) -> tuple[Tensor, None]:
        first_state, memory = encoder_out
        embedded = self.network.decoder.embedding(prev_output_tokens[:, -1])
        state = incremental_state.get("state", first_state)
        stepper = self.network.stepper_for_search()
        logits, incremental_state["state"] = stepper.predict(stepper.read(embedded), state, memory)
        return logits.unsqueeze(1), None

    def reorder_incremental_state(self, incremental_state: dict[str, Any], new_order: Tensor) -> None:
        incremental_state["state"] = incremental_state["state"].select(new_order)

"""What a decoder must offer. Search, sampling, the Gumbel sample, the losses and warm starts know nothing else."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol, TypeVar

from torch import Tensor, nn

State = TypeVar("State")


class Steps(Protocol[State]):
    """Writes a batch word by word. A state holds all that its hypotheses have read and written, in any form.

    Every row has the same number K of hypotheses, which stand together. At the start, K is 1.
    """

    def start(self, encoding: Any) -> State:
        """`encoding` is what the network's encoder made of the batch."""

    def step(self, state: State, words: Tensor, embedded: Tensor | None = None) -> tuple[Tensor, State]:
        """The logits (B * K, V) of what follows `words` (B * K,), which the caller may overwrite; and the new state.

        The first word is end-of-sentence. `embedded` (B * K, H), if given, is to be read in place of the words' rows
        of `Decoder.embedding`: it equals them, and carries the gradient of the Gumbel sample.
        """

    def select(self, state: State, hypotheses: Tensor, rows: Tensor | None = None) -> State:
        """Go on with `hypotheses`, which are indices and may repeat. K may change.

        `rows` are the rows that they belong to, or None if those are still all the rows: then whatever the hypotheses
        of a row share need not be copied.
        """


class Trace(Protocol):
    """What a decoder computed as it followed given sentences."""

    def features(self) -> Tensor:
        """(B * K, T, _): all that each next word is predicted from."""

    def attention(self) -> Tensor:
        """(B * K, T, S): where it looked for each word."""


class Followed(NamedTuple):
    """A `Trace` that is just those two tensors."""

    outputs: Tensor  # (B * K, T, H)
    weights: Tensor  # (B * K, T, S)

    def features(self) -> Tensor:
        return self.outputs

    def attention(self) -> Tensor:
        return self.weights


class Decoder(Protocol):
    """A `torch.nn.Module`. The logits of a trace are `output(read_out(trace.features()))`."""

    embedding: nn.Embedding
    output: nn.Linear  # with a bias

    def __call__(self, encoding: Any, previous_tokens: Tensor) -> Trace:
        """Teacher forcing, along `previous_tokens` (B * K, T)."""

    def read_out(self, features: Tensor) -> Tensor:
        """The input of the output layer. It is apart so that the losses can spare the padding."""

    def steps(self) -> Steps[Any]:
        """For one pass over one batch; or for many, if the weights stay as they are. It may hold copies of them."""


def written_words(decoder: Decoder) -> list[Tensor]:
    """The weights that have a row for each word that it writes."""
    return [decoder.embedding.weight, decoder.output.weight, decoder.output.bias]

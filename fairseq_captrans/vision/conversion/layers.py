"""A Transformer's layers with their matrix products in int8.

Weights are rounded once. Activations are rounded as they come, to 256 levels between their least and greatest value,
so nothing is ever clipped. A few channels are far louder than the rest, and would leave them a level or two. Samples
run through each layer as it is written, to find those channels.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_captrans.vision.conversion.graph import Graph

SMOOTHING = 0.6  # SmoothQuant's alpha: how much of the channels' unevenness moves from activations to weights
NEURON_GROUPS = (1 / 48, 1 / 4)  # an MLP's neurons, the loudest first, are cut at these shares


class Affine(NamedTuple):
    """A linear layer, with `weight` (out, in), or the gain and the bias of a layer norm."""

    weight: Tensor
    bias: Tensor

    def outputs(self, chosen: Tensor | slice) -> Affine:
        return Affine(self.weight[chosen], self.bias[chosen])

    def then(self, scale: Tensor, shift: Tensor | float = 0.0) -> Affine:
        """The layer that gives `(self(x) + shift) * scale`."""
        return Affine(self.weight * (scale if self.weight.dim() == 1 else scale[:, None]), (self.bias + shift) * scale)

    def after(self, scale: Tensor, shift: Tensor) -> Affine:
        """The linear layer that gives `self((x + shift) * scale)`."""
        return Affine(self.weight * scale, self.bias + self.weight @ (shift * scale))


class Attention(NamedTuple):
    norm: Affine
    query: Affine
    key: Affine
    value: Affine
    out: Affine


class Mlp(NamedTuple):
    norm: Affine
    up: Affine
    down: Affine


class Tokens(NamedTuple):
    name: str  # in the graph, (1, tokens, D)
    samples: Tensor  # (samples, tokens, D), in fp32


class Layers:
    """Adds layers to a graph."""

    def __init__(self, graph: Graph, *, heads: int, epsilon: float, tanh_gelu: bool) -> None:
        self.graph, self.heads, self._epsilon, self._tanh_gelu = graph, heads, epsilon, tanh_gelu

    def norm(self, x: Tokens, norm: Affine) -> Tokens:
        name = self.graph("LayerNormalization", x.name, *norm, epsilon=self._epsilon)
        return Tokens(name, self._normed(x.samples, norm))

    def attention(self, x: Tokens, weights: Attention, bias: str = "") -> Tokens:
        """`bias`, (1, 1, tokens, tokens), is added to the scores."""
        normed = self._normed(x.samples, weights.norm)
        projections = [weights.query, weights.key, weights.value]
        heads = [F.linear(normed, *own).unflatten(2, (self.heads, -1)).transpose(1, 2) for own in projections]
        mixed = F.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        # Attention takes weighted means, so scaling and shifting the values does the same to what it gives.
        projections[2], [out] = smooth(weights.value, mixed, [weights.out])
        norm, projections = smooth(weights.norm, normed, projections)
        rounded = self._rounded(self.norm(x, norm).name)
        qkv = [self._product(rounded, own) for own in projections]
        name = self.graph("MultiHeadAttention", *qkv, "", "", bias, num_heads=self.heads)
        name = self.graph("Add", x.name, self._product(self._rounded(name), out))
        return Tokens(name, x.samples + F.linear(mixed, *weights.out))

    def mlp(self, x: Tokens, weights: Mlp) -> Tokens:
        """GELU cannot be scaled as `smooth` needs. So neurons are grouped by loudness, and each group rounded alone."""
        normed = self._normed(x.samples, weights.norm)
        hidden = F.gelu(F.linear(normed, *weights.up), approximate="tanh" if self._tanh_gelu else "none")
        norm, [up] = smooth(weights.norm, normed, [weights.up])
        rounded, name = self._rounded(self.norm(x, norm).name), x.name
        loudest_first = hidden.amax(dim=(0, 1)).argsort(descending=True, stable=True)
        groups = loudest_first.tensor_split([round(share * len(loudest_first)) for share in NEURON_GROUPS])
        for group in groups:
            active = self.graph("FastGelu" if self._tanh_gelu else "Gelu", self._product(rounded, up.outputs(group)))
            down = Affine(weights.down.weight[:, group], weights.down.bias / len(groups))
            name = self.graph("Add", name, self._product(self._rounded(active), down))
        return Tokens(name, x.samples + F.linear(hidden, *weights.down))

    def exact_linear(self, name: str, linear: Affine) -> str:
        return self.graph("Add", self.graph("MatMul", name, linear.weight.T), linear.bias)

    def _normed(self, samples: Tensor, norm: Affine) -> Tensor:
        return F.layer_norm(samples, samples.shape[-1:], *norm, self._epsilon)

    def _rounded(self, name: str) -> list[str]:
        return self.graph.several(3, "DynamicQuantizeLinear", name)

    def _product(self, rounded: list[str], linear: Affine) -> str:
        levels, step, zero = rounded
        weight, steps = to_int8(linear.weight)
        return self.graph("MatMulIntegerToFloat", levels, weight.T, step, steps, zero, "", linear.bias)


def smooth(source: Affine, samples: Tensor, readers: list[Affine]) -> tuple[Affine, list[Affine]]:
    """The same function, but with the channels that `source` gives centred and evened out."""
    centre = samples.mean(dim=(0, 1))
    reach = (samples - centre).abs().amax(dim=(0, 1))
    weight = torch.cat([reader.weight for reader in readers]).abs().amax(dim=0)
    # A channel that the samples leave quiet need not be so in a photo, and must not be turned up much.
    scale = reach.clamp(min=reach.median() / 2 + 1e-6) ** SMOOTHING / weight.clamp(min=1e-6) ** (1 - SMOOTHING)
    return source.then(1 / scale, -centre), [reader.after(scale, centre / scale) for reader in readers]


def to_int8(weight: Tensor) -> tuple[Tensor, Tensor]:
    """The levels, (out, in), and each output's step.

    Without VNNI, an x86 processor adds two neighbouring products in 16 bits, and saturates: 255 * (127 + 127) does
    not fit. So the steps are wide enough that no two neighbours add up to more than 128. That costs under half a bit,
    and one file is right on every processor.
    """
    pairs = F.pad(weight, (0, weight.size(1) % 2)).unflatten(1, (-1, 2)).sum(dim=2)
    steps = torch.maximum(weight.abs().amax(dim=1), pairs.abs().amax(dim=1)).clamp(min=1e-12) / 127
    return (weight / steps[:, None]).round().to(torch.int8), steps

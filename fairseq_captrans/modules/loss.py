"""The output layer and its cross-entropy as one operation."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from fairseq_captrans.modules.products import for_products


def output_cross_entropy(inputs: Tensor, layer: nn.Linear, targets: Tensor, label_smoothing: float) -> Tensor:
    """`F.cross_entropy(layer(inputs), targets, label_smoothing=...)` for `inputs` (N, H) and `targets` (N,).

    The (N, V) matrix is by far the largest of an update. Apart, the two operations allocate it five times.
    """
    return _OutputCrossEntropy.apply(inputs, layer.weight, layer.bias, targets, label_smoothing)


class _OutputCrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        inputs, weight, targets = for_products(inputs), for_products(weight), targets.unsqueeze(1)
        logits = (inputs @ weight.t()).to(torch.promote_types(weight.dtype, torch.float32)).add_(bias)
        expected = logits.gather(1, targets).mean()  # the logit that the smoothed target gets
        if smoothing:
            expected = expected.lerp(logits.mean(), smoothing)
        highest = logits.amax(dim=1)
        probabilities = torch.softmax(logits, dim=1, out=logits)
        # The likeliest word tells the log of the softmax's divisor, which spares a second exponential of everything.
        loss = (highest - probabilities.amax(dim=1).log()).mean() - expected
        if any(ctx.needs_input_grad):
            # The gradient of each row's loss by its logits is the prediction less the smoothed target.
            error = probabilities
            error.scatter_add_(1, targets, error.new_full(targets.shape, smoothing - 1))
            if smoothing:
                error -= smoothing / error.size(1)
            ctx.save_for_backward(inputs, weight, error.to(weight.dtype))
        return loss

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        inputs, weight, error = ctx.saved_tensors
        scale = gradient / len(inputs)
        return (error @ weight) * scale, error.t() @ (inputs * scale), error.sum(dim=0) * scale, None, None

"""`--optimizer fused_adam`: torch's Adam, which passes over each weight once where fairseq's takes eight passes."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass
from inspect import unwrap
from typing import Any, List  # noqa: UP035 - fairseq's option parser looks for this spelling

import torch
from fairseq.dataclass import FairseqDataclass
from fairseq.optim import FairseqOptimizer, register_optimizer
from omegaconf import II
from torch import Tensor, nn

from fairseq_captrans.models.base import option


@dataclass
class FusedAdamConfig(FairseqDataclass):
    adam_betas: str = option("(0.9, 0.999)", "betas for Adam")
    adam_eps: float = option(1e-8, "epsilon for Adam")
    weight_decay: float = option(0.0, "weight decay, decoupled as in fairseq's adam")
    lr: List[float] = II("optimization.lr")  # noqa: UP006


class _ScaledAdamW(torch.optim.AdamW):
    """Holds the gradients' factor: after an overflow, `--amp` skips the step and calls this `zero_grad` alone."""

    factor: Any = 1.0
    supports_flat_params = True  # as `--fp16` asks

    # torch wraps these for its compiler, and the wrappers import it, which takes a fifth of a stage's start.
    add_param_group = unwrap(torch.optim.AdamW.add_param_group)
    state_dict = unwrap(torch.optim.AdamW.state_dict)
    load_state_dict = unwrap(torch.optim.AdamW.load_state_dict)
    step = torch.no_grad()(unwrap(torch.optim.AdamW.step))

    def zero_grad(self, set_to_none: bool = True) -> None:
        unwrap(torch.optim.AdamW.zero_grad)(self, set_to_none)
        self.factor = 1.0


@register_optimizer("fused_adam", dataclass=FusedAdamConfig)
class TorchFusedAdam(FairseqOptimizer):
    """Factors for the gradients are collected, and applied by the step as it reads them."""

    def __init__(self, cfg: FusedAdamConfig, params: Iterable[nn.Parameter]) -> None:
        super().__init__(cfg)
        self._optimizer = _ScaledAdamW(params, fused=True, **self.optimizer_config)

    @property
    def optimizer_config(self) -> dict[str, Any]:
        return {
            "lr": self.cfg.lr[0],
            "betas": tuple(ast.literal_eval(self.cfg.adam_betas)),
            "eps": self.cfg.adam_eps,
            "weight_decay": self.cfg.weight_decay,
        }

    def multiply_grads(self, c: float | Tensor) -> None:
        self._optimizer.factor = self._optimizer.factor * c

    def clip_grad_norm(self, max_norm: float, aggregate_norm_fn: Any = None) -> Tensor:
        gradients = [param.grad.flatten() for param in self.params if param.grad is not None]
        norm = torch.stack([gradient.dot(gradient) for gradient in gradients]).sum().sqrt() * self._optimizer.factor
        if aggregate_norm_fn is not None:
            norm = aggregate_norm_fn(norm)
        if max_norm > 0:
            self.multiply_grads((max_norm / (norm + 1e-6)).clamp(max=1))
        return norm

    def step(self, closure: Any = None, scale: float = 1.0, groups: Any = None) -> None:
        # The attribute through which torch's GradScaler hands a fused optimiser its divisor.
        divisor = torch.as_tensor(scale / self._optimizer.factor, dtype=torch.float32, device=next(self.params).device)
        self._optimizer.grad_scale = divisor  # type: ignore[attr-defined]
        self._optimizer.step(closure)
        self._optimizer.factor = 1.0

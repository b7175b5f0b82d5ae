"""Weights that are used at every step of a loop, with their gradient computed once.

Autograd would form a full-size gradient at each step and add them up: for a 10,000-word output layer, 20 MB written
and read per step. Here a step's backward pass only records what it saw. One node, which autograd reaches after all
the steps because each of them depends on it, turns the records into the gradient with a single product.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from fairseq_captrans.modules.products import FixedMatrix

Records = list[tuple[Tensor, Tensor]]


class StepLinear:
    """`x @ weight.T` for one pass through a loop. Make a new one for each pass."""

    def __init__(self, weight: Tensor) -> None:
        self.matrix = FixedMatrix(weight)
        self._records: Records = []
        self._link = _SumProducts.apply(weight, self._records)

    def __call__(self, x: Tensor) -> Tensor:
        x = x.to(self.matrix.dtype)
        if not self._link.requires_grad and not x.requires_grad:
            return self.matrix.forward(x)
        return _Product.apply(x, self._link, self.matrix, self._records)


class StepEmbedding:
    """`table[tokens]` for one pass through a loop. Make a new one for each pass."""

    def __init__(self, table: Tensor) -> None:
        self._table = table.detach()
        self._records: Records = []
        self._link = _SumLookups.apply(table, self._records)

    def __call__(self, tokens: Tensor) -> Tensor:
        return _Lookup.apply(tokens, self._link, self._table, self._records)


def _drain(records: Records) -> tuple[Tensor, Tensor]:
    inputs, gradients = zip(*records, strict=True)
    records.clear()
    return torch.cat(inputs), torch.cat(gradients)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, link: Tensor, matrix: FixedMatrix, records: Records) -> Tensor:
        ctx.save_for_backward(x)
        ctx.matrix, ctx.records = matrix, records
        return matrix.forward(x)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, None, None, None]:
        ctx.records.append((ctx.saved_tensors[0], gradient))
        return ctx.matrix.backward(gradient) if ctx.needs_input_grad[0] else None, None, None, None


class _SumProducts(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, records: Records) -> Tensor:
        ctx.records = records
        return weight.new_empty(0)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor, None]:
        inputs, gradients = _drain(ctx.records)
        return gradients.t() @ inputs, None


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tokens: Tensor, link: Tensor, table: Tensor, records: Records) -> Tensor:
        ctx.save_for_backward(tokens)
        ctx.records = records
        return table.index_select(0, tokens)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, None, None, None]:
        ctx.records.append((ctx.saved_tensors[0], gradient))
        return None, None, None, None


class _SumLookups(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, records: Records) -> Tensor:
        ctx.records, ctx.shape = records, table.shape
        return table.new_empty(0)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor, None]:
        tokens, gradients = _drain(ctx.records)
        return gradients.new_zeros(ctx.shape).index_add_(0, tokens, gradients), None

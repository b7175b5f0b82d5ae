"""Matrix products in the precision and the layout that are fastest."""

from __future__ import annotations

from functools import cache, cached_property

import torch
from torch import Tensor

from fairseq_captrans.modules.modes import is_exporting

SMALLEST_WORTH_PACKING = 1 << 16  # elements


def for_products(tensor: Tensor) -> Tensor:
    """`tensor` in the precision that matrix products have here, which autocast may have lowered."""
    device = tensor.device.type
    return tensor.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else tensor


class FixedMatrix:
    """A matrix that many small batches are multiplied by, outside autograd.

    BLAS copies its operand into a blocked layout at every call, which for a few rows takes longer than the product.
    On a CPU, oneDNN lets that copy be made once.
    """

    def __init__(self, weight: Tensor) -> None:
        self._weight = for_products(weight.detach())
        self.dtype, self.columns = self._weight.dtype, weight.size(1)
        worth_it = weight.device.type == "cpu" and weight.numel() >= SMALLEST_WORTH_PACKING and not is_exporting()
        self._packs = worth_it and self.dtype in (torch.float32, torch.bfloat16) and _onednn_packs(self.dtype)
        # In bf16 the product by the transpose gains less in a sentence's steps than transposing costs.
        self._packs_transpose = self._packs and self.dtype == torch.float32

    def forward(self, rows: Tensor) -> Tensor:
        """`rows @ weight.T`"""
        return _multiply_packed(rows, self._packed) if self._packs else rows @ self._weight.t()

    def backward(self, rows: Tensor) -> Tensor:
        """`rows @ weight`"""
        return _multiply_packed(rows, self._packed_transpose) if self._packs_transpose else rows @ self._weight

    @cached_property
    def _packed(self) -> Tensor:
        return _pack(self._weight)

    @cached_property
    def _packed_transpose(self) -> Tensor:
        return _pack(self._weight.t())


def _pack(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight, 32)


def _multiply_packed(rows: Tensor, packed: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(rows, packed, None, "none", [], "")


@cache
def _onednn_packs(dtype: torch.dtype) -> bool:
    """These operators belong to torch's compiler and may change, so they are tried before they are trusted."""
    rows, weight = torch.arange(6, dtype=dtype).view(2, 3), torch.arange(12, dtype=dtype).view(3, 4)
    try:
        return torch.equal(_multiply_packed(rows, _pack(weight.t())), rows @ weight)
    except (AttributeError, RuntimeError):
        return False

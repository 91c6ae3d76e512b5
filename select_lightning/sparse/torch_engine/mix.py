"""Weighted sums of rows, which carry features between levels."""

from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

from select_lightning.sparse.grid import Features


def mix(
    x: Features, sources: Int[Tensor, " pairs"], targets: Int[Tensor, " pairs"], shares: Float[Tensor, " pairs"], n: int
) -> Features:
    """Row t of the `n` results is the sum, over the pairs with target t, of share times source row."""
    y: Tensor = _Mix.apply(x, sources, targets, shares, n)  # type: ignore[no-untyped-call]
    return y


def _weighted_sums(x: Features, sources: Tensor, targets: Tensor, shares: Tensor, n: int) -> Features:
    targets, order = targets.sort(stable=True)
    starts = torch.searchsorted(targets, torch.arange(n, device=x.device))
    weights = shares[order].to(x.dtype)
    return F.embedding_bag(sources[order], x.contiguous(), starts, mode="sum", per_sample_weights=weights)


class _Mix(torch.autograd.Function):
    """The gradient is the same sum read the other way, which is faster than embedding_bag's own backward pass."""

    @staticmethod
    def forward(ctx: Any, x: Features, sources: Tensor, targets: Tensor, shares: Tensor, n: int) -> Features:
        ctx.reversed = targets, sources, shares, len(x)
        return _weighted_sums(x, sources, targets, shares, n)

    @staticmethod
    def backward(ctx: Any, dy: Features) -> tuple[Features, None, None, None, None]:
        return _weighted_sums(dy, *ctx.reversed), None, None, None, None

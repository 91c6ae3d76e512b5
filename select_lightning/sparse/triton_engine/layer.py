"""A whole layer: one kernel in inference, and two forward and four backward in training."""

from typing import Any

import torch
from torch import Tensor

from select_lightning.sparse.grid import Features, Layer, compute_dtype
from select_lightning.sparse.triton_engine.conv import convolve, weight_gradient
from select_lightning.sparse.triton_engine.norm import normalise, normalise_backward
from select_lightning.sparse.triton_engine.table import Table


def apply_layer(layer: Layer, x: Features, residual: Features | None, table: Table, reverse: Table) -> Features:
    dtype, norm = compute_dtype(x), layer.norm
    x, residual = x.to(dtype).contiguous(), None if residual is None else residual.to(dtype).contiguous()
    if not norm.training and not torch.is_grad_enabled():
        return convolve(x, layer.weight.to(dtype), table, finish=layer, residual=residual)
    y: Tensor = _Layer.apply(x, residual, layer.weight, norm.bias, norm.weight, layer.bias, layer, table, reverse)  # type: ignore[no-untyped-call]
    return y


class _Layer(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Features, residual: Features | None, weight: Tensor, beta: Tensor, gamma: Tensor,
        bias: Tensor | None, layer: Layer, table: Table, reverse: Table,
    ) -> Features:  # fmt: skip
        weight, training = weight.to(x.dtype), layer.norm.training
        sums = x.new_zeros(2, weight.shape[2], dtype=torch.float32) if training else None
        z = convolve(x, weight, table, sums=sums)
        y, moments = normalise(z, sums, table.outputs.live, layer, residual)
        ctx.save_for_backward(x, weight, gamma, z, y if layer.relu else None, moments)
        ctx.table, ctx.reverse, ctx.training = table, reverse, training
        return y

    @staticmethod
    def backward(ctx: Any, dy: Features) -> tuple[Tensor | None, ...]:
        x, weight, gamma, z, gate, moments = ctx.saved_tensors
        needs_x, needs_residual, _, _, _, needs_bias, *_ = ctx.needs_input_grad
        dz, d_residual, (d_beta, d_gamma, d_bias) = normalise_backward(
            dy.contiguous(), gate, z, moments, ctx.table.outputs.live, gamma, ctx.training, needs_residual
        )
        dx = convolve(dz, weight, ctx.reverse, backward=True) if needs_x else None
        dw = weight_gradient(x, dz, ctx.table)
        return dx, d_residual, dw, d_beta, d_gamma, d_bias if needs_bias else None, None, None, None

"""Batch norm, residual and ReLU in one kernel, and their gradients in two."""

import torch
import triton
import triton.language as tl
from jaxtyping import Float
from torch import Tensor

from select_lightning.sparse.grid import Features, Layer
from select_lightning.sparse.triton_engine.block_sizes import row_tile

REDUCING_PROGRAMS = 1024
"""Enough to fill any GPU, and few enough that their atomic sums cost little."""


@triton.jit
def running_moments(
    MEAN: tl.tensor, VAR: tl.tensor, BIAS: tl.tensor, columns: tl.tensor, inside: tl.tensor
) -> tl.tensor:
    """The convolution's output leaves its bias out, so the mean does too."""
    mean = tl.load(MEAN + columns, inside, 0.0)
    if BIAS is not None:
        mean -= tl.load(BIAS + columns, inside, 0.0)
    return mean, tl.load(VAR + columns, inside, 1.0)


@triton.jit
def activate(
    z: tl.tensor, mean: tl.tensor, inverse_std: tl.tensor, GAMMA: tl.tensor, BETA: tl.tensor, RESIDUAL: tl.tensor,
    columns: tl.tensor, inside: tl.tensor, at: tl.tensor, ok: tl.tensor, RELU: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    scale = inverse_std * tl.load(GAMMA + columns, inside, 0.0)
    y = (z - mean[None, :]) * scale[None, :] + tl.load(BETA + columns, inside, 0.0)[None, :]
    if RESIDUAL is not None:
        y += tl.load(RESIDUAL + at, ok, 0.0).to(tl.float32)
    if RELU:
        y = tl.where(y < 0, 0.0, y)  # unlike a maximum, this lets a NaN through to the loss
    return y


@triton.jit
def _normalise(
    Z: tl.tensor, SUMS: tl.tensor, LIVE: tl.tensor, MEAN: tl.tensor, VAR: tl.tensor, GAMMA: tl.tensor, BETA: tl.tensor,
    BIAS: tl.tensor, RESIDUAL: tl.tensor, Y: tl.tensor, MOMENTS: tl.tensor, eps: float, momentum: float,
    RELU: tl.constexpr, C: tl.constexpr, BM: tl.constexpr, BC: tl.constexpr,
) -> None:  # fmt: skip
    n, first = tl.load(LIVE), tl.program_id(0) * BM
    if first < tl.maximum(n, 1):
        rows, columns = first + tl.arange(0, BM), tl.arange(0, BC)
        inside = columns < C
        at, ok = rows.to(tl.int64)[:, None] * C + columns[None, :], (rows < n)[:, None] & inside[None, :]
        mean, variance = running_moments(MEAN, VAR, BIAS, columns, inside)
        if SUMS is not None:  # noqa: SIM102 - this test is made while compiling, the next while running
            if n > 1:
                batch_mean = tl.load(SUMS + columns, inside, 0.0) / n
                batch_variance = tl.maximum(tl.load(SUMS + C + columns, inside, 0.0) / n - batch_mean * batch_mean, 0.0)
                if first == 0:  # no other program uses the running values that it has read
                    tl.atomic_add(MEAN + columns, momentum * (batch_mean - mean), inside, sem="relaxed")
                    tl.atomic_add(
                        VAR + columns, momentum * (batch_variance * n / (n - 1) - variance), inside, sem="relaxed"
                    )
                mean, variance = batch_mean, batch_variance
        inverse_std = tl.rsqrt(variance + eps)
        if first == 0:
            tl.store(MOMENTS + columns, mean, inside)
            tl.store(MOMENTS + C + columns, inverse_std, inside)
        z = tl.load(Z + at, ok, 0.0).to(tl.float32)
        y = activate(z, mean, inverse_std, GAMMA, BETA, RESIDUAL, columns, inside, at, ok, RELU)
        tl.store(Y + at, y.to(Y.dtype.element_ty), ok)


@triton.jit
def _gated_gradient(
    DY: tl.tensor, Y: tl.tensor, Z: tl.tensor, MOMENTS: tl.tensor, first: tl.tensor, n: tl.tensor, C: tl.constexpr,
    BM: tl.constexpr, BC: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """The gradient behind the ReLU, and the standardised input, for one tile."""
    rows, columns = first + tl.arange(0, BM), tl.arange(0, BC)
    at, ok = rows.to(tl.int64)[:, None] * C + columns[None, :], (rows < n)[:, None] & (columns < C)[None, :]
    g = tl.load(DY + at, ok, 0.0).to(tl.float32)
    if Y is not None:
        g = tl.where(tl.load(Y + at, ok, 0.0).to(tl.float32) > 0, g, 0.0)
    mean, inverse_std = tl.load(MOMENTS + columns, columns < C, 0.0), tl.load(MOMENTS + C + columns, columns < C, 0.0)
    return g, (tl.load(Z + at, ok, 0.0).to(tl.float32) - mean[None, :]) * inverse_std[None, :], at, ok


@triton.jit
def _sum_gradients(
    DY: tl.tensor, Y: tl.tensor, Z: tl.tensor, MOMENTS: tl.tensor, LIVE: tl.tensor, SUMS: tl.tensor, C: tl.constexpr,
    BM: tl.constexpr, BC: tl.constexpr,
) -> None:  # fmt: skip
    n, columns = tl.load(LIVE), tl.arange(0, BC)
    d_beta, d_gamma = tl.zeros([BM, BC], tl.float32), tl.zeros([BM, BC], tl.float32)
    for first in range(tl.program_id(0) * BM, n, tl.num_programs(0) * BM):
        g, standard, _at, _ok = _gated_gradient(DY, Y, Z, MOMENTS, first, n, C, BM, BC)
        d_beta += g
        d_gamma += g * standard
    tl.atomic_add(SUMS + columns, tl.sum(d_beta, 0), columns < C, sem="relaxed")
    tl.atomic_add(SUMS + C + columns, tl.sum(d_gamma, 0), columns < C, sem="relaxed")


@triton.jit
def _input_gradient(
    DY: tl.tensor, Y: tl.tensor, Z: tl.tensor, MOMENTS: tl.tensor, LIVE: tl.tensor, SUMS: tl.tensor, GAMMA: tl.tensor,
    DZ: tl.tensor, DRESIDUAL: tl.tensor, TRAINING: tl.constexpr, C: tl.constexpr, BM: tl.constexpr, BC: tl.constexpr,
) -> None:  # fmt: skip
    n, first, columns = tl.load(LIVE), tl.program_id(0) * BM, tl.arange(0, BC)
    if first < n:
        inside = columns < C
        scale = tl.load(MOMENTS + C + columns, inside, 0.0) * tl.load(GAMMA + columns, inside, 0.0)
        d_beta, d_gamma = tl.load(SUMS + columns, inside, 0.0), tl.load(SUMS + C + columns, inside, 0.0)
        # Batch statistics pass a gradient of their own, which also cancels the bias's. Running ones pass none.
        per_row = tl.where(n > 1, 1.0 / n, 0.0) if TRAINING else 0.0
        if first == 0:
            tl.store(SUMS + 2 * C + columns, tl.where(per_row > 0, 0.0, scale * d_beta), inside)
        g, standard, at, ok = _gated_gradient(DY, Y, Z, MOMENTS, first, n, C, BM, BC)
        dz = (g - (d_beta * per_row)[None, :] - standard * (d_gamma * per_row)[None, :]) * scale[None, :]
        tl.store(DZ + at, dz.to(DZ.dtype.element_ty), ok)
        if DRESIDUAL is not None:
            tl.store(DRESIDUAL + at, g.to(DRESIDUAL.dtype.element_ty), ok)


def normalise(
    z: Features, sums: Float[Tensor, "2 channels"] | None, live: Tensor, layer: Layer, residual: Features | None
) -> tuple[Features, Float[Tensor, "2 channels"]]:
    """The output, and the mean and inverse deviation that made it. Without `sums` they are the running ones."""
    norm, channels = layer.norm, z.shape[1]
    y, moments, tile = torch.empty_like(z), z.new_empty(2, channels, dtype=torch.float32), row_tile(channels, 4096)
    _normalise[len(z) // tile["BM"],](
        z, sums, live, norm.running_mean, norm.running_var, norm.weight, norm.bias, layer.bias, residual, y, moments,
        norm.eps, norm.momentum, layer.relu, channels, **tile,
    )  # fmt: skip
    return y, moments


def normalise_backward(
    dy: Features, gate: Features | None, z: Features, moments: Tensor, live: Tensor, gamma: Tensor,
    training: bool, with_residual: bool,
) -> tuple[Features, Features | None, Float[Tensor, "3 channels"]]:  # fmt: skip
    """The gradients of z, of the residual, and of beta, gamma and the bias. `gate` is the ReLU's output."""
    channels, tile = z.shape[1], row_tile(z.shape[1], 2048)
    dz, d_residual, sums = (
        torch.empty_like(z),
        torch.empty_like(z) if with_residual else None,
        moments.new_zeros(3, channels),
    )
    tiles, shared = len(z) // tile["BM"], (dy, gate, z, moments, live, sums)
    _sum_gradients[min(tiles, REDUCING_PROGRAMS),](*shared, channels, **tile)
    _input_gradient[tiles,](*shared, gamma, dz, d_residual, training, channels, **tile)
    return dz, d_residual, sums

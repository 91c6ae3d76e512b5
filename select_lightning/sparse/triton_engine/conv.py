"""Convolution as a matrix product that gathers its own rows, and the gradient of its weights."""

import torch
import triton
import triton.language as tl
from jaxtyping import Float
from torch import Tensor

from select_lightning.sparse.grid import Features, Layer
from select_lightning.sparse.triton_engine.block_sizes import conv_tile, weight_gradient_tile
from select_lightning.sparse.triton_engine.norm import activate, running_moments
from select_lightning.sparse.triton_engine.table import Table


@triton.jit
def _within(channels: tl.tensor, C: tl.constexpr, STEP: tl.constexpr) -> tl.tensor:
    """A mask that the compiler can see is all true, whenever it is."""
    return tl.full(channels.shape, 1, tl.int1) if C % STEP == 0 else channels < C


@triton.jit
def _write(
    acc: tl.tensor, rows: tl.tensor, live: tl.tensor, columns: tl.tensor, inside: tl.tensor, Y: tl.tensor,
    SUMS: tl.tensor, MEAN: tl.tensor, VAR: tl.tensor, GAMMA: tl.tensor, BETA: tl.tensor, BIAS: tl.tensor,
    RESIDUAL: tl.tensor, eps: float, RELU: tl.constexpr, C: tl.constexpr,
) -> None:  # fmt: skip
    at, ok = rows.to(tl.int64)[:, None] * C + columns[None, :], live[:, None] & inside[None, :]
    if SUMS is not None:  # padding rows read nothing, so they add zeros
        tl.atomic_add(SUMS + columns, tl.sum(acc, 0), inside, sem="relaxed")
        tl.atomic_add(SUMS + C + columns, tl.sum(acc * acc, 0), inside, sem="relaxed")
    if MEAN is not None:
        mean, variance = running_moments(MEAN, VAR, BIAS, columns, inside)
        acc = activate(acc, mean, tl.rsqrt(variance + eps), GAMMA, BETA, RESIDUAL, columns, inside, at, ok, RELU)
    tl.store(Y + at, acc.to(Y.dtype.element_ty), ok)


@triton.jit
def _convolve(
    X: tl.tensor, W: tl.tensor, READS: tl.tensor, USED: tl.tensor, USED_COUNT: tl.tensor, LIVE: tl.tensor, Y: tl.tensor,
    SUMS: tl.tensor, MEAN: tl.tensor, VAR: tl.tensor, GAMMA: tl.tensor, BETA: tl.tensor, BIAS: tl.tensor,
    RESIDUAL: tl.tensor, eps: float, RELU: tl.constexpr, capacity: int, K: tl.constexpr, CIN: tl.constexpr,
    COUT: tl.constexpr, BACKWARD: tl.constexpr, BM: tl.constexpr, BK: tl.constexpr, BN: tl.constexpr, BN2: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:  # fmt: skip
    PARTS: tl.constexpr = (COUT + BN + BN2 - 1) // (BN + BN2)
    STEPS: tl.constexpr = (CIN + BK - 1) // BK
    IN_STRIDE: tl.constexpr = 1 if BACKWARD else COUT
    OUT_STRIDE: tl.constexpr = CIN if BACKWARD else 1
    tile, first = tl.program_id(0) // PARTS, tl.program_id(0) % PARTS * (BN + BN2)
    n = tl.load(LIVE)
    if tile * BM < n:
        rows, columns = tile * BM + tl.arange(0, BM), first + tl.arange(0, BN)
        inside = _within(columns, COUT, BN + BN2)
        acc = tl.zeros([BM, BN], tl.float32)
        if BN2 > 0:
            columns2 = first + BN + tl.arange(0, BN2)
            acc2 = tl.zeros([BM, BN2], tl.float32)
        # One flat loop over offsets and channels, so that the pipeline never drains between offsets.
        for step in range(tl.load(USED_COUNT + tile) * STEPS):
            k = tl.load(USED + tile * K + step // STEPS)
            channels = step % STEPS * BK + tl.arange(0, BK)
            real = _within(channels, CIN, BK)
            source = tl.load(READS + k * capacity + rows)
            x = tl.load(
                X + source.to(tl.int64)[:, None] * CIN + channels[None, :], (source >= 0)[:, None] & real[None, :], 0.0
            )
            if BACKWARD and K == 27:  # a cube's table is its own reverse, with the offsets mirrored
                k = 26 - k
            weights = W + k * (CIN * COUT) + channels[:, None] * IN_STRIDE
            w = tl.load(weights + columns[None, :] * OUT_STRIDE, real[:, None] & inside[None, :], 0.0)
            acc = tl.dot(x, w, acc, input_precision=PRECISION)
            if BN2 > 0:
                w2 = tl.load(weights + columns2[None, :] * OUT_STRIDE, real[:, None], 0.0)
                acc2 = tl.dot(x, w2, acc2, input_precision=PRECISION)
        _write(acc, rows, rows < n, columns, inside, Y, SUMS, MEAN, VAR, GAMMA, BETA, BIAS, RESIDUAL, eps, RELU, COUT)
        if BN2 > 0:
            inside2 = _within(columns2, COUT, BN2)
            _write(
                acc2,
                rows,
                rows < n,
                columns2,
                inside2,
                Y,
                SUMS,
                MEAN,
                VAR,
                GAMMA,
                BETA,
                BIAS,
                RESIDUAL,
                eps,
                RELU,
                COUT,
            )


@triton.jit
def _weight_gradient(
    X: tl.tensor, DY: tl.tensor, PAIRS: tl.tensor, PAIR_COUNT: tl.tensor, DW: tl.tensor, capacity: int,
    CIN: tl.constexpr, COUT: tl.constexpr, BI: tl.constexpr, BO: tl.constexpr, BP: tl.constexpr, CHUNK: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:  # fmt: skip
    PARTS: tl.constexpr = (COUT + BO - 1) // BO
    k, start = tl.program_id(1), tl.program_id(2) * CHUNK
    end = tl.minimum(tl.load(PAIR_COUNT + k), start + CHUNK)
    if start < end:
        ins = tl.program_id(0) // PARTS * BI + tl.arange(0, BI)
        outs = tl.program_id(0) % PARTS * BO + tl.arange(0, BO)
        real_in, real_out = _within(ins, CIN, BI), _within(outs, COUT, BO)
        acc = tl.zeros([BI, BO], tl.float32)
        for first in range(start, end, BP):
            pairs = first + tl.arange(0, BP)
            ok = pairs < end
            source = tl.load(PAIRS + 2 * k * capacity + pairs, ok, 0).to(tl.int64)
            target = tl.load(PAIRS + (2 * k + 1) * capacity + pairs, ok, 0).to(tl.int64)
            x = tl.load(X + source[:, None] * CIN + ins[None, :], ok[:, None] & real_in[None, :], 0.0)
            dy = tl.load(DY + target[:, None] * COUT + outs[None, :], ok[:, None] & real_out[None, :], 0.0)
            acc = tl.dot(tl.trans(x), dy, acc, input_precision=PRECISION)
        at = k * (CIN * COUT) + ins[:, None] * COUT + outs[None, :]
        tl.atomic_add(DW + at, acc, real_in[:, None] & real_out[None, :], sem="relaxed")


def convolve(
    x: Features,
    weight: Float[Tensor, "offsets inputs outputs"],
    table: Table,
    *,
    backward: bool = False,
    sums: Float[Tensor, "2 outputs"] | None = None,
    finish: Layer | None = None,
    residual: Features | None = None,
) -> Features:
    """One launch. It can also add each channel's sum and sum of squares to `sums`, or `finish` an evaluation layer.

    `backward` carries a gradient the other way, through the transposed weights.
    """
    level, inputs, outputs = table.outputs, x.shape[1], weight.shape[1 if backward else 2]
    y, tile = x.new_empty(level.capacity, outputs), conv_tile(inputs, outputs, x.dtype, residual is not None)
    epilogue: tuple[object, ...] = (*[None] * 6, 0.0, False)
    if finish is not None:
        norm = finish.norm
        epilogue = (
            norm.running_mean,
            norm.running_var,
            norm.weight,
            norm.bias,
            finish.bias,
            residual,
            norm.eps,
            finish.relu,
        )
    _convolve[level.tiles * triton.cdiv(outputs, tile["BN"] + tile["BN2"]),](
        x, weight, table.reads, table.used, table.used_count, level.live, y, sums, *epilogue,
        level.capacity, len(weight), inputs, outputs, backward, **tile,
    )  # fmt: skip
    return y


def weight_gradient(x: Features, dy: Features, table: Table) -> Float[Tensor, "offsets inputs outputs"]:
    offsets, inputs, outputs, capacity = len(table.reads), x.shape[1], dy.shape[1], table.outputs.capacity
    dw, tile = (
        x.new_zeros(offsets, inputs, outputs, dtype=torch.float32),
        weight_gradient_tile(inputs, outputs, offsets, x.dtype),
    )
    parts = triton.cdiv(inputs, tile["BI"]) * triton.cdiv(outputs, tile["BO"])
    _weight_gradient[parts, offsets, triton.cdiv(capacity, tile["CHUNK"])](
        x, dy, table.pairs, table.pair_count, dw, capacity, inputs, outputs, **tile
    )
    return dw

"""Weighted sums of rows between level 0 and a coarse level, without atomics."""

from functools import cached_property
from typing import Any

import torch
import triton
import triton.language as tl
from jaxtyping import Float, Int
from torch import Tensor

from select_lightning.sparse.grid import Features
from select_lightning.sparse.triton_engine.geometry import Level

PAIRS_AT_ONCE = 32


@triton.jit
def _weighted_sums(
    X: tl.tensor, SOURCES: tl.tensor, SHARES: tl.tensor, STARTS: tl.tensor, LIVE: tl.tensor, Y: tl.tensor,
    C: tl.constexpr, BM: tl.constexpr, BP: tl.constexpr, BC: tl.constexpr,
) -> None:  # fmt: skip
    n, first = tl.load(LIVE), tl.program_id(0) * BM
    if first < n:
        rows, columns = first + tl.arange(0, BM), tl.program_id(1) * BC + tl.arange(0, BC)
        start, end = tl.load(STARTS + rows), tl.load(STARTS + rows + 1)
        acc = tl.zeros([BM, BP, BC], tl.float32)
        for done in range(0, tl.max(end - start, 0), BP):
            pairs = start[:, None] + done + tl.arange(0, BP)[None, :]
            source = tl.load(SOURCES + pairs, pairs < end[:, None], -1).to(tl.int64)
            share = tl.load(SHARES + pairs, source >= 0, 0.0)
            ok = (source >= 0)[:, :, None] & (columns < C)[None, None, :]
            acc += share[:, :, None] * tl.load(X + source[:, :, None] * C + columns[None, None, :], ok, 0.0).to(
                tl.float32
            )
        at = rows.to(tl.int64)[:, None] * C + columns[None, :]
        tl.store(Y + at, tl.sum(acc, 1).to(Y.dtype.element_ty), (rows < n)[:, None] & (columns < C)[None, :])


def _sum_rows(x: Features, sources: Tensor, shares: Tensor, starts: Tensor, target: Level, abreast: int) -> Features:
    """Row t sums the pairs from `starts[t]` to `starts[t + 1]`, `abreast` of them at a time."""
    channels, rows = x.shape[1], PAIRS_AT_ONCE // abreast
    y, columns = x.new_empty(target.capacity, channels), min(triton.next_power_of_2(channels), 128)
    _weighted_sums[target.capacity // rows, triton.cdiv(channels, columns)](
        x.contiguous(), sources, shares, starts, target.live, y, channels, rows, abreast, columns
    )
    return y


class Mixer:
    """A sparse matrix: each fine row has a few coarse rows, or -1 in their place, and a share of each."""

    def __init__(
        self,
        coarse_rows: Int[Tensor, "fine few"],
        shares: Float[Tensor, "fine few"],
        fine: Level,
        coarse: Level,
        level: int,
    ) -> None:
        self._few, self._fine, self._coarse = coarse_rows.shape[1], fine, coarse
        self._coarse_rows, self._shares = coarse_rows.flatten(), shares.flatten()
        # On a surface, each level has a few times fewer sites than the one before.
        self._abreast = min(self._few << level, PAIRS_AT_ONCE)

    def to_fine(self, x: Features) -> Features:
        starts = torch.arange(0, len(self._shares) + 1, self._few, dtype=torch.int32, device=x.device)
        return _sum_rows(x, self._coarse_rows, self._shares, starts, self._fine, abreast=1)

    def to_coarse(self, x: Features) -> Features:
        return _sum_rows(x, *self._by_coarse_row, self._coarse, self._abreast)

    @cached_property
    def _by_coarse_row(self) -> tuple[Tensor, Tensor, Tensor]:
        targets, pairs = self._coarse_rows.sort()  # -1 comes before every start
        bounds = torch.arange(self._coarse.capacity + 1, dtype=torch.int32, device=targets.device)
        return (pairs // self._few).int(), self._shares[pairs], torch.searchsorted(targets, bounds, out_int32=True)


def mix(x: Features, mixer: Mixer, to_fine: bool) -> Features:
    y: Tensor = _Mix.apply(x, mixer, to_fine)  # type: ignore[no-untyped-call]
    return y


class _Mix(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Features, mixer: Mixer, to_fine: bool) -> Features:
        ctx.backward_sum = mixer.to_coarse if to_fine else mixer.to_fine
        return mixer.to_fine(x) if to_fine else mixer.to_coarse(x)

    @staticmethod
    def backward(ctx: Any, dy: Features) -> tuple[Features, None, None]:
        return ctx.backward_sum(dy), None, None

"""Sparse convolution in plain PyTorch: gather, one product per offset, sum."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeAlias

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

from select_lightning.core.neighbours import ABSENT
from select_lightning.sparse.grid import Features, Kernel
from select_lightning.sparse.torch_engine.memory import Scratch, empty

# On a CPU the rows gathered for one offset should fit the cache, while a GPU wants few launches.
CPU_BLOCK_ROWS, GPU_BLOCK_ROWS = 1 << 14, 1 << 18
CENTRE = Kernel.CUBE.offsets // 2
Visitor: TypeAlias = Callable[[int, Float[Tensor, "pairs inputs"], Int[Tensor, " pairs"]], None]


class Block:
    """The (input, output) pairs of a run of output rows, listed offset by offset."""

    def __init__(self, reads: Int[Tensor, "offsets rows"], start: int) -> None:
        self.rows = slice(start, start + reads.shape[1])
        present = reads != ABSENT
        # Through a cube's centre every row reads itself, which needs no gather.
        self.has_centre = len(reads) == Kernel.CUBE.offsets
        if self.has_centre:
            present[CENTRE] = False
        offset, outputs = present.nonzero().T.contiguous()
        self.pairs_per_offset: list[int] = offset.bincount(minlength=len(reads)).tolist()
        self.inputs = reads[offset, outputs].split_with_sizes(self.pairs_per_offset)
        self.outputs = outputs.split_with_sizes(self.pairs_per_offset)
        self.by_output = outputs.argsort(stable=True)
        pairs_per_row = outputs.bincount(minlength=reads.shape[1])
        self.row_starts = pairs_per_row.cumsum(0) - pairs_per_row

    def convolve(
        self, x: Features, weights: Sequence[Tensor], scratch: Scratch, also: Visitor | None = None
    ) -> Features:
        """`also` sees each offset's gathered rows while they are in the cache."""
        products = scratch.take(len(self.by_output), weights[0].shape[1], x)
        for offset, out in enumerate(products.split_with_sizes(self.pairs_per_offset)):
            if self.pairs_per_offset[offset]:
                gathered = x.index_select(0, self.inputs[offset])
                torch.mm(gathered, weights[offset], out=out)
                if also:
                    also(offset, gathered, self.outputs[offset])
        # Unlike index_add_, a bag sums in a fixed order on every device, and is several times faster on a CPU.
        y = F.embedding_bag(self.by_output, products, self.row_starts, mode="sum")
        return y.addmm_(x[self.rows], weights[CENTRE]) if self.has_centre else y


class Table:
    """`reads[k, row]` is the input row that output `row` reads through offset k, or ABSENT."""

    def __init__(self, reads: Int[Tensor, "offsets rows"], scratch: Scratch) -> None:
        self.rows, self.scratch = reads.shape[1], scratch
        size = CPU_BLOCK_ROWS if reads.is_cpu else GPU_BLOCK_ROWS
        self.blocks = [Block(part, index * size) for index, part in enumerate(reads.split(size, dim=1))]


def convolve(x: Features, weight: Float[Tensor, "offsets inputs outputs"], table: Table, reverse: Table) -> Features:
    """`reverse` lists the same pairs from the inputs' side. A cube's table is its own, with the offsets mirrored."""
    y: Tensor = _Convolution.apply(x, weight, table, reverse)  # type: ignore[no-untyped-call]
    return y


def infer(
    x: Features,
    weight: Tensor,
    table: Table | None,
    scale: Tensor,
    shift: Tensor,
    residual: Features | None,
    relu: bool,
) -> Features:
    """A whole layer without gradients, each block finished while it is still in the cache. No table means 1x1x1."""
    y, weights = empty(table.rows if table else len(x), weight.shape[2], x), weight.unbind()
    parts: Iterable[tuple[slice, Features]]
    if table:
        parts = ((block.rows, block.convolve(x, weights, table.scratch)) for block in table.blocks)
    else:
        parts = [(slice(None), torch.mm(x, weights[0], out=y))]
    for rows, convolved in parts:
        part = torch.addcmul(shift, convolved, scale, out=y[rows])
        if residual is not None:
            part += residual[rows]
        if relu:
            part.relu_()
    return y


class _Convolution(torch.autograd.Function):
    """Keeps only its input for the backward pass, where autograd would keep every gathered row."""

    @staticmethod
    def forward(ctx: Any, x: Features, weight: Tensor, table: Table, reverse: Table) -> Features:
        ctx.save_for_backward(x, weight)
        ctx.reverse, ctx.mirrored = reverse, reverse is table
        weights = weight.unbind()
        parts = [block.convolve(x, weights, table.scratch) for block in table.blocks]
        return torch.cat(parts, out=empty(table.rows, weight.shape[2], x))

    @staticmethod
    def backward(ctx: Any, dy: Features) -> tuple[Features, Tensor, None, None]:
        x, weight = ctx.saved_tensors
        dy, dw, dx = dy.contiguous(), torch.zeros_like(weight), empty(len(x), x.shape[1], x)
        order = slice(None, None, -1 if ctx.mirrored else 1)
        transposed, dws = weight.transpose(1, 2).unbind()[order], dw.unbind()[order]

        def add_to_dw(own_x: Features, offset: int, gathered_dy: Tensor, rows: Tensor) -> None:
            dws[offset].addmm_(own_x.index_select(0, rows).T, gathered_dy)

        for block in ctx.reverse.blocks:
            dx[block.rows] = block.convolve(dy, transposed, ctx.reverse.scratch, partial(add_to_dw, x[block.rows]))
        if ctx.mirrored:
            torch.mm(x.T, dy, out=dw[CENTRE])
        return dx, dw, None, None

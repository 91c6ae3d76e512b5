"""The innermost loops, written as LLVM vector code: a tile of sums stays in registers while products are added."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numba
from llvmlite import binding, ir
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

Value: TypeAlias = Any
"""A value in the code that is being generated."""


class VectorUnit(NamedTuple):
    name: str
    lanes: int
    """Floats in a register."""
    shapes: tuple[tuple[int, int], ...]
    """Rows by vectors of the tiles that fit the registers, the fastest first.

    A tile of one row skips the inputs that are 0, as half are after ReLU. It gives the same sums as the others.
    """


AVX_512 = VectorUnit("AVX-512", 16, ((6, 4), (4, 6), (6, 3), (8, 2), (8, 1), (1, 8), (1, 6)))
AVX2 = VectorUnit("AVX2", 8, ((6, 2), (4, 3), (8, 1), (1, 12), (1, 8), (1, 6)))
NEON = VectorUnit("NEON", 4, ((6, 4), (4, 6), (6, 3), (8, 2), (8, 1)))
SSE = VectorUnit("SSE", 4, ((4, 2), (8, 1)))


def vector_unit(triple: str, features: str) -> VectorUnit:
    if triple.startswith(("aarch64", "arm64")):
        return NEON
    present = features.split(",")
    return AVX_512 if "+avx512f" in present else AVX2 if "+avx" in present else SSE


_features = get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
UNIT = vector_unit(binding.get_process_triple(), _features)
HAS_BFLOAT16 = UNIT is AVX_512 and "+avx512bf16" in _features.split(",")
LANES = UNIT.lanes
MOST_ROWS = max(rows for rows, _ in UNIT.shapes)
MASK_BITS = 64
"""A mask tells which of this many inputs are not 0."""


class Tile(NamedTuple):
    shape: int
    """Its place in `UNIT.shapes`. The same shapes follow once more, for pairs of bfloat16."""
    columns: int
    padded: int
    """The output channels, rounded up to whole tiles."""
    skips_zeros: bool


@cache
def tile_for(outputs: int, half_are_zero: bool, paired: bool) -> Tile:
    def cost(tile: Tile) -> float:
        if tile.skips_zeros:
            return tile.padded * (0.75 if half_are_zero else 1.5)
        return tile.padded * (1.3 if tile.columns == LANES else 1)  # one vector a row waits for its loads

    widths = enumerate([(rows, vectors * LANES) for rows, vectors in UNIT.shapes], len(UNIT.shapes) * paired)
    tiles = (Tile(shape, width, -(-outputs // width) * width, rows == 1) for shape, (rows, width) in widths)
    return min((tile for tile in tiles if not (paired and tile.skips_zeros)), key=cost)


class _Code:
    """A few words for writing loops over arrays in LLVM's language."""

    def __init__(self, build: Any) -> None:
        self.build, self.vector = build, ir.VectorType(ir.FloatType(), LANES)
        self.paired = False

    def number(self, value: Value) -> Value:
        return ir.IntType(64)(value) if isinstance(value, int) else value

    def at(self, address: Value, index: Value, stride: Value = 1) -> Value:
        return self.build.gep(address, [self.build.mul(self.number(index), self.number(stride))])

    def index(self, array: Value, place: Value) -> Value:
        return self.build.sext(self.build.load(self.at(array.data, place)), ir.IntType(64))

    def width(self, array: Value) -> Value:
        return self.build.extract_value(array.shape, 1)

    def least(self, one: Value, other: Value) -> Value:
        return self.build.select(self.build.icmp_signed("<", one, other), one, other)

    def load(self, address: Value, vector: int = 0) -> Value:
        return self.build.load(self.build.bitcast(self.at(address, vector * LANES), self.vector.as_pointer()), align=4)

    def load_some(self, address: Value, wanted: Value) -> Value:
        """The other lanes are 0, and their memory is not touched."""
        pointer = self.build.bitcast(address, self.vector.as_pointer())
        return self.call(f"llvm.masked.load.v{LANES}f32.p0", pointer, ir.IntType(32)(4), wanted, self.vector(None))

    def spread(self, scalar: Value) -> Value:
        lane = ir.IntType(32)
        first = self.build.insert_element(ir.VectorType(scalar.type, LANES)(ir.Undefined), scalar, lane(0))
        return self.build.shuffle_vector(first, first, ir.VectorType(lane, LANES)(None))

    def call(self, name: str, *arguments: Value) -> Value:
        kind = ir.FunctionType(self.vector, [argument.type for argument in arguments])
        return self.build.call(cgutils.get_or_insert_function(self.build.module, kind, name), arguments)

    def store(self, value: Value, address: Value, vector: int = 0) -> None:
        self.build.store(value, self.build.bitcast(self.at(address, vector * LANES), self.vector.as_pointer()), align=4)

    @contextmanager
    def loop(self, start: Value, stop: Value, step: Value = 1) -> Iterator[Value]:
        with cgutils.for_range_slice(self.build, *map(self.number, (start, stop, step))) as (index, _):
            yield index

    @contextmanager
    def set_bits(self, mask: Value) -> Iterator[Value]:
        build = self.build
        left, (test, body, end) = cgutils.alloca_once_value(build, mask), [build.append_basic_block() for _ in range(3)]
        build.branch(test)
        build.position_at_end(test)
        bits = build.load(left)
        build.cbranch(build.icmp_unsigned("!=", bits, self.number(0)), body, end)
        build.position_at_end(body)
        build.store(build.and_(bits, build.sub(bits, self.number(1))), left)
        yield build.cttz(bits, cgutils.true_bit)
        build.branch(test)
        build.position_at_end(end)

    def each_shape(self, chosen: Value) -> Iterator[tuple[int, int]]:
        """Code for every shape, of which the chosen one runs. So one compilation serves every network."""
        for number, shape in enumerate(UNIT.shapes * (1 + HAS_BFLOAT16)):
            self.paired = number >= len(UNIT.shapes)
            with self.build.if_then(self.build.icmp_signed("==", chosen, self.number(number))):
                yield shape

    def multiply_add(self, left: Value, right: Value, total: Value) -> Value:
        if not self.paired:
            return self.call(f"llvm.fmuladd.v{LANES}f32", left, right, total)
        bits = (self.build.bitcast(factor, ir.VectorType(ir.IntType(32), LANES)) for factor in (left, right))
        return self.call("llvm.x86.avx512bf16.dpbf16ps.512", total, *bits)

    def tile(
        self, targets: Sequence[Value], lefts: Sequence[Value], left_step: Value, right: Value, right_step: Value,
        steps: AbstractContextManager[Value], vectors: int,
    ) -> None:  # fmt: skip
        """targets[r][:] += sum over t of lefts[r][t * left_step] * right[t * right_step:]. A row may come twice."""
        build = self.build
        sums = [[cgutils.alloca_once_value(build, self.load(row, v)) for v in range(vectors)] for row in targets]
        with steps as step:
            rights = [self.load(self.at(right, step, right_step), v) for v in range(vectors)]
            for left, totals in zip(lefts, sums, strict=True):
                spread = self.spread(build.load(self.at(left, step, left_step)))
                for factor, total in zip(rights, totals, strict=True):
                    build.store(self.multiply_add(spread, factor, build.load(total)), total)
        for row, totals in zip(targets, sums, strict=True):
            for vector, total in enumerate(totals):
                self.store(build.load(total), row, vector)


def _generated(write: Callable[..., None]) -> Any:
    """Makes a function that writes code callable from a kernel, which passes it C-ordered arrays and whole numbers."""

    def emit(context: Any, build: Any, signature: Any, arguments: Any) -> None:
        values = zip(signature.args[0], cgutils.unpack_tuple(build, arguments[0]), strict=True)
        write(
            _Code(build),
            *(
                context.make_array(kind)(context, build, value)
                if isinstance(kind, numba.types.Array)
                else context.cast(build, value, kind, numba.int64)
                for kind, value in values
            ),
        )

    return intrinsic(lambda context, *kinds: (numba.void(numba.types.StarArgTuple(kinds)), emit))


@_generated
def add_products(
    code: _Code, sums: Value, top: Value, x: Value, masks: Value, weights: Value, offset: Value, reads: Value,
    writes: Value, first: Value, last: Value, shape: Value,
) -> None:  # fmt: skip
    """sums[writes[p] - top] += x[reads[p]] @ weights[offset], for the pairs p from `first` to `last`.

    An offset's weights are packed strip by strip, so that a tile reads them in order.
    """
    build, inputs, outputs = code.build, code.width(x), code.width(sums)
    matrix, final = code.at(weights.data, offset, code.width(weights)), build.sub(last, code.number(1))

    def target(pair: Value) -> Value:
        return code.at(sums.data, build.sub(code.index(writes, pair), top), outputs)

    for rows, vectors in code.each_shape(shape):
        columns = vectors * LANES
        if rows > 1:
            with code.loop(first, last, rows) as pair:
                pairs = [code.least(build.add(pair, code.number(row)), final) for row in range(rows)]
                lefts, targets = [code.at(x.data, code.index(reads, p), inputs) for p in pairs], [*map(target, pairs)]
                with code.loop(0, outputs, columns) as column:
                    strip, steps = code.at(matrix, column, inputs), code.loop(0, inputs)
                    code.tile([code.at(row, column) for row in targets], lefts, 1, strip, columns, steps, vectors)
            continue
        # One row loads a weight for every product, so all pairs pass over a piece that fits the fastest cache.
        with code.loop(0, outputs, columns) as column, code.loop(0, code.width(masks)) as word:
            piece = code.at(code.at(matrix, column, inputs), word, MASK_BITS * columns)
            with code.loop(first, last) as pair:
                row = code.index(reads, pair)
                left = code.at(code.at(x.data, word, MASK_BITS), row, inputs)
                steps = code.set_bits(build.load(code.at(code.at(masks.data, word), row, code.width(masks))))
                code.tile([code.at(target(pair), column)], [left], 1, piece, columns, steps, vectors)


@_generated
def add_outer_products(
    code: _Code, sums: Value, left: Value, masks: Value, right: Value, count: Value, inputs: Value, shape: Value
) -> None:
    """sums[:inputs] += left[:count, :inputs].T @ right[:count]. Each array has room for a last, whole tile."""
    outputs = code.width(sums)
    for rows, vectors in code.each_shape(shape):
        with code.loop(0, outputs, vectors * LANES) as column, code.loop(0, inputs, rows) as channel:
            corner = code.at(code.at(sums.data, channel, outputs), column)
            targets = [code.at(corner, row, outputs) for row in range(rows)]
            lefts = [code.at(code.at(left.data, channel), row) for row in range(rows)]
            steps = code.loop(0, count) if rows > 1 else code.set_bits(code.build.load(code.at(masks.data, channel)))
            code.tile(targets, lefts, code.width(left), code.at(right.data, column), code.width(right), steps, vectors)


@_generated
def gather_rows(code: _Code, target: Value, source: Value, rows: Value, first: Value, count: Value) -> None:
    """target[:count, :channels] = source[rows[first : first + count]]"""
    build, channels = code.build, code.width(source)
    lanes = ir.VectorType(ir.IntType(32), LANES)(list(range(LANES)))
    with code.loop(0, channels, LANES) as channel:
        exists = build.icmp_signed("<", lanes, code.spread(build.trunc(build.sub(channels, channel), ir.IntType(32))))
        with code.loop(0, count) as place:
            origin = code.at(code.at(source.data, channel), code.index(rows, build.add(first, place)), channels)
            code.store(
                code.load_some(origin, exists), code.at(code.at(target.data, channel), place, code.width(target))
            )

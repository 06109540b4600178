"""Matrix products for small shapes, where BLAS spends as long on packing and dispatch as on arithmetic.

Numba cannot be told to keep a block of sums in vector registers, so that one loop is written in LLVM's terms.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numpy import ndarray as Array

from icm.compiled.jit import intrinsic, kernel

Triple = tuple[int, int, int]
LANES = 16 if binding.get_host_cpu_features().get("avx512f") else 8
LINE = 16  # floats in a cache line
SUMS = 8  # registers of independent sums in a tile: enough to keep the multipliers busy


def _tile_of(height: int, lanes: int, partial: bool) -> Any:
    """Computes `height` rows and `lanes` columns of `matmul`, from (row, column).

    Rows past the end repeat the last one. With `partial`, columns past the end are masked.
    """
    single, index = ir.FloatType(), ir.IntType(64)
    vector = ir.VectorType(single, lanes)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, a, b, start = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args[:4], arguments, strict=False)
        )
        (rows, depth, columns), (row_step, depth_step, start_step), (row, column) = (
            cgutils.unpack_tuple(builder, value) for value in arguments[4:]
        )

        def splat(value: Any) -> Any:
            first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, index(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes)(None))

        def address(matrix: Any, line: Any) -> Any:
            offset = builder.add(builder.mul(line, columns), column)
            return builder.bitcast(builder.gep(matrix, [offset]), vector.as_pointer())

        def masked(name: str, result: Any, *values: Any) -> Any:
            kind = ir.FunctionType(result, [value.type for value in values])
            function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.masked.{name}.v{lanes}f32.p0")
            return builder.call(function, values)

        lane_numbers = ir.VectorType(index, lanes)(list(range(lanes)))
        mask = builder.icmp_signed("<", lane_numbers, splat(builder.sub(columns, column)))
        alignment = ir.IntType(32)(4)

        def load(pointer: Any) -> Any:
            return (
                masked("load", vector, pointer, alignment, mask, vector(None))
                if partial
                else builder.load(pointer, align=4)
            )

        last = builder.sub(rows, index(1))
        lines = [builder.add(row, index(i)) for i in range(height)]
        lines = [builder.select(builder.icmp_signed("<", line, last), line, last) for line in lines]
        firsts = [load(address(start, builder.mul(line, start_step))) for line in lines]
        sums = [cgutils.alloca_once_value(builder, first) for first in firsts]
        with cgutils.for_range(builder, depth) as loop:
            b_line = load(address(b, loop.index))
            for line, total in zip(lines, sums, strict=True):
                offset = builder.add(builder.mul(line, row_step), builder.mul(loop.index, depth_step))
                product = builder.fmul(splat(builder.load(builder.gep(a, [offset]))), b_line, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for line, total in zip(lines, sums, strict=True):
            if partial:
                masked("store", ir.VoidType(), builder.load(total), address(out, line), alignment, mask)
            else:
                builder.store(builder.load(total), address(out, line), align=4)

    @intrinsic
    def tile(typing: Any, out: Any, a: Any, b: Any, start: Any, shape: Any, steps: Any, corner: Any) -> Any:
        return types.void(out, a, b, start, shape, steps, corner), generate

    return tile


_whole_tile = _tile_of(SUMS // 2, 2 * LANES, partial=False)
_edge_tile = _tile_of(SUMS, LANES, partial=True)
_row_tile = _tile_of(1, 64, partial=False)  # for acting in one environment


@kernel
def matmul(out: Array, a: Array, b: Array, start: Array, shape: Triple, steps: Triple) -> None:
    """out[i, j] = start[i * steps[2], j] + sum over k of a[i * steps[0] + k * steps[1]] * b[k, j].

    All arrays are flat float32, and `shape` is (rows, depth, columns). `steps` lets `a` be read transposed,
    and `start` be one row for all, or `out` itself.
    """
    rows, _, columns = shape
    if rows == 1 and columns % 64 == 0:
        for column in range(0, columns, 64):
            _row_tile(out, a, b, start, shape, steps, (0, column))
        return
    whole = columns - columns % (2 * LANES)
    for row in range(0, rows, SUMS // 2):
        for column in range(0, whole, 2 * LANES):
            _whole_tile(out, a, b, start, shape, steps, (row, column))
    for row in range(0, rows, SUMS):
        for column in range(whole, columns, LANES):
            _edge_tile(out, a, b, start, shape, steps, (row, column))


@intrinsic
def add_line(typing: Any, target: Any, at: Any, source: Any, start: Any) -> Any:
    """As a loop, it would spend most of its time checking for overlap."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def line(place: int) -> Any:
            data = context.make_array(signature.args[place])(context, builder, arguments[place]).data
            first = builder.gep(data, [arguments[place + 1]])
            return builder.bitcast(first, ir.VectorType(ir.FloatType(), LINE).as_pointer())

        builder.store(builder.fadd(builder.load(line(0), align=4), builder.load(line(2), align=4)), line(0), align=4)

    return types.void(target, types.int64, source, types.int64), generate


@intrinsic
def _transpose_block(typing: Any, out: Any, source: Any, shape: Any, corner: Any) -> Any:
    """The 8x8 block at (row, column), by three rounds of interleaving its lines."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, origin = (context.make_array(signature.args[i])(context, builder, arguments[i]).data for i in (0, 1))
        (rows, columns), (row, column) = (cgutils.unpack_tuple(builder, value) for value in arguments[2:])

        def line(matrix: Any, width: Any, number: Any, more: int, first: Any) -> Any:
            offset = builder.add(builder.mul(builder.add(number, number.type(more)), width), first)
            return builder.bitcast(builder.gep(matrix, [offset]), ir.VectorType(ir.FloatType(), 8).as_pointer())

        halves = [ir.VectorType(ir.IntType(32), 8)([at + i // 2 + i % 2 * 8 for i in range(8)]) for at in (0, 4)]
        lines = [builder.load(line(origin, columns, row, i, column), align=4) for i in range(8)]
        for _ in range(3):
            lines = [builder.shuffle_vector(lines[i], lines[i + 4], half) for i in range(4) for half in halves]
        for i, values in enumerate(lines):
            builder.store(values, line(target, rows, column, i, row), align=4)

    return types.void(out, source, shape, corner), generate


@kernel
def transpose(out: Array, source: Array, rows: int, columns: int) -> None:
    if rows % 8 == 0 == columns % 8:
        for row in range(0, rows, 8):
            for column in range(0, columns, 8):
                _transpose_block(out, source, (rows, columns), (row, column))
        return
    for j in range(columns):
        for i in range(rows):
            out[np.uint64(j * rows + i)] = source[np.uint64(i * columns + j)]

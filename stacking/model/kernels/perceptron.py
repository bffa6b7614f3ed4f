"""The compiled loop that scores a perceptron with rectified units.

A few rows go through all layers while they are in the first cache. A matrix product for each layer
is half as fast, since the layers are small.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from stacking.model.form import compiled
from stacking.model.records import Array

TILE_BYTES = 64  # of rows, for each column
UNITS = 6  # whose sums over a tile fill the registers of AVX2


def in_groups(weights: Sequence[Array], biases: Sequence[Array]) -> Array:
    """For each layer and group of its units: their biases, then their weights for each input."""
    groups = []
    for layer in map(np.column_stack, zip(biases, weights, strict=True)):
        padded = np.zeros((-(-len(layer) // UNITS), UNITS, layer.shape[1]), weights[0].dtype)
        padded.reshape(-1, layer.shape[1])[: len(layer)] = layer
        groups.append(padded.transpose(0, 2, 1).ravel())
    return np.concatenate(groups)


@intrinsic
def _group(
    typing: Any, weights: Any, at: Any, source: Any, inputs: Any, target: Any, unit: Any, floor: Any
) -> Any:
    """Fill UNITS rows of `target` from `unit` on.

    This is written as vectors to keep the sums in registers.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        at, inputs, unit, floor = (arguments[index] for index in (1, 3, 5, 6))
        bits = weights.dtype.bitwidth
        vector = ir.VectorType(floor.type, TILE_BYTES * 8 // bits)
        name = f"llvm.fmuladd.v{vector.count}f{bits}"
        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), name
        )

        def address(array: int, kind: Any, *offsets: Any) -> Any:
            data = context.make_array(signature.args[array])(
                context, builder, arguments[array]
            ).data
            pointer = builder.bitcast(data, kind.as_pointer())
            for offset in offsets:
                pointer = builder.gep(pointer, [offset])
            return pointer

        def spread(value: Any) -> Any:
            single = builder.insert_element(vector(None), value, ir.IntType(32)(0))
            return builder.shuffle_vector(
                single, single, ir.VectorType(ir.IntType(32), vector.count)(None)
            )

        def weight(*offsets: Any) -> Any:
            return spread(builder.load(address(0, floor.type, at, *offsets)))

        sums = [cgutils.alloca_once_value(builder, weight(at.type(own))) for own in range(UNITS)]
        with cgutils.for_range(builder, inputs) as loop:
            values = builder.load(address(2, vector, loop.index), align=1)
            for own, total in enumerate(sums):
                factor = weight(builder.mul(loop.index, at.type(UNITS)), at.type(UNITS + own))
                builder.store(
                    builder.call(multiply_add, [values, factor, builder.load(total)]), total
                )
        for own, total in enumerate(map(builder.load, sums)):
            rectified = builder.select(
                builder.fcmp_ordered("<", total, spread(floor)), spread(floor), total
            )
            builder.store(rectified, address(4, vector, unit, at.type(own)), align=1)
        return context.get_dummy_value()

    return types.none(
        weights, types.int64, source, types.int64, target, types.int64, weights.dtype
    ), generate


@compiled
def forward(x: Array, sizes: Array, weights: Array, out: Array) -> None:
    """`sizes` has the number of columns, then each layer's units.

    It computes in the precision of the weights.
    """
    tile = TILE_BYTES // weights.itemsize
    widest = 0
    for size in sizes:
        widest = max(widest, size)
    source = np.zeros((widest + UNITS, tile), weights.dtype)
    target = np.zeros_like(source)
    for start in range(0, x.shape[1], tile):
        first, rows, at = np.uint64(start), np.uint64(min(tile, x.shape[1] - start)), 0
        for column in range(len(x)):
            for row in range(rows):
                source[column, row] = x[column, first + row]
        for layer in range(1, len(sizes)):
            floor = 0.0 if layer < len(sizes) - 1 else -np.inf
            for unit in range(0, sizes[layer], UNITS):
                _group(weights, at, source, sizes[layer - 1], target, unit, floor)
                at += UNITS * (sizes[layer - 1] + 1)
            source, target = target, source
        for output in range(len(out)):
            for row in range(rows):
                out[output, first + row] = source[output, row]

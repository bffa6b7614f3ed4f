"""The compiled loops that score trees. They check no index: `Trees.restore` does, once.

A row of `trees` is: first split, splits, first value, first output, outputs.
A row of `splits` is: the lane's offset, mask, limit, left child, right child. A split with no
lane has its column, 0, and whether NaN goes right, in the first three places.
Indices in inner loops are unsigned, or Numba would test each one for being negative.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from stacking.model.form import compiled
from stacking.model.records import Array

BLOCK = 2048  # rows at a time
LONG_WALK = (
    4 * BLOCK
)  # a walk pays for each node that it visits, so it takes more rows unless it needs the lanes
STRIDE = BLOCK + 64  # not a power of two, or the lanes would compete for the same cache sets
VECTOR = 128  # rows for each call of `_choose`
GROUP = 4  # trees whose leaves are added in one loop
SLOTS = GROUP + 256  # a group's results, and the deepest stack that a swept tree needs


@intrinsic
def _choose(
    typing: Any,
    slots: Any,
    to: Any,
    codes: Any,
    at: Any,
    mask: Any,
    limit: Any,
    left: Any,
    right: Any,
) -> Any:
    """`slots[to] = right if codes[at] & mask > limit else left`, for VECTOR rows.

    A side of type uint8 is a leaf's number, and any other is an offset in `slots`. This is
    written as vectors because the target is often one of the sides, which stops LLVM from
    vectorising a loop.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), VECTOR)

        def address(array: int, offset: int) -> Any:
            data = context.make_array(signature.args[array])(
                context, builder, arguments[array]
            ).data
            return builder.bitcast(builder.gep(data, [arguments[offset]]), vector.as_pointer())

        def spread(index: int) -> Any:
            single = builder.insert_element(vector(None), arguments[index], ir.IntType(32)(0))
            return builder.shuffle_vector(
                single, single, ir.VectorType(ir.IntType(32), VECTOR)(None)
            )

        def side(index: int) -> Any:
            return (
                spread(index)
                if signature.args[index] == types.uint8
                else builder.load(address(0, index), align=1)
            )

        tested = builder.and_(builder.load(address(2, 3), align=1), spread(4))
        chosen = builder.select(builder.icmp_signed(">", tested, spread(5)), side(7), side(6))
        builder.store(chosen, address(0, 1), align=1)
        return context.get_dummy_value()

    return types.none(slots, to, codes, at, mask, limit, left, right), generate


@compiled
def schedule(trees: Array, splits: Array, step_count: int) -> Array:
    """Order each tree's splits children first, as steps of a stack machine.

    Its few slots stay in the cache. A step is a row of `splits` whose children are slot offsets or
    ~leaf, followed by the slot that it fills.
    """
    steps = np.empty((step_count, 6), np.int32)
    pending, order = np.empty(SLOTS, np.int64), np.empty(SLOTS, np.int64)
    step = 0
    for tree in range(len(trees)):
        first, size = trees[tree, 0], trees[tree, 1]
        pending[0], waiting = first, 1
        for visit in range(size):
            waiting -= 1
            order[visit] = pending[waiting]
            for side in (4, 3):
                if splits[order[visit], side] >= 0:
                    pending[waiting] = first + splits[order[visit], side]
                    waiting += 1
        top = tree % GROUP
        for visit in range(size - 1, -1, -1):
            for field in range(5):
                steps[step, field] = splits[order[visit], field]
            for side in (3, 4):
                if steps[step, side] >= 0:
                    top -= 1
                    steps[step, side] = top * STRIDE
            steps[step, 5] = top * STRIDE
            top += 1
            step += 1
    return steps


@compiled
def rank_among(values: Array, cuts: Array, ranks: Array) -> None:
    """Count the cuts below each value, by a binary search that all rows take in step.

    NaN ranks past the end.
    """
    size = np.uint32(len(cuts))
    for row in range(len(values)):
        ranks[row] = 0
    step = np.uint32(size >> 1)
    while (
        step
    ):  # one level a loop: with more, LLVM turns the sums into branches, which is ten times slower
        above = cuts[step - 1 :]
        for row in range(len(values)):
            ranks[row] += step * np.uint32(above[ranks[row]] < values[row])
        step = np.uint32(step >> 1)
    for row in range(len(values)):
        ranks[row] = size if np.isnan(values[row]) else ranks[row]


@compiled
def _sweep(
    trees: Array, steps: Array, values: Array, codes: Array, slots: Array, out: Array, start: int
) -> None:
    rows = min(BLOCK, out.shape[1] - start)
    step = 0
    for group in range(0, len(trees), GROUP):
        for tree in range(GROUP):
            if trees[group + tree, 1] == 0:
                for row in range(rows):
                    slots[np.uint64(tree * STRIDE + row)] = 0
            for _ in range(trees[group + tree, 1]):
                at, mask, limit = (
                    np.int64(steps[step, 0]),
                    np.int8(steps[step, 1]),
                    np.int8(steps[step, 2]),
                )
                left, right, to = (
                    np.int64(steps[step, 3]),
                    np.int64(steps[step, 4]),
                    np.int64(steps[step, 5]),
                )
                step += 1
                if left < 0 and right < 0:
                    for row in range(0, rows, VECTOR):
                        _choose(
                            slots,
                            to + row,
                            codes,
                            at + row,
                            mask,
                            limit,
                            np.uint8(~left),
                            np.uint8(~right),
                        )
                elif left < 0:
                    for row in range(0, rows, VECTOR):
                        _choose(
                            slots,
                            to + row,
                            codes,
                            at + row,
                            mask,
                            limit,
                            np.uint8(~left),
                            right + row,
                        )
                elif right < 0:
                    for row in range(0, rows, VECTOR):
                        _choose(
                            slots,
                            to + row,
                            codes,
                            at + row,
                            mask,
                            limit,
                            left + row,
                            np.uint8(~right),
                        )
                else:
                    for row in range(0, rows, VECTOR):
                        _choose(
                            slots, to + row, codes, at + row, mask, limit, left + row, right + row
                        )
        first, second = values[trees[group, 2] :], values[trees[group + 1, 2] :]
        third, fourth = values[trees[group + 2, 2] :], values[trees[group + 3, 2] :]
        sums = out[trees[group, 3], start:]
        for row in range(rows):
            half = first[slots[row]] + second[slots[np.uint64(row + STRIDE)]]
            sums[row] += half + (
                third[slots[np.uint64(row + 2 * STRIDE)]]
                + fourth[slots[np.uint64(row + 3 * STRIDE)]]
            )


@compiled
def _walk(
    trees: Array,
    splits: Array,
    thresholds: Array,
    values: Array,
    x: Array,
    codes: Array,
    out: Array,
    start: int,
    rows: int,
) -> None:
    """Deal the rows' numbers down each tree, without a branch on any row."""
    order, leaf_of = np.empty((2, LONG_WALK), np.uint16), np.empty(rows, np.uint32)
    # A stack: the rows order[sides[i], edges[i]:edges[i + 1]] have reached nodes[i].
    nodes, sides, edges = (
        np.empty(rows, np.int64),
        np.empty(rows, np.uint64),
        np.empty(rows + 1, np.uint64),
    )
    for tree in range(len(trees)):
        own, leaves, width = splits[trees[tree, 0] :], values[trees[tree, 2] :], trees[tree, 4]
        for row in range(rows):
            order[0, row] = row
        nodes[0], sides[0], edges[0], edges[1] = -np.int64(trees[tree, 1] == 0), 0, 0, rows
        top = 0
        while top >= 0:
            node, side, first, end = nodes[top], sides[top], edges[top], edges[top + 1]
            if node < 0:
                for index in range(first, end):
                    leaf_of[order[side, index]] = ~node * width
                top -= 1
                continue
            # Rows that go left fill the other side from the front, and the rest from the back.
            lane, mask, limit = np.uint64(own[node, 0]), own[node, 1], own[node, 2]
            other, last, moved = side ^ np.uint64(1), end - np.uint64(1), np.uint64(0)
            if mask:
                for index in range(first, end):
                    place = order[side, index]
                    order[other, index - moved], order[other, last - moved] = place, place
                    moved += np.uint64((codes[lane + place] & mask) > limit)
            else:
                cut, offset = thresholds[trees[tree, 0] + node], np.uint64(start)
                if limit:  # NaN goes right
                    for index in range(first, end):
                        place = order[side, index]
                        order[other, index - moved], order[other, last - moved] = place, place
                        moved += np.uint64(not x[lane, offset + place] <= cut)
                else:
                    for index in range(first, end):
                        place = order[side, index]
                        order[other, index - moved], order[other, last - moved] = place, place
                        moved += np.uint64(x[lane, offset + place] > cut)
            nodes[top], sides[top] = own[node, 3], other  # a child that no row reaches is skipped
            if moved:
                top += int(moved < end - first)
                nodes[top], sides[top], edges[top], edges[top + 1] = (
                    own[node, 4],
                    other,
                    end - moved,
                    end,
                )
        for output in range(width):
            sums, chosen = out[trees[tree, 3] + output, start:], leaves[output:]
            for row in range(rows):
                sums[row] += chosen[leaf_of[row]]


@compiled
def _aligned(size: int) -> Array:
    buffer = np.empty(size + 64, np.uint8)
    return buffer[(64 - np.int64(buffer.ctypes.data) % 64) % 64 :]


@compiled
def add_trees(
    x: Array,
    columns: Array,
    cuts: Array,
    tables: Array,
    table_starts: Array,
    swept: Array,
    steps: Array,
    walked: Array,
    splits: Array,
    thresholds: Array,
    walk_rows: int,
    values: Array,
    out: Array,
) -> None:
    codes, slots = _aligned(len(table_starts) * STRIDE).view(np.int8), _aligned(SLOTS * STRIDE)
    ranks = np.empty(BLOCK, np.uint32)
    for start in range(0, x.shape[1], BLOCK):
        for used in range(len(columns)):
            block, first_cut, first_lane = (
                x[columns[used, 0], start : start + BLOCK],
                columns[used, 1],
                columns[used, 3],
            )
            rank_among(block, cuts[first_cut : first_cut + columns[used, 2]], ranks)
            for lane in range(first_lane, first_lane + columns[used, 4]):
                table, code = tables[table_starts[lane] :], codes[lane * STRIDE :]
                for row in range(len(block)):
                    code[row] = table[ranks[row]]
        _sweep(swept, steps, values, codes, slots, out, start)
        if start % walk_rows == 0:
            _walk(
                walked,
                splits,
                thresholds,
                values,
                x,
                codes,
                out,
                start,
                min(walk_rows, x.shape[1] - start),
            )

"""The loops of generated features. Training and scoring both use them."""

import numpy as np

from stacking.model.form import compiled
from stacking.model.records import Array

OPERATORS = "/*-+"  # an operation is a place in this
RATIO, PRODUCT, DIFFERENCE, SUM = range(len(OPERATORS))
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
MISSING_BITS = np.uint32(0x7FC00000)
LARGEST = 1e30  # a ratio to zero stops here, where single precision is still finite


@compiled
def calculate(operation: int, first: Array, second: Array, out: Array) -> None:
    """In the precision of `out`, from operands that are rounded to single precision first."""
    for row in range(len(out)):
        left = np.float64(np.float32(first[row]))
        right = np.float64(np.float32(second[row]))
        if operation == RATIO:
            value = left / right
        elif operation == PRODUCT:
            value = left * right
        elif operation == DIFFERENCE:
            value = left - right
        else:
            value = left + right
        value = np.float64(LARGEST) if value > LARGEST else value
        out[row] = np.float32(-LARGEST if value < -LARGEST else value)


@compiled
def calculate_all(x: Array, formulas: Array, out: Array) -> None:
    """`formulas` is (features, 3): an operation and its two columns."""
    for index in range(len(formulas)):
        operation, first, second = formulas[index]
        calculate(operation, x[first], x[second], out[index])


@compiled
def hash_cells(x: Array, columns: Array) -> Array:
    """A 64-bit hash of each row's values in some columns. All missing values are alike."""
    hashes = np.zeros(x.shape[1], np.uint64)
    for column in columns:
        values = x[column].astype(np.float32) + np.float32(0)  # which turns -0 into 0
        bits = values.view(np.uint32)
        for row in range(len(hashes)):
            word = MISSING_BITS if np.isnan(values[row]) else bits[row]
            mixed = (hashes[row] + np.uint64(word) + np.uint64(1)) * MULTIPLIER
            hashes[row] = (mixed ^ (mixed >> np.uint64(32))) * MULTIPLIER
    return hashes


@compiled
def find_cells(hashes: Array, cells: Array, starts: Array, shift: int) -> Array:
    """Each hash's place among the sorted `cells`, or their number if it is not there.

    `starts[hash >> shift]` is the first cell that begins with the same bits, so a search is short.
    """
    places = np.full(len(hashes), len(cells))
    for row in range(len(hashes)):
        top = np.int64(hashes[row] >> np.uint64(shift))
        for place in range(starts[top], starts[top + 1]):
            if cells[place] == hashes[row]:
                places[row] = place
    return places

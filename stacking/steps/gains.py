"""How much a candidate feature would add to a small booster, which is called the pilot.

The candidate sorts the rows into cells. It gains if the other rows of a cell foretell the pilot's
error on each of them. A row is no evidence for itself, so noise gains nothing on average.
"""

from dataclasses import dataclass

import numpy as np

from stacking.model.form import compiled, sigmoid
from stacking.model.kernels.generated import calculate
from stacking.model.records import Array
from stacking.threads import FOLLOW_OPENMP

BINS = 32  # of a number; a power of two
ROWS_FOR_EDGES = 256
CELL_BITS = 13  # cells of a cross that agree in so many bits of their hashes count as one
PRIOR_ROWS = 10  # a cell's effect is shrunk as if it had so many more rows, all with no error
PILOT = {
    "num_iterations": 30,
    "learning_rate": 0.15,
    "num_leaves": 8,
    "feature_fraction": 0.6,
    "max_bin": 63,
    "min_data_in_leaf": 10,
    "lambda_l2": 3,
    "num_threads": FOLLOW_OPENMP,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}


@dataclass(frozen=True)
class Errors:
    """The derivatives of the pilot's loss. Each is (targets, rows)."""

    gradients: Array
    curvatures: Array

    @classmethod
    def of_pilot(cls, x: Array, targets: Array, weights: Array, *, classifies: bool) -> "Errors":
        import lightgbm

        params = PILOT | {"objective": "binary" if classifies else "l2"}
        matrix = np.ascontiguousarray(x.T)
        margins = np.array(
            [
                lightgbm.train(params, lightgbm.Dataset(matrix, target, weight=weights)).predict(
                    matrix, raw_score=True, num_threads=FOLLOW_OPENMP
                )
                for target in targets
            ]
        )
        if not classifies:
            return cls((targets - margins) * weights, np.ones_like(margins) * weights)
        shares = sigmoid(margins)
        return cls((targets - shares) * weights, shares * (1 - shares) * weights)

    def gains_of_formulas(self, x: Array, formulas: Array) -> Array:
        return _gains_of_formulas(x, formulas, self.gradients, self.curvatures)

    def gain_of_number(self, values: Array) -> float:
        return _gain(_bins(values), BINS + 1, self.gradients, self.curvatures)

    def gain_of_cross(self, hashes: Array) -> float:
        cells = (hashes >> np.uint64(64 - CELL_BITS)).astype(np.int64)
        return _gain(cells, 2**CELL_BITS, self.gradients, self.curvatures)


@compiled
def _gain(cells: Array, cell_count: int, gradients: Array, curvatures: Array) -> float:
    gain = 0.0
    for target in range(len(gradients)):
        prior = PRIOR_ROWS * curvatures[target].mean() + 1e-12
        sums = np.zeros((cell_count, 3))
        for row in range(len(cells)):
            gradient = gradients[target, row]
            sums[cells[row], 0] += gradient
            sums[cells[row], 1] += gradient * gradient
            sums[cells[row], 2] += curvatures[target, row]
        for cell in range(cell_count):
            gain += (sums[cell, 0] ** 2 - sums[cell, 1]) / (sums[cell, 2] + prior)
    return gain


@compiled
def _bins(values: Array) -> Array:
    """Bins of about equal size, and one more for missing values."""
    sample = values[:: len(values) // ROWS_FOR_EDGES + 1]
    sample = np.sort(sample[~np.isnan(sample)])
    bins = np.zeros(len(values), np.int64)
    if not len(sample):
        return bins
    for edge in sample[np.arange(1, BINS) * len(sample) // BINS]:
        for row in range(len(values)):
            bins[row] += values[row] > edge
    for row in range(len(values)):
        bins[row] = BINS if np.isnan(values[row]) else bins[row]
    return bins


@compiled
def _gains_of_formulas(x: Array, formulas: Array, gradients: Array, curvatures: Array) -> Array:
    gains = np.empty(len(formulas))
    values = np.empty(x.shape[1], np.float32)
    for index in range(len(formulas)):
        operation, first, second = formulas[index]
        calculate(operation, x[first], x[second], values)
        gains[index] = _gain(_bins(values), BINS + 1, gradients, curvatures)
    return gains

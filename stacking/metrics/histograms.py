"""Each column's distribution over fixed bins, cheap enough to take of every scored row."""

from dataclasses import dataclass

import numpy as np

from stacking.metrics.curve import ratio
from stacking.model.form import compiled, for_kernel
from stacking.model.records import Array, Record, require

BINS = 10


@compiled
def _count(x: Array, bits: Array, edges: Array) -> tuple[Array, Array, Array]:
    """For each column: the values at most each edge, and present; those not 0, and their exponents; any one value."""
    below, sums, constant = (
        np.zeros((len(x), BINS), np.int64),
        np.zeros((len(x), 3), np.int64),
        np.full(len(x), np.nan),
    )
    for column in range(len(x)):
        for value in x[column]:
            if not np.isnan(value):
                constant[column] = value
                break
        first = constant[column]
        for start in range(
            0, x.shape[1], 2048
        ):  # a block stays in the cache, and each loop over it vectorises
            values, words = x[column, start : start + 2048], bits[column, start : start + 2048]
            for place in range(BINS):
                edge, count = edges[column, place] if place < BINS - 1 else np.inf, 0
                for row in range(len(values)):
                    count += values[row] <= edge
                below[column, place] += count
            sized, exponents, same = 0, 0, 0
            for row in range(len(values)):
                has_size = (abs(values[row]) > 0) & (abs(values[row]) < np.inf)
                sized += has_size
                exponents += (
                    (words[row] >> 44) & 0x7FFFF if has_size else 0
                )  # 256 times log2, roughly, plus a bias
                same += values[row] == first
            sums[column, 0] += sized
            sums[column, 1] += exponents
            sums[column, 2] += same
    return below, sums, constant


@dataclass(eq=False)
class Histograms(Record):
    counts: Array  # (columns, BINS + 1), with missing values last
    sized: Array  # (columns, 2): the finite values other than 0, and the sum of their log2
    ranges: Array  # (columns, 2): the one value twice if the column is constant, and else the whole line

    @classmethod
    def of(cls, x: Array, edges: Array) -> "Histograms":
        require(edges.shape == (len(x), BINS - 1), "bins")
        x = for_kernel(x)
        below, sums, first = _count(x, x.view(np.int64), for_kernel(edges))
        counts = np.diff(below, prepend=0, append=x.shape[1])
        ranges = np.where((sums[:, 2] == below[:, -1])[:, None], first[:, None], [-np.inf, np.inf])
        return cls(
            counts, np.column_stack([sums[:, 0], sums[:, 1] / 256 - 1023 * sums[:, 0]]), ranges
        )

    def __add__(self, other: "Histograms") -> "Histograms":
        ranges = np.column_stack(
            [np.fmin(self.ranges, other.ranges)[:, 0], np.fmax(self.ranges, other.ranges)[:, 1]]
        )
        return Histograms(self.counts + other.counts, self.sized + other.sized, ranges)

    @property
    def shares(self) -> Array:
        return ratio(self.counts, self.counts.sum(axis=1, keepdims=True))

    @property
    def magnitudes(self) -> Array:
        return np.where(self.sized[:, 0], ratio(self.sized[:, 1], self.sized[:, 0]), np.nan)

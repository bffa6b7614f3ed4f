"""Each column's distribution over fixed bins, cheap enough to take of every scored row."""

from dataclasses import dataclass

import numpy as np

from stacking.metrics.curve import ratio
from stacking.model.form import compiled, for_kernel
from stacking.model.records import Array, Record, require

BINS = 10
BLOCK_ROWS = 2048  # a block stays in the cache, and each loop over it vectorises

# The exponent of a double, with the first 8 bits after it, is roughly 256 * (log2(size) + 1023).
LOG_STEPS = 256
LOG_BIAS = 1023


@compiled
def _count_below(values: Array, edges: Array, below: Array) -> None:
    """Add the number of values at most each edge, and last the number that are present."""
    for place in range(BINS):
        edge = edges[place] if place < BINS - 1 else np.inf
        count = 0
        for row in range(len(values)):
            count += values[row] <= edge
        below[place] += count


@compiled
def _count(x: Array, bits: Array, edges: Array) -> tuple[Array, Array, Array]:
    """One pass over `x`, whose doubles are also given as integers in `bits`. Returns

    - (columns, BINS): as in `_count_below`;
    - (columns, 3): the finite values other than 0, the sum of their exponents, and the values that
      equal the first;
    - (columns,): the first value that is present.
    """
    below = np.zeros((len(x), BINS), np.int64)
    sums = np.zeros((len(x), 3), np.int64)
    firsts = np.full(len(x), np.nan)
    for column in range(len(x)):
        for value in x[column]:
            if not np.isnan(value):
                firsts[column] = value
                break
        first = firsts[column]
        for start in range(0, x.shape[1], BLOCK_ROWS):
            values = x[column, start : start + BLOCK_ROWS]
            words = bits[column, start : start + BLOCK_ROWS]
            _count_below(values, edges[column], below[column])
            sized = 0
            exponents = 0
            like_first = 0
            for row in range(len(values)):
                has_size = (abs(values[row]) > 0) & (abs(values[row]) < np.inf)
                sized += has_size
                exponents += (words[row] >> 44) & 0x7FFFF if has_size else 0
                like_first += values[row] == first
            sums[column, 0] += sized
            sums[column, 1] += exponents
            sums[column, 2] += like_first
    return below, sums, firsts


@dataclass(eq=False)
class Histograms(Record):
    counts: Array  # (columns, BINS + 1), with missing values last
    sized: Array  # (columns, 2): the finite values other than 0, and the sum of their log2
    ranges: Array  # (columns, 2): a constant column's value twice, and else -inf and inf

    @classmethod
    def of(cls, x: Array, edges: Array) -> "Histograms":
        """`x` is (columns, rows), and `edges` is (columns, BINS - 1)."""
        require(edges.shape == (len(x), BINS - 1), "bins")
        x = for_kernel(x)
        below, sums, firsts = _count(x, x.view(np.int64), for_kernel(edges))
        sized, exponents, like_first = sums.T
        is_constant = like_first == below[:, -1]
        return cls(
            counts=np.diff(below, prepend=0, append=x.shape[1]),
            sized=np.column_stack([sized, exponents / LOG_STEPS - LOG_BIAS * sized]),
            ranges=np.where(is_constant[:, None], firsts[:, None], [-np.inf, np.inf]),
        )

    def __add__(self, other: "Histograms") -> "Histograms":
        lows = np.fmin(self.ranges[:, 0], other.ranges[:, 0])
        highs = np.fmax(self.ranges[:, 1], other.ranges[:, 1])
        return Histograms(
            counts=self.counts + other.counts,
            sized=self.sized + other.sized,
            ranges=np.column_stack([lows, highs]),
        )

    @property
    def shares(self) -> Array:
        return ratio(self.counts, self.counts.sum(axis=1, keepdims=True))

    @property
    def magnitudes(self) -> Array:
        """The mean of log2(|value|) over the values that are not 0, or NaN if all are."""
        sized, log_sums = self.sized.T
        return np.where(sized, ratio(log_sums, sized), np.nan)

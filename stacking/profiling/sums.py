"""What a worker takes from a partition for a profile. Results have a fixed size, and add up."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stacking.features.stage import FeatureReader
from stacking.model.records import Array
from stacking.profiling.codes import Ends
from stacking.profiling.rates import RateSums
from stacking.tables.table import Partition

BLOCK_COLUMNS = 128  # a wide batch is summed in blocks, which keeps the temporary arrays small


@dataclass
class View:
    """Some columns of a table, and how its rows fall into groups: by class, or all in one."""

    reader: FeatureReader  # its last feature is the target, if there is one
    # A value of each feature, taken off before summing so that squares keep their precision.
    origins: Array
    classes: int

    @property
    def groups(self) -> int:
        return max(self.classes, 1)

    def labels(self, x: Array) -> Array:
        """(classes, rows) of 0 and 1, or (1, rows) of the target. NaN where a row has no label."""
        if not self.classes:
            return x[-1:]
        return np.where(np.isnan(x[-1]), np.nan, x[-1] == np.arange(self.classes)[:, None])

    def batches(self, partition: Partition) -> Iterator[tuple[Array, list[Array]]]:
        """The features, with NaN for all that is not finite, and which rows each group has."""
        for batch in self.reader.batches(partition):
            x = batch.x
            x[np.isinf(x)] = np.nan
            if self.classes:
                yield x, [x[-1] == code for code in range(self.classes)]
            else:
                yield x, [np.ones(len(batch), bool)]


def pair_sums(first: Array, second: Array) -> Array:
    """(6, first, second): the count, sums, squares and products, where both have a value."""
    a = np.nan_to_num(first)
    b = np.nan_to_num(second).T
    has_a = 1.0 - np.isnan(first)
    has_b = 1.0 - np.isnan(second).T
    with np.errstate(all="ignore"):
        return np.array(
            [has_a @ has_b, a @ has_b, has_a @ b, (a * a) @ has_b, has_a @ (b * b), a @ b]
        )


def correlations(sums: Array) -> Array:
    """From `pair_sums`. NaN where either side is constant."""
    count, a, b, aa, bb, ab = sums
    with np.errstate(all="ignore"):
        spread_a = aa - a * a / count
        spread_b = bb - b * b / count
        varies = (spread_a > 1e-12 * aa) & (spread_b > 1e-12 * bb)
        pearson = (ab - a * b / count) / np.sqrt(spread_a) / np.sqrt(spread_b)
        return np.where(varies, np.clip(pearson, -1, 1), np.nan)


@dataclass
class Outline:
    sums: Array  # with a constant, and then with each class or the target
    ends: Ends

    @classmethod
    def of(cls, x: Array, origins: Array, partners: Array) -> "Outline":
        blocks = [slice(start, start + BLOCK_COLUMNS) for start in range(0, len(x), BLOCK_COLUMNS)]
        sums = [pair_sums(x[block] - origins[block, None], partners) for block in blocks]
        return cls(np.concatenate(sums, axis=1), Ends.of(x))

    def __add__(self, other: "Outline") -> "Outline":
        return Outline(self.sums + other.sums, self.ends + other.ends)


def _outline(x: Array, view: View) -> Outline:
    partners = [np.ones(x.shape[1])]
    if view.classes:
        partners += list(view.labels(x))
    elif view.reader.schema.target:
        partners.append(x[-1] - view.origins[-1])
    return Outline.of(x, view.origins, np.array(partners))


def outline_partition(partition: Partition, view: View) -> Outline:
    total = _outline(np.empty((len(view.origins), 0)), view)
    for x, _ in view.batches(partition):
        total += _outline(x, view)
    return total


def quantile_series(
    partition: Partition, view: View, measured: int, drawn: int
) -> Iterator[list[Array]]:
    """The first `measured` features whole, and then the first `drawn` by group."""
    for x, groups in view.batches(partition):
        yield [*x[:measured], *(values[rows] for values in x[:drawn] for rows in groups)]


@dataclass
class Bins:
    edges: list[Array]  # of each of the first features
    fences: Array  # (those features, groups, 2)
    correlated: list[int]
    cuts: list[Array]  # for the label's rate, of each of the first features


@dataclass
class Shapes:
    # For each feature, (groups, bins + 2). The last two are the rows outside the fences, and all.
    counts: list[Array]
    sums: Array
    rates: list[RateSums]

    def __add__(self, other: "Shapes") -> "Shapes":
        counts = [mine + theirs for mine, theirs in zip(self.counts, other.counts, strict=True)]
        rates = [mine + theirs for mine, theirs in zip(self.rates, other.rates, strict=True)]
        return Shapes(counts, self.sums + other.sums, rates)


def _count(values: Array, edges: Array, fences: Array) -> list[int]:
    low, high = fences
    values = values[~np.isnan(values)]
    outside = int(np.count_nonzero((values < low) | (values > high)))
    return [*np.histogram(values, edges)[0], outside, len(values)]


def _shapes(x: Array, groups: list[Array], view: View, bins: Bins) -> Shapes:
    counts = []
    for values, edges, group_fences in zip(x, bins.edges, bins.fences, strict=False):
        by_group = zip(groups, group_fences, strict=True)
        counts.append(np.array([_count(values[rows], edges, fences) for rows, fences in by_group]))
    centred = x[bins.correlated] - view.origins[bins.correlated, None]
    labels = view.labels(x)
    rates = [RateSums.of(values, cuts, labels) for values, cuts in zip(x, bins.cuts, strict=False)]
    return Shapes(counts, pair_sums(centred, centred), rates)


def shape_partition(partition: Partition, view: View, bins: Bins) -> Shapes:
    no_groups = [np.zeros(0, bool)] * view.groups
    total = _shapes(np.empty((len(view.origins), 0)), no_groups, view, bins)
    for x, groups in view.batches(partition):
        total += _shapes(x, groups, view, bins)
    return total

"""What a worker takes from a partition for a profile. Results have a fixed size, and add up."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stacking.features.stage import FeatureReader
from stacking.model.records import Array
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
    """The ends are (2, columns): of the values, and of their negatives, whose least is the top."""

    sums: Array  # with a constant, and then with each class or the target
    least: Array
    next_least: Array
    at_least_value: Array  # rows

    @classmethod
    def of(cls, x: Array, origins: Array, partners: Array) -> "Outline":
        blocks = []
        for start in range(0, len(x), BLOCK_COLUMNS):
            block = slice(start, start + BLOCK_COLUMNS)
            sums = pair_sums(x[block] - origins[block, None], partners)
            signed = np.array([x[block], -x[block]])
            least = np.fmin.reduce(signed, axis=2, initial=np.inf, keepdims=True)
            next_least = signed.min(axis=2, initial=np.inf, where=signed > least)
            at_least_value = (signed == least).sum(axis=2)
            blocks.append((sums, least[..., 0], next_least, at_least_value))
        return cls(*(np.concatenate(parts, axis=1) for parts in zip(*blocks, strict=True)))

    def __add__(self, other: "Outline") -> "Outline":
        least = np.minimum(self.least, other.least)
        lows = np.array([self.least, self.next_least, other.least, other.next_least])
        rows_here = np.where(self.least == least, self.at_least_value, 0)
        rows_there = np.where(other.least == least, other.at_least_value, 0)
        return Outline(
            sums=self.sums + other.sums,
            least=least,
            next_least=lows.min(axis=0, initial=np.inf, where=lows > least),
            at_least_value=rows_here + rows_there,
        )


def _outline(x: Array, view: View) -> Outline:
    partners = [np.ones(x.shape[1])]
    target = x[-1]
    if view.classes:
        is_missing = np.isnan(target)
        partners += [np.where(is_missing, np.nan, target == code) for code in range(view.classes)]
    elif view.reader.schema.target:
        partners.append(target - view.origins[-1])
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


@dataclass
class Shapes:
    # For each feature, (groups, bins + 2). The last two are the rows outside the fences, and all.
    counts: list[Array]
    sums: Array

    def __add__(self, other: "Shapes") -> "Shapes":
        counts = [mine + theirs for mine, theirs in zip(self.counts, other.counts, strict=True)]
        return Shapes(counts, self.sums + other.sums)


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
    return Shapes(counts, pair_sums(centred, centred))


def shape_partition(partition: Partition, view: View, bins: Bins) -> Shapes:
    no_groups = [np.zeros(0, bool)] * view.groups
    total = _shapes(np.empty((len(view.origins), 0)), no_groups, view, bins)
    for x, groups in view.batches(partition):
        total += _shapes(x, groups, view, bins)
    return total

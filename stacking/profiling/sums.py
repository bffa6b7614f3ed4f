"""What a worker takes from a partition for a profile. Each result has a fixed size, and results add up."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from stacking.features.reader import CellReader
from stacking.model.records import Array

BLOCK_COLUMNS = 128  # a wide batch is summed in blocks, which keeps the temporary arrays small


@dataclass
class View:
    """Some columns of a table, and how its rows fall into groups: by class, or all in one."""

    cells: CellReader  # its last feature is the target, if there is one
    columns: pa.Schema
    origins: Array  # a value of each feature, taken off before summing so that squares keep their precision
    classes: int

    @property
    def groups(self) -> int:
        return max(self.classes, 1)

    def batches(self, partition: Any) -> Iterator[tuple[Array, list[Array]]]:
        """The features, with NaN for all that is not finite, and which rows each group has."""
        for batch in partition.batches(self.columns):
            x = self.cells.all_features(batch).x
            x[np.isinf(x)] = np.nan
            yield x, [x[-1] == code for code in range(self.classes)] or [np.ones(len(batch), bool)]


def pair_sums(first: Array, second: Array) -> Array:
    """(6, first, second): the count, sums, squares and products, over the rows in which both have a value."""
    a, b = np.nan_to_num(first), np.nan_to_num(second).T
    has_a, has_b = 1.0 - np.isnan(first), 1.0 - np.isnan(second).T
    with np.errstate(all="ignore"):
        return np.array(
            [has_a @ has_b, a @ has_b, has_a @ b, (a * a) @ has_b, has_a @ (b * b), a @ b]
        )


def correlations(sums: Array) -> Array:
    """NaN where either side is constant."""
    count, a, b, aa, bb, ab = sums
    with np.errstate(all="ignore"):
        spread_a, spread_b = aa - a * a / count, bb - b * b / count
        varies = (spread_a > 1e-12 * aa) & (spread_b > 1e-12 * bb)
        return np.where(
            varies,
            np.clip((ab - a * b / count) / np.sqrt(spread_a) / np.sqrt(spread_b), -1, 1),
            np.nan,
        )


@dataclass
class Outline:
    """The ends are (2, columns): of the values, and of their negatives. So the least of the second is the top."""

    sums: Array  # with a constant, and then with each class or the target
    least: Array
    next_least: Array
    at_least_value: Array  # rows

    @classmethod
    def of(cls, x: Array, origins: Array, partners: Array) -> "Outline":
        blocks = []
        for start in range(0, len(x), BLOCK_COLUMNS):
            block = slice(start, start + BLOCK_COLUMNS)
            signed = np.array([x[block], -x[block]])
            least = np.fmin.reduce(signed, axis=2, initial=np.inf, keepdims=True)
            ends = (
                least[..., 0],
                signed.min(axis=2, initial=np.inf, where=signed > least),
                (signed == least).sum(axis=2),
            )
            blocks.append((pair_sums(x[block] - origins[block, None], partners), *ends))
        return cls(*(np.concatenate(parts, axis=1) for parts in zip(*blocks, strict=True)))

    def __add__(self, other: "Outline") -> "Outline":
        least = np.minimum(self.least, other.least)
        both = np.array([self.least, self.next_least, other.least, other.next_least])
        rows = self.at_least_value * (self.least == least) + other.at_least_value * (
            other.least == least
        )
        return Outline(
            self.sums + other.sums,
            least,
            both.min(axis=0, initial=np.inf, where=both > least),
            rows,
        )


def outline_partition(partition: Any, view: View) -> Outline:
    def outline(x: Array) -> Outline:
        partners = [np.ones(x.shape[1])]
        if view.classes:
            partners += [
                np.where(np.isnan(x[-1]), np.nan, x[-1] == code) for code in range(view.classes)
            ]
        elif view.cells.schema.target:
            partners.append(x[-1] - view.origins[-1])
        return Outline.of(x, view.origins, np.array(partners))

    return sum(
        (outline(x) for x, _ in view.batches(partition)), outline(np.empty((len(view.origins), 0)))
    )


def quantile_series(partition: Any, view: View, measured: int, drawn: int) -> Iterator[list[Array]]:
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
    counts: list[
        Array
    ]  # (groups, bins + 2) for each feature; the last two are the rows outside the fences, and all
    sums: Array

    def __add__(self, other: "Shapes") -> "Shapes":
        return Shapes(
            [own + more for own, more in zip(self.counts, other.counts, strict=True)],
            self.sums + other.sums,
        )


def shape_partition(partition: Any, view: View, bins: Bins) -> Shapes:
    def count(values: Array, edges: Array, low: float, high: float) -> list[int]:
        values = values[~np.isnan(values)]
        return [
            *np.histogram(values, edges)[0],
            int(np.count_nonzero((values < low) | (values > high))),
            len(values),
        ]

    def shapes(x: Array, groups: list[Array]) -> Shapes:
        counts = [
            np.array(
                [
                    count(values[rows], edges, *pair)
                    for rows, pair in zip(groups, fences, strict=True)
                ]
            )
            for values, edges, fences in zip(x, bins.edges, bins.fences, strict=False)
        ]
        centred = x[bins.correlated] - view.origins[bins.correlated, None]
        return Shapes(counts, pair_sums(centred, centred))

    nothing = shapes(np.empty((len(view.origins), 0)), [np.zeros(0, bool)] * view.groups)
    return sum((shapes(*each) for each in view.batches(partition)), nothing)

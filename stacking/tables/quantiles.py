"""Exact quantiles over partitions, as `numpy.quantile` gives them, in two passes and little memory.

The first pass takes evenly spaced order statistics from each batch, which bracket every wanted rank
for certain. The second counts the values below each bracket and brings back those inside it.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np

from stacking.model.records import Array
from stacking.runtime.runner import Future, Runner, together

QUARTILES = (0.25, 0.75)
FENCE_WIDTH = 1.5
MARKS = 256  # order statistics from each batch

Part = TypeVar("Part")
Context = TypeVar("Context")
# Given a partition and a context, yields for each batch one array of values for each series.
Series = Callable[[Part, Context], Iterable[Sequence[Array]]]
# For each batch: sorted values, and how many values each stands for, up to and including it.
Marks = list[tuple[Array, Array]]


class Brackets(NamedTuple):
    size: int  # of the series
    bounds: Array  # (shares, 2): two values between which each wanted rank lies


class Inside(NamedTuple):
    """What a bracket holds."""

    below: int  # values under it
    values: Array  # distinct
    counts: Array


def fences(quartiles: Array, width: float = FENCE_WIDTH) -> Array:
    """The low and the high fence. The last axis of both arrays has two places."""
    return quartiles + width * np.diff(quartiles) * [-1, 1]


def _sorted_series(
    partition: Part, series: Series[Part, Context], context: Context
) -> Iterable[Iterable[Array]]:
    for batch in series(partition, context):
        yield (np.sort(values[np.isfinite(values)]) for values in batch)


def _mark(
    partition: Part, series: Series[Part, Context], context: Context, count: int
) -> list[Marks]:
    marks: list[Marks] = [[] for _ in range(count)]
    for batch in _sorted_series(partition, series, context):
        for series_marks, values in zip(marks, batch, strict=True):
            places = np.unique(np.linspace(0, len(values) - 1, min(MARKS, len(values))).astype(int))
            series_marks.append((values[places], np.diff(places, prepend=-1)))
    return marks


def _bracket(marks: Marks, shares: Array) -> Brackets:
    values = np.concatenate([np.empty(0), *(values for values, _ in marks)])
    weights = np.concatenate([np.empty(0, int), *(weights for _, weights in marks)])
    size = int(weights.sum())
    order = np.argsort(values, kind="stable")
    at_least = np.cumsum(weights[order])  # of values that are at most each mark
    slack = sum(int(weights.max(initial=0)) for _, weights in marks)
    padded = np.r_[-np.inf, values[order], np.inf]
    ranks = shares * (size - 1)
    low = np.searchsorted(at_least, np.floor(ranks) - slack)
    high = np.minimum(np.searchsorted(at_least, np.ceil(ranks) + 1) + 1, len(padded) - 1)
    return Brackets(size, np.column_stack([padded[low], padded[high]]))


def _brackets(partitions: list[list[Marks]], shares: Array) -> list[Brackets]:
    """For each series, from its marks in all partitions."""
    return [_bracket(list(chain(*marks)), shares) for marks in zip(*partitions, strict=True)]


def _join(parts: Sequence[Inside]) -> Inside:
    values, places = np.unique(np.concatenate([part.values for part in parts]), return_inverse=True)
    counts = np.bincount(places, np.concatenate([part.counts for part in parts]))
    return Inside(sum(part.below for part in parts), values, counts)


def _merge(partitions: list[list[list[Inside]]]) -> list[list[Inside]]:
    """Each partition has, for each series, what is inside each share's bracket."""
    return [
        [_join(parts) for parts in zip(*series, strict=True)]
        for series in zip(*partitions, strict=True)
    ]


def _inside(ordered: Array, low: float, high: float) -> Inside:
    start = np.searchsorted(ordered, low)
    end = np.searchsorted(ordered, high, "right")
    values, counts = np.unique(ordered[start:end], return_counts=True)
    return Inside(int(start), values, counts)


def _collect(
    partition: Part, series: Series[Part, Context], context: Context, brackets: list[Brackets]
) -> list[list[Inside]]:
    def collect(batch: Iterable[Array]) -> list[list[Inside]]:
        return [
            [_inside(values, low, high) for low, high in bracket.bounds]
            for values, bracket in zip(batch, brackets, strict=True)
        ]

    nothing = collect(np.empty(0) for _ in brackets)
    return _merge([nothing, *map(collect, _sorted_series(partition, series, context))])


def _at_rank(inside: Inside, rank: float) -> float:
    at_most = inside.below + np.cumsum(inside.counts)
    neighbours = np.searchsorted(at_most, [np.floor(rank), np.ceil(rank)], "right")
    return float(np.quantile(inside.values[neighbours], rank % 1))


def _read_off(collected: list[list[Inside]], brackets: list[Brackets], shares: Array) -> Array:
    quantiles = np.full((len(collected), len(shares)), np.nan)
    for index, bracket in enumerate(brackets):
        if bracket.size:
            ranks = shares * (bracket.size - 1)
            quantiles[index] = list(map(_at_rank, collected[index], ranks))
    return quantiles


def exact_quantiles(
    runner: Runner,
    partitions: Sequence[Part | Future[Part]],
    series: Series[Part, Context],
    context: Context | Future[Context],
    count: int,
    shares: Sequence[float],
) -> Array:
    """(count, shares), over the finite values of each of `count` series."""
    wanted = np.array(shares, float)
    marks = runner.map(_mark, partitions, series, context, count)
    brackets = runner.submit(_brackets, together(marks), wanted)
    collected = runner.reduce(_merge, runner.map(_collect, partitions, series, context, brackets))
    return runner.result(runner.submit(_read_off, collected, brackets, wanted))

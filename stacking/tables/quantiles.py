"""Exact quantiles over partitions, as `numpy.quantile` gives them, in two passes and little memory.

The first pass takes evenly spaced order statistics from each batch, which bracket every wanted rank for certain.
The second counts the values below each bracket and brings back those inside it.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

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
Marks = list[
    tuple[Array, Array]
]  # sorted values, and how many values each stands for, up to and including it
Inside = tuple[
    int, Array, Array
]  # the count below a bracket; distinct values in it, and their counts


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
        for own, values in zip(marks, batch, strict=True):
            places = np.unique(np.linspace(0, len(values) - 1, min(MARKS, len(values))).astype(int))
            own.append((values[places], np.diff(places, prepend=-1)))
    return marks


def _brackets(partitions: list[list[Marks]], shares: Array) -> list[tuple[int, Array]]:
    """For each series, its size and a (low, high) for each share."""
    result = []
    for own in zip(*partitions, strict=True):
        marks = [(np.empty(0), np.empty(0, int)), *(pair for each in own for pair in each)]
        values, weights = (np.concatenate(part) for part in zip(*marks, strict=True))
        order = np.argsort(values, kind="stable")
        at_least = np.cumsum(weights[order])  # of values that are at most each mark
        slack = sum(int(each.max(initial=0)) for _, each in marks)
        padded = np.r_[-np.inf, values[order], np.inf]
        ranks = shares * (weights.sum() - 1)
        low, high = (
            np.searchsorted(at_least, np.floor(ranks) - slack),
            np.searchsorted(at_least, np.ceil(ranks) + 1) + 1,
        )
        result.append(
            (
                int(weights.sum()),
                np.column_stack([padded[low], padded[np.minimum(high, len(padded) - 1)]]),
            )
        )
    return result


def _join(parts: Sequence[Inside]) -> Inside:
    values, places = np.unique(np.concatenate([part[1] for part in parts]), return_inverse=True)
    return (
        sum(part[0] for part in parts),
        values,
        np.bincount(places, np.concatenate([part[2] for part in parts])),
    )


def _merge(partitions: list[list[list[Inside]]]) -> list[list[Inside]]:
    return [
        [_join(parts) for parts in zip(*own, strict=True)] for own in zip(*partitions, strict=True)
    ]


def _collect(
    partition: Part,
    series: Series[Part, Context],
    context: Context,
    brackets: list[tuple[int, Array]],
) -> list[list[Inside]]:
    def inside(values: Array, low: float, high: float) -> Inside:
        start, end = np.searchsorted(values, low), np.searchsorted(values, high, "right")
        return int(start), *np.unique(values[start:end], return_counts=True)

    def collect(batch: Iterable[Array]) -> list[list[Inside]]:
        return [
            [inside(values, *pair) for pair in pairs]
            for values, (_, pairs) in zip(batch, brackets, strict=True)
        ]

    nothing = collect(np.empty(0) for _ in brackets)
    return _merge([nothing, *map(collect, _sorted_series(partition, series, context))])


def _read_off(found: list[list[Inside]], brackets: list[tuple[int, Array]], shares: Array) -> Array:
    result = np.full((len(found), len(shares)), np.nan)
    for row, own, (size, _) in zip(result, found, brackets, strict=True):
        for index, (below, values, counts) in enumerate(own if size else ()):
            rank = shares[index] * (size - 1)
            pair = values[
                np.searchsorted(below + np.cumsum(counts), [np.floor(rank), np.ceil(rank)], "right")
            ]
            row[index] = np.quantile(pair, rank % 1)
    return result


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
    found = runner.reduce(_merge, runner.map(_collect, partitions, series, context, brackets))
    return runner.result(runner.submit(_read_off, found, brackets, wanted))

"""Paired 95% intervals for the metrics that `Paired.differences` does not give.

Each is for two predictors on the same rows, and is the first one's figure minus the second's.
"""

from dataclasses import dataclass

import numpy as np

from stacking.metrics.curve import ratio
from stacking.metrics.paired import DRAWS, Gap, Paired, gap_between
from stacking.metrics.ranking import Z_95
from stacking.model.records import Array

LOTS = 1024
DECISION_METRICS = ("accuracy", "precision", "recall", "f1")
ERROR_METRICS = ("mae", "r2")


def _drawn_gap(metric: str, difference: float, drawn: Array) -> Gap:
    low, high = np.quantile(drawn, [0.025, 0.975]).tolist()
    return gap_between(metric, difference, low, high)


def _decision_metric(metric: str, sums: Array) -> Array:
    """(draws,), from (3, classes, draws). As `Tally.decisions` has it."""
    hits, actual, predicted = sums
    if metric == "accuracy":
        return np.asarray(hits.sum(axis=0) / actual.sum(axis=0))
    totals = {"precision": predicted, "recall": actual, "f1": (actual + predicted) / 2}
    by_class = ratio(hits, totals[metric])
    if len(by_class) == 2:
        return np.asarray(by_class[1])
    return np.asarray(by_class.sum(axis=0) / np.count_nonzero(actual + predicted, axis=0))


def _error_metric(metric: str, sums: Array) -> Array:
    """(draws,), from (5, draws)."""
    rows, absolute_errors, squared_errors, targets, squared_targets = sums
    if metric == "mae":
        return np.asarray(absolute_errors / rows)
    return np.asarray(1 - ratio(squared_errors, squared_targets - targets**2 / rows))


@dataclass
class LotSums:
    """The rows are dealt into lots, and the bootstrap draws lots, so no row need be kept."""

    sums: Array  # (predictors, ..., LOTS)

    @classmethod
    def of_decisions(cls, decided: Array, y: Array, classes: int, keys: Array) -> "LotSums":
        """`decided` is (predictors, rows), of class indices. `keys` are hashes."""
        lots = _lots(keys)
        y = y.astype(np.intp)

        def counts(labels: Array, weights: Array | None = None) -> Array:
            return np.bincount(labels * LOTS + lots, weights, classes * LOTS).reshape(-1, LOTS)

        sums = [[counts(y, labels == y), counts(y), counts(labels)] for labels in decided]
        return cls(np.array(sums, float))

    @classmethod
    def of_errors(cls, predictions: Array, y: Array, keys: Array) -> "LotSums":
        """`predictions` is (predictors, rows)."""
        lots = _lots(keys)
        sums = [
            [np.bincount(lots, term, LOTS) for term in (None, np.abs(errors), errors**2, y, y**2)]
            for errors in predictions - y
        ]
        return cls(np.array(sums, float))

    def __add__(self, other: "LotSums") -> "LotSums":
        return LotSums(self.sums + other.sums)

    def gap(self, metric: str) -> Gap:
        factors = np.random.default_rng(0).exponential(size=(LOTS, 1 + DRAWS))
        factors[:, 0] = 1  # the rows as they are
        measure = _error_metric if metric in ERROR_METRICS else _decision_metric
        first, second = (measure(metric, sums @ factors) for sums in self.sums)
        differences = first - second
        return _drawn_gap(metric, float(differences[0]), differences[1:])


def _lots(keys: Array) -> Array:
    return (keys >> np.uint64(32)).astype(np.intp) % LOTS  # the low bits choose a join's bucket


def ks_gap(paired: Paired, difference: float) -> Gap:
    """The interval comes from the rows that `paired` has kept, and `difference` from all rows."""
    rows = paired.rows.take(np.argsort(paired.rows.lots))
    is_positive = rows.strata == 1
    orders = np.argsort(rows.values, axis=1)
    ends_of_ties = [
        np.flatnonzero(np.diff(scores[order], append=np.inf))
        for scores, order in zip(rows.values, orders, strict=True)
    ]
    random = np.random.default_rng(0)
    drawn = np.empty((DRAWS, 2))
    for draw in range(DRAWS):
        factors = random.exponential(size=len(rows))
        steps = factors / np.where(is_positive, factors @ is_positive, -(factors @ ~is_positive))
        for side, (order, ends) in enumerate(zip(orders, ends_of_ties, strict=True)):
            drawn[draw, side] = np.abs(steps[order].cumsum()[ends]).max()
    return _drawn_gap("ks", difference, drawn[:, 0] - drawn[:, 1])


def catch_gap(metric: str, keys: Array, gains: Array) -> Gap:
    """Each catch has a key, and a gain that is negative if the second predictor made it.

    It is McNemar's test with weights: what both caught cancels, the catches of one card count as
    one piece of evidence, and one large amount proves nothing.
    """
    _, places = np.unique(keys, return_inverse=True)
    net = np.bincount(places, np.maximum(gains, 0)) + np.bincount(places, np.minimum(gains, 0))
    net = net[net != 0]
    continuity = ratio(np.abs(net).sum(), len(net))
    reach = float(Z_95 * np.sqrt(net @ net) + continuity)
    difference = float(net.sum())
    return gap_between(metric, difference, difference - reach, difference + reach)

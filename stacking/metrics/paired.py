"""Is one predictor better than another on the same rows? A paired bootstrap says how surely."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypedDict

import numpy as np

from stacking.metrics.curve import ratio
from stacking.metrics.tally import LOWER_IS_BETTER, row_losses
from stacking.model.form import compiled, for_kernel
from stacking.model.per_row import PerRow
from stacking.model.records import Array

DRAWS = 300
MOST_ROWS = 200_000
POOL_SIZE = 2**17

Verdict = Literal["better", "worse", "no clear difference"]


class Gap(TypedDict):
    """A metric minus the reference's, with a 95% interval."""

    difference: float
    low: float
    high: float
    verdict: Verdict


@compiled
def _drawn_sums(values: Array, pool: Array, starts: Array, draws: int) -> Array:
    """(draws,). In draw d, a row's value is multiplied by `pool[start + d]`."""
    sums = np.zeros(draws)
    for row in range(len(values)):
        factors = pool[starts[row] : starts[row] + draws]
        for draw in range(draws):
            sums[draw] += values[row] * factors[draw]
    return sums


@compiled
def _drawn_rankings(
    scores: Array, y: Array, weights: Array, pool: Array, starts: Array, draws: int
) -> tuple[Array, Array]:
    """ROC AUC and average precision in each draw, of rows in falling order of score."""
    above = np.zeros((2, draws))  # the weight of negatives and of positives so far
    tied = np.zeros((2, draws))
    pairs = np.zeros(draws)
    precisions = np.zeros(draws)
    for row in range(len(scores)):
        factors = pool[starts[row] : starts[row] + draws]
        sums = tied[int(y[row])]
        for draw in range(draws):
            sums[draw] += weights[row] * factors[draw]
        if row + 1 < len(scores) and scores[row + 1] == scores[row]:
            continue
        for draw in range(draws):
            pairs[draw] += tied[0, draw] * (above[1, draw] + tied[1, draw] / 2)
            above[0, draw] += tied[0, draw]
            above[1, draw] += tied[1, draw]
            precisions[draw] += (
                tied[1, draw] * above[1, draw] / (above[0, draw] + above[1, draw] + 1e-300)
            )
            tied[0, draw] = 0
            tied[1, draw] = 0
    return pairs / (above[0] * above[1]), precisions / above[1]


@dataclass(eq=False)
class PairedRows(PerRow):
    values: Array  # (predictors, rows): the score if there are two classes, and else the loss
    strata: Array  # the class, or 0 in a regression
    weights: Array
    lots: Array  # uniform by row; thinning keeps the lowest


@dataclass
class Paired:
    """Several predictors on the same rows. Large classes are thinned, so memory stays flat."""

    rows: PairedRows
    totals: Array  # rows of each class before thinning

    @classmethod
    def of(
        cls, predictions: Array, y: Array, classes: int, weights: Array | None, lots: Array
    ) -> "Paired":
        """`predictions` is (predictors, outputs, rows)."""
        if classes:
            y = y.astype(np.intp)
            strata = y
        else:
            strata = np.zeros(len(y), np.intp)
        if classes == 2:
            values = predictions[:, 0]
        else:
            values = np.array([row_losses(outputs, y, classes) for outputs in predictions])
        if weights is None:
            weights = np.ones(len(y))
        rows = PairedRows(values=values, strata=strata, weights=weights, lots=lots)
        return cls(rows, totals=np.bincount(strata, minlength=max(classes, 1)))._thinned()

    def _thinned(self) -> "Paired":
        rows = self.rows
        most = MOST_ROWS // max(len(self.totals), 2)
        is_kept = np.ones(len(rows), bool)
        for stratum in np.flatnonzero(np.bincount(rows.strata) > most):
            members = np.flatnonzero(rows.strata == stratum)
            is_kept[members[np.argpartition(rows.lots[members], most)[most:]]] = False
        return Paired(rows.where(is_kept), self.totals)

    def __add__(self, other: "Paired") -> "Paired":
        rows = PairedRows.concat([self.rows, other.rows])
        return Paired(rows, self.totals + other.totals)._thinned()

    def among(self, predictors: Sequence[int]) -> "Paired":
        return Paired(replace(self.rows, values=self.rows.values[list(predictors)]), self.totals)

    def beside(self, other: "Paired") -> "Paired":
        """The predictors of both, on the rows that both have. A row must have one lot in both."""
        _, ours, theirs = np.intersect1d(self.rows.lots, other.rows.lots, return_indices=True)
        values = np.vstack([self.rows.values[:, ours], other.rows.values[:, theirs]])
        rows = replace(self.rows.take(ours), values=values)
        return Paired(rows, np.minimum(self.totals, other.totals))

    def _measure(
        self, rows: PairedRows, pool: Array, starts: Array, draws: int
    ) -> dict[str, Array]:
        """(predictors, draws) for each metric."""
        classes = len(self.totals)
        kept = np.bincount(rows.strata, minlength=classes)
        weights = rows.weights * ratio(self.totals, kept)[rows.strata]  # undoes the thinning

        def drawn_sums(values: Array) -> Array:
            return _drawn_sums(for_kernel(values), pool, starts, draws)

        def drawn_rankings(scores: Array) -> tuple[Array, Array]:
            order = np.argsort(-scores)
            ranked = for_kernel(scores[order])
            y = for_kernel(rows.strata[order])
            return _drawn_rankings(ranked, y, weights[order], pool, starts[order], draws)

        losses = rows.values
        if classes == 2:
            losses = np.array([row_losses(scores[None], rows.strata, 2) for scores in rows.values])
        total_losses = np.array([drawn_sums(loss * weights) for loss in losses])
        mean_losses = ratio(total_losses, drawn_sums(weights))
        if classes == 1:  # a regression has one stratum
            return {"rmse": np.sqrt(mean_losses)}
        metrics = {"log_loss": mean_losses}
        if classes == 2 and kept.all():
            rankings = np.array([drawn_rankings(scores) for scores in rows.values])
            metrics["roc_auc"] = rankings[:, 0]
            metrics["average_precision"] = rankings[:, 1]
        return metrics

    def differences(self) -> list[dict[str, Gap]]:
        """For each predictor after the first, how each of its metrics differs from the first's."""
        # In the order of the lots, so that the partitions do not decide the draws.
        rows = self.rows.take(np.argsort(self.rows.lots))
        random = np.random.default_rng(0)
        # Each row reads its factors from a pool, which is far cheaper than rows x draws of them.
        pool = random.exponential(size=POOL_SIZE + DRAWS)
        starts = random.integers(POOL_SIZE, size=len(rows))
        observed = self._measure(rows, np.ones(len(pool)), starts, draws=1)
        drawn = self._measure(rows, pool, starts, draws=DRAWS)
        return [
            {name: _gap(name, observed[name], drawn[name], predictor) for name in observed}
            for predictor in range(1, len(rows.values))
        ]


def _gap(metric: str, observed: Array, drawn: Array, predictor: int) -> Gap:
    low, high = np.quantile(drawn[predictor] - drawn[0], [0.025, 0.975]).tolist()
    difference = float(observed[predictor, 0] - observed[0, 0])
    return gap_between(metric, difference, low, high)


def gap_between(metric: str, difference: float, low: float, high: float) -> Gap:
    return Gap(difference=difference, low=low, high=high, verdict=_verdict(metric, low, high))


def _verdict(metric: str, low: float, high: float) -> Verdict:
    if low <= 0 <= high:
        return "no clear difference"
    is_better = high < 0 if metric in LOWER_IS_BETTER else low > 0
    return "better" if is_better else "worse"


def wilson_interval(hits: float, total: float) -> list[float] | None:
    """95%, for a share."""
    if not total:
        return None
    z = 1.959964
    centre = hits + z**2 / 2
    reach = z * (hits * (total - hits) / total + z**2 / 4) ** 0.5
    low = (centre - reach) / (total + z**2)
    high = (centre + reach) / (total + z**2)
    if hits == total:
        high = 1.0  # which rounding would miss
    return [low if hits else 0.0, high]

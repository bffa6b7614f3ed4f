"""Is one predictor better than another on the same rows? A paired bootstrap says how sure that is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypedDict

import numpy as np

from stacking.metrics.curve import ratio
from stacking.metrics.tally import LOWER_IS_BETTER, row_losses
from stacking.model.form import compiled, for_kernel
from stacking.model.per_row import PerRow
from stacking.model.records import Array

DRAWS = 300
MOST_ROWS = 200_000
POOL_SIZE = 2**17


class Gap(TypedDict):
    """A metric minus the reference's, with a 95% interval."""

    difference: float
    low: float
    high: float
    verdict: str  # "better", "worse" or "no clear difference"


@compiled
def _drawn_sums(values: Array, pool: Array, starts: Array, draws: int) -> Array:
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
    values: Array  # (predictors, rows): the score if there are two classes, and else the row's loss
    strata: Array  # the class, or 0 in a regression
    weights: Array
    lots: Array  # uniform by row; thinning keeps the lowest


@dataclass
class Paired:
    """Several predictors on the same rows. Large classes are thinned and weighted, so memory stays flat."""

    rows: PairedRows
    totals: Array  # rows of each class before thinning

    @classmethod
    def of(
        cls, predictions: Array, y: Array, classes: int, weights: Array | None, lots: Array
    ) -> "Paired":
        """`predictions` is (predictors, outputs, rows)."""
        strata = y.astype(np.intp) if classes else np.zeros(len(y), np.intp)
        if classes == 2:
            values = predictions[:, 0]
        else:
            values = np.array(
                [row_losses(each, strata if classes else y, classes) for each in predictions]
            )
        rows = PairedRows(values, strata, np.ones(len(y)) if weights is None else weights, lots)
        return cls(rows, np.bincount(strata, minlength=max(classes, 1)))._thinned()

    def _thinned(self) -> "Paired":
        rows = self.rows
        most = MOST_ROWS // max(len(self.totals), 2)
        is_kept = np.ones(len(rows), bool)
        for stratum in np.flatnonzero(np.bincount(rows.strata) > most):
            members = np.flatnonzero(rows.strata == stratum)
            is_kept[members[np.argpartition(rows.lots[members], most)[most:]]] = False
        return Paired(rows.where(is_kept), self.totals)

    def __add__(self, other: "Paired") -> "Paired":
        return Paired(
            PairedRows.concat([self.rows, other.rows]), self.totals + other.totals
        )._thinned()

    def among(self, predictors: Sequence[int]) -> "Paired":
        return Paired(replace(self.rows, values=self.rows.values[list(predictors)]), self.totals)

    def beside(self, other: "Paired") -> "Paired":
        """The predictors of both, on the rows that both have. A row must have one lot in both."""
        _, ours, theirs = np.intersect1d(self.rows.lots, other.rows.lots, return_indices=True)
        values = np.vstack([self.rows.values[:, ours], other.rows.values[:, theirs]])
        return Paired(
            replace(self.rows.take(ours), values=values), np.minimum(self.totals, other.totals)
        )

    def _measure(
        self, rows: PairedRows, pool: Array, starts: Array, draws: int
    ) -> dict[str, Array]:
        """(predictors, draws) for each metric. In draw d, a row's weight is multiplied by `pool[start + d]`."""
        classes = len(self.totals)
        kept = np.bincount(rows.strata, minlength=classes)
        weights = rows.weights * ratio(self.totals, kept)[rows.strata]
        losses = rows.values
        if classes == 2:
            losses = np.array([row_losses(scores[None], rows.strata, 2) for scores in rows.values])
        sums = np.array(
            [_drawn_sums(for_kernel(each * weights), pool, starts, draws) for each in losses]
        )
        means = ratio(sums, _drawn_sums(for_kernel(weights), pool, starts, draws))
        metrics = {"log_loss": means} if classes > 1 else {"rmse": np.sqrt(means)}
        if classes == 2 and kept.all():
            rankings = []
            for scores in rows.values:
                order = np.argsort(-scores)
                ranked = for_kernel(scores[order])
                y = for_kernel(rows.strata[order])
                rankings.append(
                    _drawn_rankings(ranked, y, weights[order], pool, starts[order], draws)
                )
            metrics["roc_auc"], metrics["average_precision"] = np.swapaxes(rankings, 0, 1)
        return metrics

    def differences(self) -> list[dict[str, Gap]]:
        """For each predictor after the first, how each of its metrics differs from the first's."""
        rows = self.rows.take(
            np.argsort(self.rows.lots)
        )  # the partitions must not decide the draws
        random = np.random.default_rng(0)
        # Each row reads its factors from a pool, which is far cheaper than drawing rows x draws of them.
        pool = random.exponential(size=POOL_SIZE + DRAWS)
        starts = random.integers(POOL_SIZE, size=len(rows))
        observed = self._measure(rows, np.ones(len(pool)), starts, 1)
        drawn = self._measure(rows, pool, starts, DRAWS)
        return [
            {name: _gap(name, observed[name], drawn[name], predictor) for name in observed}
            for predictor in range(1, len(rows.values))
        ]


def _gap(metric: str, observed: Array, drawn: Array, predictor: int) -> Gap:
    low, high = np.quantile(drawn[predictor] - drawn[0], [0.025, 0.975]).tolist()
    if low <= 0 <= high:
        verdict = "no clear difference"
    else:
        verdict = "better" if (high < 0) == (metric in LOWER_IS_BETTER) else "worse"
    difference = float(observed[predictor, 0] - observed[0, 0])
    return Gap(difference=difference, low=low, high=high, verdict=verdict)


def wilson_interval(hits: float, total: float) -> list[float] | None:
    """95%, for a share."""
    if not total:
        return None
    z = 1.959964
    centre, reach = hits + z**2 / 2, z * (hits * (total - hits) / total + z**2 / 4) ** 0.5
    return [
        max((centre - reach) / (total + z**2), 0.0),
        min((centre + reach) / (total + z**2), 1.0),
    ]

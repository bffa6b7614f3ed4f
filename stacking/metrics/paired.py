"""Is one predictor better than another on the same rows? A paired bootstrap says how sure that is."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stacking.metrics.curve import Curve, ratio
from stacking.metrics.tally import LOWER_IS_BETTER, row_losses
from stacking.model.records import Array

DRAWS = 300
MOST_ROWS_PER_CLASS = 100_000


@dataclass
class Paired:
    """Several predictors on the same rows. Large classes are thinned and weighted, so memory stays flat."""

    predictions: Array  # (predictors, outputs, rows)
    y: Array
    weights: Array
    draws: Array  # uniform by row; those with the least are kept
    totals: Array  # rows of each class before thinning

    @classmethod
    def of(cls, predictions: Array, y: Array, classes: int, weights: Array | None, draws: Array) -> "Paired":
        totals = np.bincount(y.astype(int), minlength=classes) if classes else np.array([len(y)])
        return cls(predictions, y, np.ones(len(y)) if weights is None else weights, draws, totals)._thinned()

    @property
    def _strata(self) -> Array:
        return self.y.astype(int) if len(self.totals) > 1 else np.zeros(len(self.y), int)

    def _thinned(self) -> "Paired":
        order = np.lexsort((self.draws, self._strata))
        strata = self._strata[order]
        most = 2 * MOST_ROWS_PER_CLASS // max(len(self.totals), 2)
        kept = order[np.arange(len(order)) - np.searchsorted(strata, strata) < most]
        return Paired(self.predictions[..., kept], self.y[kept], self.weights[kept], self.draws[kept], self.totals)

    def __add__(self, other: "Paired") -> "Paired":
        joined = [
            np.concatenate([getattr(self, name), getattr(other, name)], axis=-1)
            for name in ("predictions", "y", "weights", "draws")
        ]
        return Paired(joined[0], joined[1], joined[2], joined[3], self.totals + other.totals)._thinned()

    def differences(self) -> list[dict[str, dict[str, Any]]]:
        """For each predictor after the first: each metric minus the first's, with a 95% interval and a verdict."""
        classes, strata = len(self.totals) * (len(self.totals) > 1), self._strata
        weights = self.weights * ratio(self.totals, np.bincount(strata, minlength=len(self.totals)))[strata]
        losses = [row_losses(each, strata if classes else self.y, classes) for each in self.predictions]
        ranks = [np.unique(-each[0], return_inverse=True) for each in self.predictions] if classes == 2 else []

        def measure(weights: Array) -> dict[str, list[Any]]:
            means = [each @ weights / (weights.sum() or 1) for each in losses]
            found = {"log_loss": means} if classes else {"rmse": list(np.sqrt(means))}
            sums = weights * (strata == 1), weights * (strata == 0)
            curves = [
                Curve(-scores, np.array([np.bincount(places, each) for each in sums])[[0, 1, 0]])
                for scores, places in ranks
            ]
            for name in ("roc_auc", "average_precision") if curves else ():
                found[name] = [getattr(curve, name)() for curve in curves]
            return found

        random = np.random.default_rng(0)
        draws = [measure(weights), *(measure(weights * random.exponential(size=len(weights))) for _ in range(DRAWS))]
        results: list[dict[str, dict[str, Any]]] = [{} for _ in self.predictions[1:]]
        for name in (name for name, values in draws[0].items() if None not in values):
            values = np.array([draw[name] for draw in draws])
            for result, gaps in zip(results, (values[:, 1:] - values[:, :1]).T, strict=True):
                low, high = np.quantile(gaps[1:], [0.025, 0.975]).tolist()
                is_better = (high < 0) if name in LOWER_IS_BETTER else (low > 0)
                verdict = "no clear difference" if low <= 0 <= high else "better" if is_better else "worse"
                result[name] = {"difference": float(gaps[0]), "low": low, "high": high, "verdict": verdict}
        return results


def wilson_interval(hits: float, total: float) -> list[float] | None:
    """95%, for a share."""
    if not total:
        return None
    z = 1.959964
    centre, reach = hits + z**2 / 2, z * (hits * (total - hits) / total + z**2 / 4) ** 0.5
    return [max((centre - reach) / (total + z**2), 0.0), min((centre + reach) / (total + z**2), 1.0)]

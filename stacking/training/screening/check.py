"""What it costs to serve other scores than the whole stack's, on rows that the booster never saw.

Their labels cannot say. The stack was fitted on them, and the booster inherits enough of that to
seem better than the stack's out-of-fold scores, by .01 to .05 of ROC AUC on real tables. So each
row counts as positive by its out-of-fold probability, which knows nothing of its label.
"""

from dataclasses import dataclass

import numpy as np

from stacking.metrics.curve import Curve
from stacking.model.outputs import SUREST
from stacking.model.records import Array


@dataclass(frozen=True, kw_only=True)
class Check:
    task: str
    exact: Array  # (outputs, rows): the whole stack's scores
    out_of_fold: Array  # (outputs, rows)
    y: Array
    weights: Array

    def _mean(self, values: Array) -> float:
        return float(np.average(values, weights=self.weights))

    def expected(self, scores: Array) -> dict[str, float]:
        """The metrics that these scores would have, if the out-of-fold ones were the truth."""
        truth = self.out_of_fold
        if self.task == "regression":
            squares = self._mean((scores - truth)[0] ** 2 - (self.exact - truth)[0] ** 2)
            squares += self._mean((self.y - truth[0]) ** 2)
            return {"rmse": max(squares, 0) ** 0.5}
        if self.task == "multiclass":
            return {"log_loss": self._log_loss(scores, truth)}
        positives = self.weights * truth[0]
        sums = np.array([positives, self.weights - positives, np.zeros(len(positives))])
        curve = Curve.of(scores[0], sums)
        return {
            "average_precision": curve.average_precision() or 0.0,
            "roc_auc": curve.roc_auc() or 0.0,
            "log_loss": self._log_loss(
                np.vstack([1 - scores, scores]), np.vstack([1 - truth, truth])
            ),
        }

    def _log_loss(self, shares: Array, true_shares: Array) -> float:
        return -self._mean((true_shares * np.log(np.maximum(shares, SUREST))).sum(axis=0))

    def changes(self, scores: Array) -> dict[str, float]:
        """By metric: that of these scores, less the whole stack's."""
        of_stack = self.expected(self.exact)
        return {name: value - of_stack[name] for name, value in self.expected(scores).items()}

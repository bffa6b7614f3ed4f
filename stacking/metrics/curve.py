"""The weight of positives and negatives at each score: all that ranking metrics and thresholds need."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stacking.model.form import sigmoid
from stacking.model.outputs import logit
from stacking.model.records import Array

MOST_EXACT_SCORES = 1_000_000  # past this, scores are rounded, which keeps memory flat
STEPS_PER_LOGIT = 1024


def rounded(scores: Array) -> Array:
    return sigmoid(np.round(logit(scores, 1e-15) * STEPS_PER_LOGIT) / STEPS_PER_LOGIT)


def ratio(above: Any, below: Any) -> Any:
    """0 where there is nothing to divide by."""
    return above / np.where(below, below, 1)


@dataclass
class Curve:
    scores: Array  # distinct, falling
    sums: Array  # (3, scores): the weight of positives, of negatives, and of positives times their amount

    @classmethod
    def of(cls, scores: Array, sums: Array) -> "Curve":
        distinct, places = np.unique(-scores, return_inverse=True)
        return cls(
            -distinct, np.array([np.bincount(places, each, len(distinct)) for each in sums], float)
        )

    def __add__(self, other: "Curve") -> "Curve":
        return Curve.of(np.append(self.scores, other.scores), np.hstack([self.sums, other.sums]))

    @property
    def caught(self) -> Array:
        """`sums` over all scores at or above each."""
        return self.sums.cumsum(axis=1)

    @property
    def precision(self) -> Array:
        hits, false_alarms, _ = self.caught
        return ratio(hits, hits + false_alarms)

    @property
    def recall(self) -> Array:
        return ratio(self.caught[0], self.sums[0].sum())

    def roc_auc(self) -> float | None:
        positives, negatives, _ = self.sums
        pairs = positives.sum() * negatives.sum()
        return float(negatives @ (positives.cumsum() - positives / 2) / pairs) if pairs else None

    def average_precision(self) -> float | None:
        positives = self.sums[0]
        return float(positives @ self.precision / positives.sum()) if positives.any() else None

    def confusion(self, threshold: float) -> Array:
        """Rows are the true classes, and columns the predicted."""
        is_alert = self.scores >= threshold
        return np.array(
            [
                [self.sums[truth, ~is_alert].sum(), self.sums[truth, is_alert].sum()]
                for truth in (1, 0)
            ]
        )

    def points(self, count: int = 200) -> dict[str, list[float]]:
        """For plots: points evenly spaced in recall, in false alarms and in score."""
        marks, rate = np.linspace(0, 1, count), ratio(self.caught[1], self.sums[1].sum())
        places = [
            np.searchsorted(self.recall, marks),
            np.searchsorted(rate, marks),
            np.searchsorted(-self.scores, -marks),
        ]
        chosen = np.unique(np.minimum(np.concatenate(places), len(self.scores) - 1))
        series = {
            "threshold": self.scores,
            "precision": self.precision,
            "recall": self.recall,
            "false_positive_rate": rate,
        }
        return {name: values[chosen].round(6).tolist() for name, values in series.items()}

    def calibration(self, bins: int = 10) -> list[dict[str, float]]:
        """The mean score and the share of positives, in bins that each expect as many positives."""
        weights = self.sums[0] + self.sums[1]
        expected = np.cumsum(weights * self.scores)
        places = np.minimum(ratio(expected, expected[-1]) * bins, bins - 1).astype(int)
        rows, scores, positives = (
            np.bincount(places, each) for each in (weights, weights * self.scores, self.sums[0])
        )
        return [
            {"rows": n, "score": s / n, "observed": p / n}
            for n, s, p in zip(rows, scores, positives, strict=True)
            if n
        ]

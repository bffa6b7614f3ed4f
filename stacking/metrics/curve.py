"""The weight of positives and negatives at each score, for ranking metrics and thresholds."""

from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np

from stacking.model.form import sigmoid
from stacking.model.outputs import logit
from stacking.model.records import Array

MOST_EXACT_SCORES = 1_000_000  # past this, scores are rounded, which keeps memory flat
STEPS_PER_LOGIT = 1024


def rounded(scores: Array, steps_per_logit: int = STEPS_PER_LOGIT) -> Array:
    return sigmoid(np.round(logit(scores, 1e-15) * steps_per_logit) / steps_per_logit)


def ratio(numerator: Array | float, denominator: Array | float) -> Any:
    """Of arrays or of numbers. 0 where there is nothing to divide by."""
    return numerator / np.where(denominator, denominator, 1)


class CurvePoints(TypedDict):
    """Lists of one length, by falling threshold."""

    threshold: list[float]
    precision: list[float]
    recall: list[float]
    false_positive_rate: list[float]


class CalibrationBin(TypedDict):
    rows: float  # their weight
    score: float  # the mean
    observed: float  # the share of positives


@dataclass
class Curve:
    scores: Array  # distinct, falling
    sums: Array  # (3, scores): the weight of positives, of negatives, and the positives' amounts

    @classmethod
    def of(cls, scores: Array, sums: Array) -> "Curve":
        distinct, places = np.unique(-scores, return_inverse=True)
        totals = [np.bincount(places, weights, len(distinct)) for weights in sums]
        return cls(-distinct, np.array(totals, float))

    def __add__(self, other: "Curve") -> "Curve":
        return Curve.of(np.append(self.scores, other.scores), np.hstack([self.sums, other.sums]))

    @property
    def positives(self) -> Array:
        return self.sums[0]

    @property
    def negatives(self) -> Array:
        return self.sums[1]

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
        return ratio(self.positives.cumsum(), self.positives.sum())

    @property
    def false_positive_rate(self) -> Array:
        return ratio(self.negatives.cumsum(), self.negatives.sum())

    def roc_auc(self) -> float | None:
        pairs = self.positives.sum() * self.negatives.sum()
        if not pairs:
            return None
        positives_above = self.positives.cumsum() - self.positives / 2  # a tie counts half
        return float(self.negatives @ positives_above / pairs)

    def average_precision(self) -> float | None:
        if not self.positives.any():
            return None
        return float(self.positives @ self.precision / self.positives.sum())

    def confusion(self, threshold: float) -> Array:
        """Rows are the true classes, and columns the predicted."""
        is_alert = self.scores >= threshold
        return np.array(
            [
                [self.negatives[~is_alert].sum(), self.negatives[is_alert].sum()],
                [self.positives[~is_alert].sum(), self.positives[is_alert].sum()],
            ]
        )

    def points(self, count: int = 200) -> CurvePoints:
        """For plots: points evenly spaced in recall, in false alarms and in score."""
        marks = np.linspace(0, 1, count)
        places = [
            np.searchsorted(self.recall, marks),
            np.searchsorted(self.false_positive_rate, marks),
            np.searchsorted(-self.scores, -marks),
        ]
        chosen = np.unique(np.minimum(np.concatenate(places), len(self.scores) - 1))

        def at_chosen(values: Array) -> list[float]:
            return values[chosen].round(6).tolist()

        return CurvePoints(
            threshold=at_chosen(self.scores),
            precision=at_chosen(self.precision),
            recall=at_chosen(self.recall),
            false_positive_rate=at_chosen(self.false_positive_rate),
        )

    def calibration(self, bins: int = 10) -> list[CalibrationBin]:
        """The mean score and the share of positives, in bins that each expect as many positives."""
        weights = self.positives + self.negatives
        expected_so_far = np.cumsum(weights * self.scores)
        share_so_far = ratio(expected_so_far, expected_so_far[-1])
        bin_of_score = np.minimum(share_so_far * bins, bins - 1).astype(int)
        rows = np.bincount(bin_of_score, weights)
        expected = np.bincount(bin_of_score, weights * self.scores)
        observed = np.bincount(bin_of_score, self.positives)
        return [
            CalibrationBin(
                rows=rows[i], score=expected[i] / rows[i], observed=observed[i] / rows[i]
            )
            for i in np.flatnonzero(rows)
        ]

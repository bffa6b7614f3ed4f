"""One predictor's results on some rows. Tallies add up, and then give the metrics."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypedDict

import numpy as np

from stacking.metrics.curve import MOST_EXACT_SCORES, Curve, ratio, rounded
from stacking.model.outputs import output_width
from stacking.model.records import Array

LEAST_PROBABILITY = 1e-15

MetricName = Literal["roc_auc", "average_precision", "log_loss", "accuracy", "rmse", "mae", "r2"]
HEADLINES: dict[str, MetricName] = {
    "binary": "average_precision",
    "multiclass": "log_loss",
    "regression": "rmse",
}
LOWER_IS_BETTER = ("log_loss", "rmse", "mae")


class Metrics(TypedDict, total=False):
    """Those that need no threshold. One that the rows cannot give is None."""

    # For classes. With more than two, a ranking metric is the mean of each against the rest.
    roc_auc: float | None
    average_precision: float | None
    log_loss: float
    accuracy: float  # only with more than two
    # For a regression.
    rmse: float
    mae: float
    r2: float | None


class Decisions(TypedDict, total=False):
    """The confusion matrix and what follows from it. Empty for a regression."""

    confusion: list[list[float]]  # rows are the true classes, and columns the predicted
    accuracy: float
    # Of the positive class or, with more than two, the mean over classes.
    precision: float
    recall: float
    f1: float


def row_losses(predictions: Array, y: Array, classes: int) -> Array:
    """Log loss or squared error, (rows,), from predictions of the shape (outputs, rows)."""
    if not classes:
        return (predictions[0] - y) ** 2
    if classes == 2:
        likelihoods = np.where(y == 1, predictions[0], 1 - predictions[0])
    else:
        likelihoods = predictions[y, np.arange(len(y))]
    return -np.log(np.maximum(likelihoods, LEAST_PROBABILITY))


def _mean_of_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def is_coarse(rows: int, classes: int) -> bool:
    """Whether so many rows are tallied by rounded scores."""
    return rows * output_width(classes) > MOST_EXACT_SCORES


@dataclass
class Tally:
    classes: int  # 0 for a regression
    rows: int
    weight: float
    loss: float  # like every sum here, it is weighted
    curves: list[Curve]  # of the positive class, or of each class against the rest
    confusion: Array  # multiclass only
    absolute_error: float = 0  # regression only, like the two below
    target_mean: float = 0
    target_squares: float = 0  # about the mean

    @classmethod
    def of(
        cls,
        predictions: Array,
        y: Array,
        classes: int,
        weights: Array | None = None,
        amounts: Array | None = None,
        coarse: bool = False,
    ) -> "Tally":
        """`predictions` is (outputs, rows). `amounts` is what each row costs if it is missed."""
        if weights is None:
            weights = np.ones(len(y))
        if classes:
            y = y.astype(np.intp)
        tally = cls(
            classes=classes,
            rows=len(y),
            weight=float(weights.sum()),
            loss=float(weights @ row_losses(predictions, y, classes)),
            curves=[],
            confusion=np.zeros((classes, classes)),
        )
        if not classes:
            tally.absolute_error = weights @ np.abs(predictions[0] - y)
            tally.target_mean = ratio(weights @ y, tally.weight)
            tally.target_squares = weights @ (y - tally.target_mean) ** 2
            return tally
        if amounts is None:
            amounts = np.zeros(len(y))
        labels = [1] if classes == 2 else range(classes)
        for label, scores in zip(labels, predictions, strict=True):
            positives = weights * (y == label)
            sums = np.array([positives, weights - positives, positives * amounts])
            tally.curves.append(Curve.of(rounded(scores) if coarse else scores, sums))
        if classes > 2:
            np.add.at(tally.confusion, (y, predictions.argmax(axis=0)), weights)
        return tally

    def __add__(self, other: "Tally") -> "Tally":
        weight = self.weight + other.weight
        mean_gap = other.target_mean - self.target_mean
        squares_between = mean_gap**2 * ratio(self.weight * other.weight, weight)
        return Tally(
            classes=self.classes,
            rows=self.rows + other.rows,
            weight=weight,
            loss=self.loss + other.loss,
            curves=[ours + theirs for ours, theirs in zip(self.curves, other.curves, strict=True)],
            confusion=self.confusion + other.confusion,
            absolute_error=self.absolute_error + other.absolute_error,
            target_mean=self.target_mean + mean_gap * ratio(other.weight, weight),
            target_squares=self.target_squares + other.target_squares + squares_between,
        )

    def _mean(self, total: float) -> float:
        return float(ratio(total, self.weight))

    def metrics(self) -> Metrics:
        if not self.classes:
            return Metrics(
                rmse=self._mean(self.loss) ** 0.5,
                mae=self._mean(self.absolute_error),
                r2=float(1 - self.loss / self.target_squares) if self.target_squares else None,
            )
        metrics = Metrics(
            roc_auc=_mean_of_known(curve.roc_auc() for curve in self.curves),
            average_precision=_mean_of_known(curve.average_precision() for curve in self.curves),
            log_loss=self._mean(self.loss),
        )
        if self.classes > 2:
            metrics["accuracy"] = self._mean(self.confusion.trace())
        return metrics

    def decisions(self, threshold: float) -> Decisions:
        """The threshold matters only for two classes."""
        if not self.classes:
            return Decisions()
        is_binary = self.classes == 2
        confusion = self.curves[0].confusion(threshold) if is_binary else self.confusion
        hits = confusion.diagonal()
        actual = confusion.sum(axis=1)
        predicted = confusion.sum(axis=0)
        judged_classes = [1] if is_binary else np.flatnonzero(actual + predicted)
        return Decisions(
            confusion=confusion.tolist(),
            accuracy=self._mean(hits.sum()),
            precision=float(ratio(hits, predicted)[judged_classes].mean()),
            recall=float(ratio(hits, actual)[judged_classes].mean()),
            f1=float(ratio(2 * hits, actual + predicted)[judged_classes].mean()),
        )


Tallies = dict[str, Tally]  # by predictor


def add_tallies(parts: list[Tallies]) -> Tallies:
    total: Tallies = {}
    for part in parts:
        for name, tally in part.items():
            total[name] = total[name] + tally if name in total else tally
    return total

"""One predictor's results on some rows. Tallies add up, and then give the metrics."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stacking.metrics.curve import MOST_EXACT_SCORES, Curve, ratio, rounded
from stacking.model.outputs import output_width
from stacking.model.records import Array

LEAST_PROBABILITY = 1e-15
HEADLINES = {"binary": "average_precision", "multiclass": "log_loss", "regression": "rmse"}
LOWER_IS_BETTER = ("log_loss", "rmse", "mae")


def row_losses(predictions: Array, y: Array, classes: int) -> Array:
    """Log loss, or squared error."""
    if not classes:
        return (predictions[0] - y) ** 2
    own = (
        np.where(y == 1, predictions[0], 1 - predictions[0])
        if classes == 2
        else predictions[y, np.arange(len(y))]
    )
    return -np.log(np.maximum(own, LEAST_PROBABILITY))


def is_coarse(rows: int, classes: int) -> bool:
    return rows * output_width(classes) > MOST_EXACT_SCORES


@dataclass
class Tally:
    classes: int
    rows: int
    weight: float
    loss: float
    curves: list[Curve]  # of the positive class, or of each class against the rest
    confusion: Array  # multiclass only
    absolute_error: float = 0  # regression only, like the two below
    mean: float = 0
    squares: float = 0  # about the mean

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
        weights = np.ones(len(y)) if weights is None else weights
        y = y.astype(np.intp) if classes else y
        loss = float(weights @ row_losses(predictions, y, classes))
        tally = cls(classes, len(y), float(weights.sum()), loss, [], np.zeros((classes, classes)))
        if not classes:
            tally.absolute_error, tally.mean = (
                weights @ np.abs(predictions[0] - y),
                ratio(weights @ y, tally.weight),
            )
            tally.squares = weights @ (y - tally.mean) ** 2
            return tally
        for label, scores in enumerate(predictions, start=int(classes == 2)):
            positives = weights * (y == label)
            sums = np.array(
                [positives, weights - positives, positives * (0 if amounts is None else amounts)]
            )
            tally.curves.append(Curve.of(rounded(scores) if coarse else scores, sums))
        if classes > 2:
            np.add.at(tally.confusion, (y, predictions.argmax(axis=0)), weights)
        return tally

    def __add__(self, other: "Tally") -> "Tally":
        weight, step = self.weight + other.weight, other.mean - self.mean
        return Tally(
            self.classes,
            self.rows + other.rows,
            weight,
            self.loss + other.loss,
            [own + more for own, more in zip(self.curves, other.curves, strict=True)],
            self.confusion + other.confusion,
            self.absolute_error + other.absolute_error,
            self.mean + step * ratio(other.weight, weight),
            self.squares + other.squares + step**2 * ratio(self.weight * other.weight, weight),
        )

    def metrics(self) -> dict[str, float | None]:
        """Those that need no threshold. One that the rows cannot give is None."""
        loss = float(ratio(self.loss, self.weight))
        if not self.classes:
            r2 = float(1 - self.loss / self.squares) if self.squares else None
            return {
                "rmse": loss**0.5,
                "mae": float(ratio(self.absolute_error, self.weight)),
                "r2": r2,
            }
        found: dict[str, float | None] = {}
        for name in ("roc_auc", "average_precision"):
            values = [
                value for curve in self.curves if (value := getattr(curve, name)()) is not None
            ]
            found[name] = float(np.mean(values)) if values else None
        found["log_loss"] = loss
        return (
            found
            if self.classes == 2
            else found | {"accuracy": float(ratio(self.confusion.trace(), self.weight))}
        )

    def decisions(self, threshold: float) -> dict[str, Any]:
        """The confusion matrix and what follows from it: for the positive class, or the mean over classes."""
        if not self.classes:
            return {}
        confusion = self.curves[0].confusion(threshold) if self.classes == 2 else self.confusion
        hits, true, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
        chosen = [1] if self.classes == 2 else np.flatnonzero(true + predicted)
        shares = {
            "precision": ratio(hits, predicted),
            "recall": ratio(hits, true),
            "f1": ratio(2 * hits, true + predicted),
        }
        found = {name: float(values[chosen].mean()) for name, values in shares.items()}
        return {
            "confusion": confusion.tolist(),
            "accuracy": float(ratio(hits.sum(), self.weight)),
            **found,
        }


Tallies = dict[str, Tally]


def add_tallies(parts: list[Tallies]) -> Tallies:
    total: Tallies = {}
    for part in parts:
        total |= {
            name: total[name] + tally if name in total else tally for name, tally in part.items()
        }
    return total

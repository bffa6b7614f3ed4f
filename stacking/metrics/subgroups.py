"""One predictor's results in each subgroup of the rows, with 95% intervals."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from stacking.metrics.curve import Curve, rounded
from stacking.metrics.paired import wilson_interval
from stacking.metrics.ranking import Z_95, roc_auc_interval
from stacking.metrics.tally import row_losses
from stacking.model.level import rows_by_code
from stacking.model.records import Array

STEPS_PER_LOGIT = 32  # on large tables: a year of nights then takes a few megabytes


class Estimate(TypedDict):
    value: float
    interval: list[float] | None


class GroupFigures(TypedDict, total=False):
    """A figure that the group's rows cannot give is None."""

    rows: int
    # For two classes. Alerts are the rows at or over the model's threshold.
    positives: int
    alerts: int
    mean_score: float
    rate: Estimate | None
    roc_auc: Estimate | None
    precision: Estimate | None
    recall: Estimate | None
    false_positive_rate: Estimate | None
    amount: float  # of the positives
    amount_alerted: float
    # For more classes.
    accuracy: Estimate | None
    log_loss: Estimate | None
    # For a regression.
    rmse: Estimate | None
    mae: Estimate | None
    bias: Estimate | None  # the mean of prediction minus truth


def _share(hits: float, total: float) -> Estimate | None:
    if not total:
        return None
    return Estimate(value=hits / total, interval=wilson_interval(hits, total))


def _mean(total: float, squares: float, rows: float, least: float = 0.0) -> Estimate:
    mean = total / rows
    if rows < 2:
        return Estimate(value=mean, interval=None)
    reach = Z_95 * (max(squares / rows - mean**2, 0) / (rows - 1)) ** 0.5
    return Estimate(value=mean, interval=[max(mean - reach, least), mean + reach])


def _root(estimate: Estimate) -> Estimate:
    interval = estimate["interval"]
    return Estimate(
        value=estimate["value"] ** 0.5,
        interval=[end**0.5 for end in interval] if interval else None,
    )


@dataclass
class Group:
    totals: dict[str, float]  # of each term
    curve: Curve | None  # for two classes

    def __add__(self, other: "Group") -> "Group":
        totals = {name: total + other.totals[name] for name, total in self.totals.items()}
        return Group(totals, self.curve + other.curve if self.curve and other.curve else None)

    def _binary_figures(self, curve: Curve) -> GroupFigures:
        totals = self.totals
        rows = totals["rows"]
        positives = totals["positives"]
        alerts = totals["alerts"]
        hits = totals["hits"]
        figures = GroupFigures(
            rows=round(rows),
            positives=round(positives),
            alerts=round(alerts),
            mean_score=totals["score"] / rows,
            rate=_share(positives, rows),
            roc_auc=None,
            precision=_share(hits, alerts),
            recall=_share(hits, positives),
            false_positive_rate=_share(alerts - hits, rows - positives),
        )
        if (area := curve.roc_auc()) is not None:
            figures["roc_auc"] = Estimate(value=area, interval=roc_auc_interval(curve))
        if "amount" in totals:
            figures["amount"] = totals["amount"]
            figures["amount_alerted"] = totals["amount_alerted"]
        return figures

    def figures(self) -> GroupFigures:
        if self.curve:
            return self._binary_figures(self.curve)
        totals = self.totals
        rows = totals["rows"]
        loss = _mean(totals["loss"], totals["loss_squared"], rows)
        if "hits" in totals:
            accuracy = _share(totals["hits"], rows)
            return GroupFigures(rows=round(rows), accuracy=accuracy, log_loss=loss)
        return GroupFigures(
            rows=round(rows),
            rmse=_root(loss),
            mae=_mean(totals["absolute_error"], totals["loss"], rows),
            bias=_mean(totals["error"], totals["loss"], rows, least=-np.inf),
        )


@dataclass
class Subgroups:
    by_code: dict[int, Group]

    def __add__(self, other: "Subgroups") -> "Subgroups":
        by_code = self.by_code | other.by_code
        for code in self.by_code.keys() & other.by_code.keys():
            by_code[code] = self.by_code[code] + other.by_code[code]
        return Subgroups(by_code)


@dataclass
class Terms:
    """What each row adds to its group. They are made once, however many ways rows are grouped."""

    values: dict[str, Array]
    ranked: Array | None  # the scores for the curve, if there are two classes

    @classmethod
    def of_two_classes(
        cls, scores: Array, y: Array, *, alerted: Array, amounts: Array | None, coarse: bool
    ) -> "Terms":
        values = {"positives": y, "alerts": alerted, "hits": y * alerted, "score": scores}
        if amounts is not None:
            values["amount"] = amounts * y
            values["amount_alerted"] = amounts * y * alerted
        return cls(values, rounded(scores, STEPS_PER_LOGIT) if coarse else scores)

    @classmethod
    def of_losses(cls, predictions: Array, y: Array, classes: int) -> "Terms":
        """For more than two classes, or a regression. `predictions` is (outputs, rows)."""
        if classes:
            y = y.astype(np.intp)
            values = {"hits": predictions.argmax(axis=0) == y}
        else:
            errors = predictions[0] - y
            values = {"error": errors, "absolute_error": np.abs(errors)}
        losses = row_losses(predictions, y, classes)
        return cls(values | {"loss": losses, "loss_squared": losses**2}, ranked=None)

    def _group(self, rows: Array) -> Group:
        totals = {name: float(values[rows].sum()) for name, values in self.values.items()}
        curve = None
        if self.ranked is not None:
            y = self.values["positives"][rows]
            curve = Curve.of(self.ranked[rows], np.array([y, 1 - y, np.zeros(len(y))]))
        return Group(totals | {"rows": len(rows)}, curve)

    def grouped(self, codes: Array) -> Subgroups:
        return Subgroups({code: self._group(rows) for code, rows in rows_by_code(codes)})

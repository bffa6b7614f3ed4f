"""The IQR filter. It drops rows from a fit, and never a row that is held out or scored."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt, model_validator

from stacking.errors import InputError
from stacking.model.records import Array
from stacking.recipes.strict import Names
from stacking.steps.step import Columns, FitRows, Setting, Step, finite
from stacking.tables.keys import key_of
from stacking.tables.quantiles import FENCE_WIDTH, QUARTILES, fences


class Iqr(Step):
    columns: Names = ()
    most_correlated: PositiveInt | None = None
    within: object = "all"  # or "positive", "negative" or a label
    width: NonNegativeFloat = FENCE_WIDTH

    @model_validator(mode="after")
    def _names_its_columns(self) -> Self:
        if bool(self.columns) == bool(self.most_correlated):
            raise ValueError("give either columns or most_correlated.")
        return self

    def check(self, columns: Columns, labels: Sequence[object]) -> None:
        columns.find(self.columns, self.step)
        self.members(np.zeros(0), labels)

    def members(self, y: Array, labels: Sequence[object]) -> Array:
        """Whether each row is among those that are measured and filtered."""
        if self.within == "all":
            return np.ones(len(y), bool)
        codes = {"negative": 0, "positive": 1} if len(labels) == 2 else {}
        codes |= {key_of(label): code for code, label in enumerate(labels)}
        if key_of(self.within) not in codes:
            choices = ", ".join(["all", *codes])
            raise InputError(f"Step iqr: within is {self.within!r}. Choose from: {choices}.")
        return y == codes[key_of(self.within)]

    def chosen(self, rows: FitRows) -> Array:
        """The indices of the columns that are measured."""
        if self.columns:
            return rows.columns.find(self.columns, self.step)
        numbers = rows.columns.numbers
        strengths = np.array([_correlation(rows.x[index], rows) for index in numbers])
        strongest_first = np.argsort(-strengths, kind="stable")
        return numbers[strongest_first[: self.most_correlated]]

    def run(self, rows: FitRows, setting: Setting) -> tuple[None, FitRows]:
        is_member = self.members(rows.y, setting.labels)
        values = rows.x[self.chosen(rows)]
        quartiles = setting.quartiles
        if quartiles is None:
            quartiles = np.array([_quartiles(column[is_member]) for column in values])
        low, high = fences(quartiles.reshape(-1, 2), self.width).T
        is_outside = ((values < low[:, None]) | (values > high[:, None])).any(axis=0)
        return None, rows.without(is_member & is_outside, self.step)


def _quartiles(values: Array) -> Array:
    values = finite(values)
    if not len(values):
        return np.full(2, np.nan)
    return np.quantile(values, QUARTILES)


def _correlation(values: Array, rows: FitRows) -> float:
    """The size of a column's correlation with the target, or with the class that it tells best."""
    is_finite = np.isfinite(values)
    y = rows.y[is_finite]
    targets = [y]
    if rows.classes > 2:
        targets = [y == label for label in range(rows.classes)]
    with np.errstate(all="ignore"):
        correlations = [np.corrcoef(values[is_finite], target)[0, 1] for target in targets]
    return np.nan_to_num(np.abs(correlations)).max()

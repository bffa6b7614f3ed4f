"""The IQR filter. It drops rows from a fit, and never a row that is held out or scored."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt, model_validator

from stacking.errors import InputError
from stacking.model.records import Array
from stacking.recipes.strict import Names
from stacking.steps.columnwise import finite
from stacking.steps.step import Columns, FitRows, Setting, Step
from stacking.tables.keys import key_of
from stacking.tables.quantiles import FENCE_WIDTH, QUARTILES, fences


class Iqr(Step):
    columns: Names = ()
    most_correlated: PositiveInt | None = None
    within: Any = "all"  # or "positive", "negative" or a label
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
        """The rows that are measured and filtered."""
        if self.within == "all":
            return np.ones(len(y), bool)
        codes = {"negative": 0, "positive": 1} if len(labels) == 2 else {}
        codes |= {key_of(label): code for code, label in enumerate(labels)}
        if key_of(self.within) not in codes:
            raise InputError(
                f"Step iqr: within is {self.within!r}. Choose from: {', '.join(['all', *codes])}."
            )
        return y == codes[key_of(self.within)]

    def chosen(self, rows: FitRows) -> Array:
        if self.columns:
            return rows.columns.find(self.columns, self.step)

        def strength(values: Array) -> float:
            present = np.isfinite(values)
            y = rows.y[present]
            targets = [y == label for label in range(rows.classes)] if rows.classes > 2 else [y]
            with np.errstate(all="ignore"):
                return max(
                    np.nan_to_num(abs(np.corrcoef(values[present], each)[0, 1])) for each in targets
                )

        numbers = rows.columns.numbers
        return numbers[
            np.argsort([-strength(rows.x[index]) for index in numbers], kind="stable")[
                : self.most_correlated
            ]
        ]

    def run(self, rows: FitRows, setting: Setting) -> tuple[None, FitRows]:
        members, values = self.members(rows.y, setting.labels), rows.x[self.chosen(rows)]
        quartiles = setting.quartiles
        if quartiles is None:
            measured = [finite(column[members]) for column in values]
            quartiles = np.array(
                [np.quantile(each, QUARTILES) if len(each) else [np.nan] * 2 for each in measured]
            )
        low, high = fences(quartiles.reshape(-1, 2), self.width).T
        return None, rows.without(
            members & ((values < low[:, None]) | (values > high[:, None])).any(axis=0), self.step
        )

"""Steps that fill missing numbers, and centre and scale them. Neither reads a label."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from pydantic import PositiveFloat

from stacking.model.records import Array
from stacking.model.transforms import LARGEST, Scale
from stacking.steps.columnwise import OnNamedColumns
from stacking.steps.step import Columns, Fitted, Setting, Step

CELLS_IN_BLOCK = 2**17  # so that a block's copies stay in the cache


class Impute(Step):
    shared: ClassVar = "always"

    def fit(self, x: Array, columns: Columns, setting: Setting) -> Fitted:
        form = _Summary.of(x, columns.numbers).form(
            centre=np.zeros(len(x)),
            spread=np.ones(len(x)),
            clip=np.full(len(x), float(np.finfo(np.float32).max)),
        )
        return form, columns


class Standardize(OnNamedColumns):
    """Also imputes, in every column of numbers."""

    clip: PositiveFloat = LARGEST
    single: bool = False

    def stands_in_for(self, needed: Step) -> bool:
        return not self.columns and isinstance(needed, Impute | Standardize)

    def fit(self, x: Array, columns: Columns, setting: Setting) -> Fitted:
        summary = _Summary.of(x, columns.numbers)
        chosen = self.chosen(columns)
        centre = np.zeros(len(x))
        spread = np.ones(len(x))
        clip = np.full(len(x), np.inf)
        centre[chosen] = summary.mean[chosen]
        spread[chosen] = summary.spread[chosen]
        clip[chosen] = self.clip
        return summary.form(centre=centre, spread=spread, clip=clip, single=self.single), columns


@dataclass
class _Summary:
    """Of each column's finite values. A column of categories has no mean, so it is not filled."""

    mean: Array
    lowest: Array
    highest: Array
    spread: Array  # 1 where nothing varies

    @classmethod
    def of(cls, x: Array, numbers: Array) -> Self:
        mean = np.full(len(x), np.nan)
        lowest = np.zeros(len(x))
        highest = np.zeros(len(x))
        spread = np.zeros(len(x))
        block_size = max(CELLS_IN_BLOCK // x.shape[1], 1)
        for start in range(0, len(numbers), block_size):
            block = numbers[start : start + block_size]
            values = x[block]
            is_finite = np.isfinite(values)
            if not is_finite.all():
                values = np.ma.array(np.where(is_finite, values, 0), mask=~is_finite)
            with np.errstate(over="ignore"):
                mean[block] = np.ma.filled(values.mean(axis=1), 0)
                lowest[block] = np.ma.filled(values.min(axis=1), 0)
                highest[block] = np.ma.filled(values.max(axis=1), 0)
                spread[block] = np.ma.filled(values.std(axis=1), 0)
        varies = (lowest < highest) & (spread > 0)
        return cls(mean, lowest, highest, np.where(varies, spread, 1))

    def form(self, *, centre: Array, spread: Array, clip: Array, single: bool = False) -> Scale:
        """It gives NaN the mean and infinities the extremes, and then scales as it is told."""
        return Scale(np.array([self.mean, self.lowest, self.highest, centre, spread, clip]), single)

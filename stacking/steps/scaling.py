"""Steps that fill missing numbers, and centre and scale them. Neither reads a label."""

from typing import ClassVar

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
        scale, _ = _filling(x, columns.numbers)
        scale.clip[:] = np.finfo(np.float32).max
        return scale, columns


class Standardize(OnNamedColumns):
    """Also imputes, in every column of numbers."""

    clip: PositiveFloat = LARGEST
    single: bool = False

    def stands_in_for(self, needed: Step) -> bool:
        return not self.columns and isinstance(needed, Impute | Standardize)

    def fit(self, x: Array, columns: Columns, setting: Setting) -> Fitted:
        scale, spreads = _filling(x, columns.numbers)
        chosen = self.chosen(columns)
        scale.centre[chosen] = scale.fill[chosen]
        scale.spread[chosen] = spreads[chosen]
        scale.clip[chosen] = self.clip
        scale.single = self.single
        return scale, columns


def _filling(x: Array, numbers: Array) -> tuple[Scale, Array]:
    """A form that only fills, and each column's spread, which is 1 where nothing varies.

    NaN gets the mean of the column's finite values, and infinities get their extremes.
    """
    scale = Scale.unchanging(len(x))
    spreads = np.ones(len(x))
    block_size = max(CELLS_IN_BLOCK // x.shape[1], 1)
    for start in range(0, len(numbers), block_size):
        block = numbers[start : start + block_size]
        values = x[block]
        is_finite = np.isfinite(values)
        if not is_finite.all():
            values = np.ma.array(np.where(is_finite, values, 0), mask=~is_finite)
        with np.errstate(over="ignore"):
            scale.fill[block] = np.ma.filled(values.mean(axis=1), 0)
            scale.low[block] = np.ma.filled(values.min(axis=1), 0)
            scale.high[block] = np.ma.filled(values.max(axis=1), 0)
            spread = np.ma.filled(values.std(axis=1), 0)
        varies = (scale.low[block] < scale.high[block]) & (spread > 0)
        spreads[block] = np.where(varies, spread, 1)
    return scale, spreads

"""Steps that choose columns. Neither reads a label."""

from typing import ClassVar

import numpy as np
from pydantic import NonNegativeInt

from stacking.model.records import Array, digest
from stacking.model.transforms import Select
from stacking.recipes.strict import Names
from stacking.steps.step import Columns, Fitted, Setting, Step, finite

ROWS_FOR_EACH_RARE = 5000


class Drop(Step):
    shared: ClassVar = "always"
    cleans: ClassVar = True
    columns: Names = ()
    constant: bool = False
    duplicate: bool = False
    rare: NonNegativeInt = 0  # a column counts as constant if only so many rows differ

    def fit(self, x: Array, columns: Columns, setting: Setting) -> Fitted:
        is_kept = np.ones(len(x), bool)
        is_kept[columns.find(self.columns, self.step, numbers_only=False)] = False
        seen = set()
        for index in np.flatnonzero(is_kept):
            if self.constant and self._is_constant(x[index]):
                is_kept[index] = False
            elif self.duplicate:
                content = digest(x[index])
                is_kept[index] = content not in seen
                seen.add(content)
        if not is_kept.any() and not self.columns:
            is_kept[0] = True  # a small segment may have nothing that varies
        return _select(is_kept, columns)

    def _is_constant(self, values: Array) -> bool:
        allowed = min(self.rare, len(values) // ROWS_FOR_EACH_RARE)
        # If the column has a usual value, that is the median of any so many rows.
        head = np.sort(values[: 2 * allowed + 1])
        usual = head[len(head) // 2]
        differs = ~np.isnan(values) if np.isnan(usual) else values != usual
        return bool(np.count_nonzero(differs) <= allowed)


class Spread(Step):
    shared: ClassVar = "always"
    limit: float

    def fit(self, x: Array, columns: Columns, setting: Setting) -> Fitted:
        with np.errstate(invalid="ignore"):
            spreads = x.std(axis=1)
        for index in np.flatnonzero(np.isnan(spreads)):
            values = finite(x[index])
            spreads[index] = values.std() if len(values) else 0
        is_kept = spreads > self.limit
        is_kept[columns.categories] = True
        return _select(is_kept, columns)


def _select(is_kept: Array, columns: Columns) -> Fitted:
    if not is_kept.any():
        raise ValueError("its steps leave no column: lower the limit of `spread`, or drop fewer")
    if is_kept.all():
        return None, columns
    kept = np.flatnonzero(is_kept)
    return Select(kept), columns.take(kept)

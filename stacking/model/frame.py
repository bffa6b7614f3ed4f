"""How the columns are handed to a user's estimator: by name, with the user's own categories."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from stacking.model.records import Array, Record
from stacking.model.schema import Label
from stacking.model.transforms import category_slots

if TYPE_CHECKING:
    import pandas as pd

SINGLE_MAX = float(np.finfo(np.float32).max)
EstimatorInput: TypeAlias = "Array | pd.DataFrame"  # (rows, columns)


@dataclass(eq=False)
class Categories(Record, tag="frame_categories"):
    column: int
    values: list[Label]
    places: Array  # in `values`, for each of the `category_slots`; -1 is a missing value


@dataclass(eq=False)
class Frame(Record, tag="frame"):
    names: list[str] | None  # None for an estimator that takes a plain array
    categories: list[Categories]
    fills: Array  # (columns,) what stands in for a missing number, or NaN if nothing does
    as_objects: bool = False  # categories are plain values, and not a pandas `category`

    def of(self, x: Array) -> EstimatorInput:
        """A copy of `x`, (columns, rows), since an estimator may write into its input."""
        import pandas as pd

        # Libraries that take NaN still take no infinity.
        numbers = np.where(np.isnan(x), self.fills[:, None], x).clip(-SINGLE_MAX, SINGLE_MAX).T
        if self.names is None:
            return numbers
        frame = pd.DataFrame(numbers, columns=self.names)
        for known in self.categories:
            places = known.places[category_slots(x[known.column])]
            cells = pd.Series(pd.Categorical.from_codes(places, known.values))
            frame[self.names[known.column]] = cells.astype(object) if self.as_objects else cells
        return frame

"""The rows that an evaluation works on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from stacking.evaluation.budgets import NO_DAY
from stacking.model.per_row import PerRow
from stacking.model.records import Array
from stacking.model.stack import TrainingPeriod
from stacking.tables.keys import hash_ids, is_missing_id, mix
from stacking.tables.parsing.dates import DAY


@dataclass(frozen=True)
class Period:
    """The range of a time column that a model was trained on."""

    column: str
    kind: str  # "date" or "number"
    start: float
    end: float

    @classmethod
    def of(cls, stored: TrainingPeriod | None) -> "Period | None":
        return cls(**stored) if stored else None

    def has_times(self, times: Array) -> Array:
        return (times >= self.start) & (times <= self.end)

    def has_day(self, day: int) -> bool:
        return self.kind == "date" and self.start // DAY <= day <= self.end // DAY


@dataclass(eq=False)
class Scores(PerRow):
    """Rows of past scores."""

    keys: Array  # the hash of the id
    places: Array  # which break ties
    scores: Array  # (outputs, rows)
    alerted: Array  # at or over the night's own threshold
    nights: Array
    owners: Array | None  # the hash of the card, or of whatever --per names
    amounts: Array | None
    groups: Array  # (--by columns, rows)
    fitted: Array  # the night's model was fitted on the row
    reviewable: Array  # on the published list, or in a night that is ranked afresh


@dataclass(eq=False)
class LabelledRows(PerRow):
    """Rows of the label table. The first axis of `scores`, `alerted` and `twins` is the side."""

    keys: Array
    places: Array
    y: Array
    times: Array  # (time columns, rows)
    days: Array
    owners: Array | None
    amounts: Array | None  # NaN where there is none
    groups: Array  # (--by columns, rows)
    scores: Array  # (sides, outputs, rows)
    alerted: Array
    twins: Array  # how like the row is to one that the side was fitted on, perhaps by chance
    fitted: Array  # some side was surely fitted on the row
    unripe: Array  # too young for its label to be final
    reviewable: Array
    # (learners, outputs, rows): the predictions inside the first side, if it is a model.
    learners: Array | None


def owner_keys(cells: pa.Array, row_keys: Array, missing: Sequence[str]) -> Array:
    """Rows with no card are not one card."""
    return np.where(is_missing_id(cells, missing), mix(row_keys), hash_ids([cells]))


def days_of(seconds: Array) -> Array:
    return np.nan_to_num(np.floor(seconds / DAY), nan=NO_DAY).astype(np.int32)

"""A row's out-of-fold output: from the fits that did not see its fold, averaged over repeats.

`predict_held_out` is the only place where one is computed. A task calls it for its own rows as soon
as it has fitted, and those outputs are kept for the next level. `fill_in` calls it for any other
row.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stacking.model.level import Level
from stacking.model.per_row import PerRow, distinct
from stacking.model.records import Array, Record
from stacking.training.rows import Rows


@dataclass(eq=False)
class Predictions(PerRow, Record):
    """Out-of-fold outputs, of the rows that have them."""

    numbers: Array  # of the rows, rising
    outputs: Array  # (outputs, rows)
    folds: Array  # in the first repeat

    @classmethod
    def none(cls, width: int) -> "Predictions":
        return cls(np.zeros(0, np.int64), np.zeros((width, 0)), np.zeros(0, np.int16))

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        """Of parts that have different rows."""
        whole = cls.concat(parts)
        return whole.take(np.argsort(whole.numbers)) if len(parts) > 1 else whole

    def has(self, numbers: Array) -> Array:
        places = np.searchsorted(self.numbers, numbers)
        return np.append(self.numbers, -1)[places] == numbers

    def of_rows(self, numbers: Array) -> "Predictions":
        """Of those of these rows that have any."""
        return self.take(np.searchsorted(self.numbers, numbers[self.has(numbers)]))

    def outputs_of(self, numbers: Array) -> Array:
        """(outputs, rows), with NaN for a row that has none."""
        outputs = np.full((len(self.outputs), len(numbers)), np.nan)
        outputs[:, self.has(numbers)] = self.of_rows(numbers).outputs
        return outputs


def predict_held_out(level: Level, rows: Rows) -> Predictions:
    """`level` has fits that each held out a fold. A row in none of those folds gets no output."""
    outputs, is_predicted = level.held_out(rows.x, rows.segments, rows.folds)
    return Predictions(rows.numbers, outputs, rows.folds[0]).where(is_predicted)


def fill_in(kept: Predictions, level: Level, rows: Rows) -> Predictions:
    """The predictions of these rows: those that were kept, and the level's for the others."""
    others = rows.where(~kept.has(rows.numbers))
    return Predictions.joined([kept.of_rows(rows.numbers), predict_held_out(level, others)])


def average_repeats(parts: Sequence[Predictions]) -> Predictions:
    """Of the same learners, from fits that held out different folds or were different repeats."""
    numbers = distinct(np.concatenate([part.numbers for part in parts]))
    sums = np.zeros((len(parts[0].outputs), len(numbers)))
    repeats = np.zeros(len(numbers))
    folds = np.zeros(len(numbers), np.int16)
    for part in parts:
        places = np.searchsorted(numbers, part.numbers)
        sums[:, places] += part.outputs
        repeats[places] += 1
        folds[places] = part.folds
    return Predictions(numbers, sums / repeats, folds)

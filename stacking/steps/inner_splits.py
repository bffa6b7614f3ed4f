"""Splits inside the rows of one fit: for early stopping, target encoding and searches.

The table's folds give each row a place from 0 to 1, `FitRows.inner`. The places spread each class
evenly, keep a group together, and rise with time if the folds run forward. An inner fold is one
stretch of places, so it does the same.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stacking.model.records import Array
from stacking.steps.step import FitRows

VALIDATION_FOLDS = 8  # the last of so many folds is the validation rows
FEWEST_VALIDATION_ROWS = 20
ENOUGH_VALIDATION_ROWS = 60_000  # of binned rows


@dataclass(frozen=True)
class InnerFolds:
    rows: FitRows
    count: int
    gap: float = 0

    def of_rows(self) -> Array:
        """Each row's fold. A synthetic row counts as in the first."""
        return self._fold_of(self.rows.inner)

    def held_out(self, fold: int) -> Array:
        return (self.of_rows() == fold) & self.rows.is_real

    def fitted(self, fold: int) -> Array:
        """The rows that may be learnt from to predict a fold. None was made from one of its own."""
        if self.rows.times is not None:
            return self.first_known() <= fold
        sources = self.rows.inner[None] if self.rows.parents is None else self.rows.parents
        return (self._fold_of(sources) != fold).all(axis=0)

    def first_known(self) -> Array:
        """Forward in time: the first fold to start more than a gap after each row, or `count`."""
        times = self.rows.times
        assert times is not None
        folds = self.of_rows()
        starts = np.array([times[folds >= fold].min(initial=np.inf) for fold in range(self.count)])
        return np.searchsorted(starts - self.gap, times, "right")

    def _fold_of(self, places: Array) -> Array:
        return np.clip(places * self.count, 0, self.count - 1).astype(np.intp)


class ValidationSplit(NamedTuple):
    fitted: FitRows
    validation: FitRows


def validation_rows(rows: FitRows) -> Array:
    """Whether early stopping holds each row out. Forward in time, those are the newest."""
    count = VALIDATION_FOLDS
    if rows.is_binned:
        count = max(count, len(rows.y) // ENOUGH_VALIDATION_ROWS)
    return InnerFolds(rows, count).held_out(count - 1)


def split_for_validation(rows: FitRows) -> ValidationSplit | None:
    """None if either side would have too few rows, or too few of the classes."""
    is_validation = validation_rows(rows)
    fitted = np.flatnonzero(~is_validation)
    validation = np.flatnonzero(is_validation)
    if min(len(fitted), len(validation)) < FEWEST_VALIDATION_ROWS:
        return None
    if rows.classes:
        fits_every_class = len(np.unique(rows.y[fitted])) == rows.classes
        if not fits_every_class or len(np.unique(rows.y[validation])) < 2:
            return None
    if rows.is_binned:  # too many to copy
        weightless = replace(rows, weights=rows.weights_or_ones() * ~is_validation)
        return ValidationSplit(weightless, rows.take(validation))
    return ValidationSplit(rows.take(fitted), rows.take(validation))


def cross_validation_splits(rows: FitRows, count: int, gap: float) -> list[tuple[Array, Array]]:
    """The indices of the fitted and the held-out rows, for up to `count` splits."""
    first = 0 if rows.times is None else 1  # forward in time, one more fold is only ever fitted
    folds = InnerFolds(rows, first + count, gap)
    splits = []
    for fold in range(first, folds.count):
        fitted = np.flatnonzero(folds.fitted(fold))
        held_out = np.flatnonzero(folds.held_out(fold))
        if len(fitted) and len(held_out):
            splits.append((fitted, held_out))
    return splits

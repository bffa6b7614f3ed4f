"""What the steps that change the balance of a fit's classes have in common."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from stacking.errors import InputError
from stacking.model.records import Array
from stacking.steps.inner_splits import validation_rows
from stacking.steps.step import Columns, FitRows, Setting, Step


class Resample(Step):
    resamples: ClassVar = True
    correct: bool = False  # shift the learner's probabilities back to the table's balance

    def sizes(self, counts: Array) -> Array:
        """The rows of each class after this step, from those before it."""
        raise NotImplementedError

    def corrected(self, rows: FitRows, before: Array, after: Array) -> FitRows:
        if not self.correct:
            return rows
        log_odds = np.log(np.maximum(before, 1) / np.maximum(after, 1))
        return replace(rows, shifts=rows.shifts + log_odds)


class LibraryResample(Resample):
    """A step that runs a sampler of imbalanced-learn. It never sees the validation rows."""

    def check(self, columns: Columns, labels: Sequence[object]) -> None:
        if not labels:
            raise InputError(
                f"Step {self.step} needs classes, and this is a regression. Remove the step."
            )

    def resample(self, rows: FitRows, setting: Setting) -> FitRows:
        raise NotImplementedError

    def run(self, rows: FitRows, setting: Setting) -> tuple[None, FitRows]:
        is_validation = validation_rows(rows) & setting.stops_early
        if not is_validation.any():
            result = self.resample(rows, setting)
            return None, self.corrected(result, rows.class_counts(), result.class_counts())

        fitted = rows.take(np.flatnonzero(~is_validation))
        before = fitted.class_counts()
        fitted = self.resample(fitted, setting)
        after = fitted.class_counts()

        # The validation rows are weighted to the new balance instead.
        validation = rows.take(np.flatnonzero(is_validation))
        growth = np.maximum(after, 1) / np.maximum(before, 1)
        weights = validation.weights_or_ones() * growth[validation.y]
        validation = replace(validation, weights=weights)
        if fitted.parents is not None:
            parents = np.tile(validation.inner, (len(fitted.parents), 1))
            validation = replace(validation, parents=parents)
        result = replace(fitted, weights=fitted.weights_or_ones()).followed_by([validation])
        return None, self.corrected(result, before, after)


def grown_to(ratio: float, counts: Array) -> Array:
    """The rows of each class, once none has fewer than this share of the largest."""
    least = round(counts.max() * ratio)
    return np.where(counts > 0, np.maximum(counts, least), 0)

"""What the steps that change the balance of a fit's classes have in common."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from stacking.model.records import Array
from stacking.steps.step import FitRows, Step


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

"""Keep only some of the rows of a fit's largest class."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat

from stacking.model.form import in_blocks, sigmoid
from stacking.model.records import Array
from stacking.steps.logistic import in_todays_terms
from stacking.steps.resampling import Resample
from stacking.steps.scaling import Standardize
from stacking.steps.step import Columns, FitRows, Setting

MOST_PILOT_ROWS = 4000  # of each side


class Undersample(Resample):
    reads_features: ClassVar = False
    share: float | None = Field(None, gt=0, le=1)
    ratio: PositiveFloat = 1  # of the majority to the next class, unless a share is given
    least: NonNegativeInt = 0
    focus: bool = False  # keep the rows that are easily taken for the minority, and weight the rest

    @property
    def weights_rows(self) -> bool:
        return self.focus

    def sizes(self, counts: Array) -> Array:
        if len(counts) < 2:
            return counts
        second, largest = np.sort(counts)[-2:]
        wanted = largest * self.share if self.share else second * self.ratio
        after = counts.copy()
        after[counts.argmax()] = min(largest, max(round(wanted), self.least, 1))
        return after

    def run(self, rows: FitRows, setting: Setting) -> tuple[None, FitRows]:
        if not rows.classes:
            return None, rows
        before = rows.class_counts()
        after = self.sizes(before)
        largest = before.argmax()
        count = after[largest]
        if count == before[largest]:
            return None, rows

        random = np.random.default_rng(setting.seed)
        majority = np.flatnonzero(rows.y == largest)
        shuffled = random.permutation(majority)
        is_dropped = np.zeros(len(rows.y), bool)
        if self.focus:
            minority = np.flatnonzero(rows.y != largest)
            resemblance = _resemblance(rows.x, minority, shuffled[:MOST_PILOT_ROWS])
            chances = _chances(resemblance[majority], count)
            is_dropped[majority] = random.random(len(majority)) >= chances
            weights = rows.weights_or_ones().copy()
            weights[majority] *= count / len(majority) / chances  # to stand for an even sample
            rows = replace(rows, weights=weights)
        else:
            is_dropped[shuffled[count:]] = True
        return None, self.corrected(rows.without(is_dropped, self.step), before, after)


def _resemblance(x: Array, minority: Array, majority: Array) -> Array:
    """How much each row is like the minority, by a quick linear model on some rows of both."""
    from sklearn.linear_model import LogisticRegression

    standardize = Standardize(step="standardize", clip=5)
    all_numbers = Columns.numbered("column", len(x))
    scale, _ = standardize.fit(x[:, majority].astype(float), all_numbers, Setting(seed=0, repeat=0))
    assert scale is not None

    minority = minority[:: len(minority) // MOST_PILOT_ROWS + 1]
    both = scale.apply(x[:, np.concatenate([majority, minority])])
    labels = np.repeat([0, 1], [len(majority), len(minority)])
    params = in_todays_terms({"C": 0.1, "tol": 1e-3, "max_iter": 50})
    pilot = LogisticRegression(**params).fit(both.T, labels)
    margins = in_blocks(lambda block: pilot.coef_ @ scale.apply(block), x, 2048)[0]
    return sigmoid(margins + pilot.intercept_)


def _chances(resemblance: Array, count: int) -> Array:
    """Each row's chance of being kept, for `count` in all: half even, and half by resemblance."""
    chances = (1 + resemblance / (resemblance.mean() or 1)) * count / 2 / len(resemblance)
    for _ in range(3):  # hand on what the certain rows cannot use
        chances = np.minimum(chances * count / np.minimum(chances, 1).sum(), 1)
    return chances

"""Steps that change the balance of the classes in a fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from stacking.errors import InputError
from stacking.model.form import in_blocks, sigmoid
from stacking.model.records import Array
from stacking.steps.columnwise import Standardize
from stacking.steps.step import PER_ROW, SYNTHETIC, Columns, FitRows, Setting, Step

MOST_PILOT_ROWS = 4000
MOST_SMOTE_PARENTS = 20_000  # the search for neighbours grows with their square


class Resample(Step):
    resamples: ClassVar = True
    correct: bool = False  # shift the learner's probabilities back to the table's balance

    def sizes(self, counts: Array) -> Array:
        """Rows of each class after this step."""
        raise NotImplementedError

    def corrected(self, rows: FitRows, before: Array, after: Array) -> FitRows:
        if not self.correct:
            return rows
        return replace(
            rows, shifts=rows.shifts + np.log(np.maximum(before, 1) / np.maximum(after, 1))
        )


class Undersample(Resample):
    reads_features: ClassVar = False
    share: float | None = Field(None, gt=0, le=1)
    ratio: PositiveFloat = 1  # of the majority to the next class, unless a share is given
    least: NonNegativeInt = 0
    focus: bool = False  # keep the rows that are easily taken for the minority, and weight the rest

    def sizes(self, counts: Array) -> Array:
        if len(counts) < 2:
            return counts
        second, largest = np.sort(counts)[-2:]
        wanted = max(
            round(largest * self.share if self.share else second * self.ratio), self.least, 1
        )
        return np.where(np.arange(len(counts)) == counts.argmax(), min(largest, wanted), counts)

    def run(self, rows: FitRows, setting: Setting) -> tuple[None, FitRows]:
        if not rows.classes:
            return None, rows
        before = np.bincount(rows.y, minlength=rows.classes)
        after, random = self.sizes(before), np.random.default_rng(setting.seed)
        majority, count = np.flatnonzero(rows.y == before.argmax()), after[before.argmax()]
        if count == len(majority):
            return None, rows
        order, dropped = random.permutation(majority), rows.y == before.argmax()
        if not self.focus:
            dropped[order[:count]] = False
            return None, self.corrected(rows.without(dropped, self.step), before, after)
        chances = _chances(
            _resemblance(rows.x, np.flatnonzero(~dropped), order[:MOST_PILOT_ROWS])[majority], count
        )
        dropped[majority] = random.random(len(majority)) >= chances
        weights = np.ones(len(rows.y)) if rows.weights is None else rows.weights.copy()
        weights[majority] *= (
            count / len(majority) / chances
        )  # so that they stand for an even sample
        return None, self.corrected(
            replace(rows, weights=weights).without(dropped, self.step), before, after
        )


def _resemblance(x: Array, minority: Array, majority: Array) -> Array:
    """How much each row is like the minority, by a quick linear model on some rows of both."""
    from sklearn.linear_model import LogisticRegression

    minority = minority[:: len(minority) // MOST_PILOT_ROWS + 1]
    scale, _ = Standardize(step="standardize", clip=5).fit(
        x[:, majority], Columns.numbered("", len(x)), Setting(0, 0)
    )
    assert scale is not None
    labels = np.repeat([0, 1], [len(majority), len(minority)])
    pilot = LogisticRegression(C=0.1, tol=1e-3, max_iter=50).fit(
        scale.apply(x[:, np.r_[majority, minority]]).T, labels
    )
    return sigmoid(
        in_blocks(lambda block: pilot.coef_ @ scale.apply(block), x, 2048)[0] + pilot.intercept_
    )


def _chances(resemblance: Array, count: int) -> Array:
    """Each row's chance of being kept, for `count` rows in all: half of it even, and half by resemblance."""
    chances = (1 + resemblance / (resemblance.mean() or 1)) * count / 2 / len(resemblance)
    for _ in range(3):  # hand on what the certain rows cannot use
        chances = np.minimum(chances * count / np.minimum(chances, 1).sum(), 1)
    return chances


def _neighbours(x: Array, columns: Columns, count: int) -> Array:
    """Each row's nearest other rows. Numbers are scaled and filled, and a different category counts as 1."""
    from sklearn.neighbors import NearestNeighbors

    numbers = np.ma.masked_invalid(x[columns.numbers])
    spreads = np.ma.filled(numbers.std(axis=1), 0)
    space = [
        np.ma.filled(
            (numbers - numbers.mean(axis=1)[:, None]) / np.where(spreads, spreads, 1)[:, None], 0
        )
    ]
    for codes in np.nan_to_num(x[columns.categories], nan=-2):
        distinct, counts = np.unique(codes, return_counts=True)
        space.append(
            (codes == distinct[np.argsort(-counts, kind="stable")[:16], None]) / np.sqrt(2)
        )
    return np.asarray(
        NearestNeighbors(n_neighbors=count)
        .fit(np.vstack(space).T)
        .kneighbors(return_distance=False)
    )


class Smote(Resample):
    ratio: float = Field(1, gt=0, le=1)  # of each class to the largest
    neighbours: PositiveInt = 5

    def check(self, columns: Columns, labels: Sequence[object]) -> None:
        if not labels:
            raise InputError("Step smote needs classes, and this is a regression. Remove the step.")

    def sizes(self, counts: Array) -> Array:
        return np.where(counts > 0, np.maximum(counts, round(counts.max() * self.ratio)), 0)

    def _synthesise(
        self, rows: FitRows, parents: Array, count: int, random: np.random.Generator
    ) -> FitRows:
        parents = np.sort(random.permutation(parents)[:MOST_SMOTE_PARENTS])
        nearest = np.zeros((1, 1), int)  # a lone row can only be copied
        if len(parents) > 1:
            nearest = _neighbours(
                rows.x[:, parents], rows.columns, min(self.neighbours, len(parents) - 1)
            )
        bases = random.integers(len(parents), size=count)
        others = parents[nearest[bases, random.integers(nearest.shape[1], size=count)]]
        new, shares = rows.take(parents[bases]), random.random(count)
        for own, column, size in zip(new.x, rows.x, rows.columns.sizes, strict=True):
            other = column[others]
            with np.errstate(invalid="ignore"):
                between = own + shares * (other - own)
            # A category or a missing value has no in-between, so it comes from the nearer parent.
            own[:] = np.where(
                np.isfinite(between) & (size == 0), between, np.where(shares < 0.5, own, other)
            )
        if rows.times is not None:  # a row exists only once both its parents do
            new = replace(new, times=np.maximum(rows.times[parents[bases]], rows.times[others]))
        return replace(
            new, inner=np.full(count, SYNTHETIC), parents=np.array([new.inner, rows.inner[others]])
        )

    def run(self, rows: FitRows, setting: Setting) -> tuple[None, FitRows]:
        random = np.random.default_rng(setting.seed)
        if rows.parents is None:
            rows = replace(rows, parents=np.array([rows.inner, rows.inner]))
        # Rows that early stopping watches must have no children among the rows that are fitted.
        watched = rows.watched & setting.stops_early
        before = np.bincount(rows.y[~watched], minlength=rows.classes)
        after, parts = self.sizes(before), [rows]
        for label in np.flatnonzero(after > before):
            parents = np.flatnonzero((rows.y == label) & ~watched & (rows.inner != SYNTHETIC))
            if not len(parents):
                continue
            parts.append(self._synthesise(rows, parents, after[label] - before[label], random))
        if watched.any():  # and they are weighted to the new balance
            growth = np.where(watched, (np.maximum(after, 1) / np.maximum(before, 1))[rows.y], 1)
            parts = [
                replace(part, weights=np.ones(len(part.y))) if part.weights is None else part
                for part in parts
            ]
            parts[0] = replace(parts[0], weights=parts[0].weights * growth)
        fields = [name for name in PER_ROW if getattr(parts[0], name) is not None]
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts], axis=-1)
            for name in fields
        }
        return None, self.corrected(replace(rows, **joined), before, after)

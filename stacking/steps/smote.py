"""SMOTE: add rows of the smaller classes, each between a real row and one of its neighbours."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import Field, PositiveInt

from stacking.errors import InputError
from stacking.model.records import Array
from stacking.steps.inner_splits import validation_rows
from stacking.steps.resampling import Resample
from stacking.steps.step import SYNTHETIC, Columns, FitRows, Setting

MOST_PARENTS = 20_000  # the search for neighbours grows with their square
MOST_COMPARED_CATEGORIES = 16  # of a column; the rarer ones count as alike


class Smote(Resample):
    ratio: float = Field(1, gt=0, le=1)  # of each class to the largest
    neighbours: PositiveInt = 5

    def check(self, columns: Columns, labels: Sequence[object]) -> None:
        if not labels:
            raise InputError("Step smote needs classes, and this is a regression. Remove the step.")

    def sizes(self, counts: Array) -> Array:
        least = round(counts.max() * self.ratio)
        return np.where(counts > 0, np.maximum(counts, least), 0)

    def run(self, rows: FitRows, setting: Setting) -> tuple[None, FitRows]:
        if rows.parents is None:
            rows = replace(rows, parents=np.array([rows.inner, rows.inner]))
        # Validation rows must have no children among the rows that are fitted.
        is_validation = validation_rows(rows) & setting.stops_early
        before = np.bincount(rows.y[~is_validation], minlength=rows.classes)
        after = self.sizes(before)

        random = np.random.default_rng(setting.seed)
        children = []
        for label in np.flatnonzero(after > before):
            parents = np.flatnonzero((rows.y == label) & ~is_validation & rows.is_real)
            if len(parents):
                count = after[label] - before[label]
                children.append(self._synthesise(rows, parents, count, random))
        grown = rows.followed_by(children)

        if is_validation.any():  # they are weighted to the new balance instead
            growth = np.maximum(after, 1) / np.maximum(before, 1)
            validation = np.flatnonzero(is_validation)
            weights = grown.weights_or_ones().copy()
            weights[validation] *= growth[rows.y[validation]]
            grown = replace(grown, weights=weights)
        return None, self.corrected(grown, before, after)

    def _synthesise(
        self, rows: FitRows, parents: Array, count: int, random: np.random.Generator
    ) -> FitRows:
        """`count` new rows, from those whose indices are `parents`."""
        parents = np.sort(random.permutation(parents)[:MOST_PARENTS])
        nearest = _nearest(rows.x[:, parents], rows.columns, self.neighbours)
        drawn = random.integers(len(parents), size=count)
        drawn_neighbours = nearest[drawn, random.integers(nearest.shape[1], size=count)]
        starts = parents[drawn]
        ends = parents[drawn_neighbours]
        shares = random.random(count)

        children = rows.take(starts)
        for index, size in enumerate(rows.columns.sizes):
            column = rows.x[index]
            children.x[index] = _between(column[starts], column[ends], shares, is_number=not size)
        if rows.times is not None:  # a row exists only once both its parents do
            children = replace(children, times=np.maximum(rows.times[starts], rows.times[ends]))
        places = np.array([rows.inner[starts], rows.inner[ends]])
        return replace(children, inner=np.full(count, SYNTHETIC), parents=places)


def _between(starts: Array, ends: Array, shares: Array, *, is_number: bool) -> Array:
    """A category or a missing value has no in-between, so it comes from the nearer parent."""
    nearer = np.where(shares < 0.5, starts, ends)
    if not is_number:
        return nearer
    with np.errstate(invalid="ignore"):
        between = starts + shares * (ends - starts)
    return np.where(np.isfinite(between), between, nearer)


def _nearest(x: Array, columns: Columns, count: int) -> Array:
    """(rows, up to `count`): the indices of each row's nearest other rows."""
    from sklearn.neighbors import NearestNeighbors

    other_rows = x.shape[1] - 1
    if not other_rows:
        return np.zeros((1, 1), int)  # a lone row can only be copied
    search = NearestNeighbors(n_neighbors=min(count, other_rows)).fit(_coordinates(x, columns).T)
    return np.asarray(search.kneighbors(return_distance=False))


def _coordinates(x: Array, columns: Columns) -> Array:
    """A space where numbers are scaled and filled, and two categories are 1 apart."""
    numbers = np.ma.masked_invalid(x[columns.numbers])
    spreads = np.ma.filled(numbers.std(axis=1), 0)
    scaled = (numbers - numbers.mean(axis=1)[:, None]) / np.where(spreads, spreads, 1)[:, None]
    axes = [np.ma.filled(scaled, 0)]
    for codes in np.nan_to_num(x[columns.categories], nan=-2):
        distinct, counts = np.unique(codes, return_counts=True)
        commonest = distinct[np.argsort(-counts, kind="stable")[:MOST_COMPARED_CATEGORIES]]
        axes.append((codes == commonest[:, None]) / np.sqrt(2))
    return np.vstack(axes)

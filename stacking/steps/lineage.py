"""Which rows imbalanced-learn made each new row from, which it does not say.

Inner splits must know, and so must categories, missing values, weights and times. So each row's
number travels with it, as bits in columns too small to move any distance. In a row between two
others, the bits on which those differ come out as fractions.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator

from stacking.model.records import Array
from stacking.steps.step import SYNTHETIC, Columns, FitRows

BIT = 2.0**-200
MOST_COMPARED_CATEGORIES = 16  # of a column; the rarer ones count as alike


class Lineage(NamedTuple):
    """Each row lies a share of the way from one row to another. A real row has itself twice."""

    near: Array
    far: Array
    shares: Array

    @classmethod
    def copies(cls, indices: Array) -> Self:
        return cls(indices, indices, np.zeros(len(indices)))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def among(self, indices: Array) -> "Lineage":
        """The same, where the sampler was given only the rows with these indices."""
        return Lineage(indices[self.near], indices[self.far], self.shares)


def trace(sampler: BaseEstimator, points: Array, y: Array) -> Lineage:
    """Run a sampler that interpolates between `points`, (rows, axes)."""
    powers = 1 << np.arange(len(y).bit_length())
    bits = (np.arange(len(y))[:, None] & powers) > 0
    resampled, _ = sampler.fit_resample(np.hstack([points, bits * BIT]), y)
    mixed = resampled[:, -len(powers) :] / BIT
    near = mixed > 0.5
    towards_far = np.where(near, 1 - mixed, mixed)  # negative where a sampler extrapolates
    far = near ^ (towards_far != 0)
    shares = towards_far.sum(axis=1) / np.maximum((near != far).sum(axis=1), 1)
    return Lineage(near @ powers, far @ powers, shares)


def descendants(rows: FitRows, lineage: Lineage, numbers: Array) -> FitRows:
    """The rows of a lineage. Only the columns in `numbers` have values in between.

    A category or a missing value comes from the nearer row.
    """
    result = rows.take(lineage.near)
    children = np.flatnonzero(lineage.near != lineage.far)
    if not len(children):
        return result
    near, far, shares = (part[children] for part in lineage)
    for index in numbers:
        starts = rows.x[index, near]
        with np.errstate(invalid="ignore"):
            between = starts + shares * (rows.x[index, far] - starts)
        result.x[index, children] = np.where(np.isfinite(between), between, starts)
    result.inner[children] = SYNTHETIC
    if rows.times is not None:  # a row exists only once both its parents do
        times = np.maximum(rows.times[lineage.near], rows.times[lineage.far])
        result = replace(result, times=times)
    sources = rows.inner[None] if rows.parents is None else rows.parents
    return replace(result, parents=np.vstack([sources[:, lineage.near], sources[:, lineage.far]]))


def coordinates(x: Array, columns: Columns, *, scaled: bool) -> Array:
    """(rows, axes): the numbers, filled, and then axes on which two categories are 1 apart."""
    numbers = np.ma.masked_invalid(x[columns.numbers])
    means = np.ma.filled(numbers.mean(axis=1), 0)[:, None]
    values = np.where(np.ma.getmaskarray(numbers), means, numbers.data)
    if scaled:
        spreads = np.ma.filled(numbers.std(axis=1), 0)
        values = (values - means) / np.where(spreads, spreads, 1)[:, None]
    axes = [values]
    for codes in np.nan_to_num(x[columns.categories], nan=-2):
        distinct, counts = np.unique(codes, return_counts=True)
        commonest = distinct[np.argsort(-counts, kind="stable")[:MOST_COMPARED_CATEGORIES]]
        axes.append((codes == commonest[:, None]) / np.sqrt(2))
    return np.vstack(axes).T

"""Hashes of the rows that a model was fitted on, so that no evaluation counts them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stacking.model.form import compiled
from stacking.model.near_twins import Grid, NearTwins
from stacking.model.per_row import PerRow
from stacking.model.records import Array, Record, require

COLUMN_GROUPS = 4
CHANCE_DEVIATIONS = 4
CROWDING = 4  # fresh rows from a crowded corner may have this many times the usual twins
# A table that is nearly all altered copies of fitted rows is one of them, altered further.
NEARLY_ALL = 0.9
PROBED_ROWS = 512  # of a batch that is scored
STRAY_SHARE = 0.001

# How like a row is to some fitted row.
NO_TWIN = 0
NEAR_TWIN = 1
EXACT_TWIN = 2


class TwinShares(NamedTuple):
    """How often a fresh row has a twin among the fitted rows."""

    exact: float = 0.0
    near: float = 0.0  # among the rows that have no exact one


def is_far_beyond_chance(twins: int, rows: int, share: float) -> bool:
    """`share` is how often a fresh row has a twin."""
    expected = rows * share
    return bool(twins > CROWDING * expected + CHANCE_DEVIATIONS * np.sqrt(expected) + 2)


@compiled
def _hash_groups(words: Array) -> Array:
    hashes = np.zeros((COLUMN_GROUPS, words.shape[1]), np.uint64)
    for column in range(len(words)):
        group = hashes[column % COLUMN_GROUPS]
        for row in range(len(group)):
            state = group[row] + words[column, row] + np.uint64(column + 1)
            state *= np.uint64(0x9E3779B97F4A7C15)
            state = (state ^ (state >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
            group[row] = state ^ (state >> np.uint64(29))
    return hashes


def _group_hashes(x: Array) -> Array:
    """(groups, rows): a hash of every fourth feature. Single precision forgives a CSV's digits."""
    with np.errstate(over="ignore"):
        single = np.ascontiguousarray(x, np.float32) + np.float32(0)  # -0 becomes 0
    single[np.isnan(single)] = np.nan
    return _hash_groups(single.view(np.uint32))


def content_hashes(x: Array) -> Array:
    """(rows,): equal for rows that have the same features."""
    return _group_hashes(x).sum(axis=0)


@dataclass(eq=False)
class RowHashes(PerRow):
    contents: Array  # of all the features
    sketches: Array  # (groups, rows): a byte for each group of features
    cells: Array  # (views, rows): see `Grid`
    ids: Array | None

    @classmethod
    def of(cls, x: Array, ids: Array | None, grid: Grid) -> "RowHashes":
        group_hashes = _group_hashes(x)
        return cls(group_hashes.sum(axis=0), group_hashes.astype(np.uint8), grid.hashes(x), ids)


def _twin_share(copies: Array) -> float:
    """How often a fresh row equals some fitted row.

    That is the share of fitted rows that are not alone (Good-Turing). `copies` counts the rows of
    each distinct content. In a table that has every row twice, two is alone.
    """
    contents_with = np.bincount(copies)
    alone = contents_with.argmax() if 2 * contents_with.max() > len(copies) else 1
    return float(copies[copies > alone].sum() / copies.sum())


def _places_among(known: Array, wanted: Array) -> tuple[Array, Array]:
    """Which of `wanted` are among the sorted `known`, and where."""
    places = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
    rows = np.flatnonzero(known[places] == wanted)
    return rows, places[rows]


@dataclass(eq=False)
class FittedRows(Record, tag="fitted_rows"):
    contents: Array  # sorted and distinct
    twin_share: float
    ids: Array  # sorted; empty if the model has no id
    sketches: Array  # (groups, ids)
    near_twins: NearTwins | None = None
    is_partial: bool = False  # the fits saw more rows than a model can list

    @classmethod
    def of(cls, parts: Sequence[RowHashes], grid: Grid, is_partial: bool = False) -> "FittedRows":
        rows = RowHashes.concat(parts)
        contents, firsts, copies = np.unique(rows.contents, return_index=True, return_counts=True)
        ids = np.empty(0, np.uint64) if rows.ids is None else rows.ids
        order = np.argsort(ids)
        return cls(
            contents=contents,
            twin_share=_twin_share(copies),
            ids=ids[order],
            sketches=rows.sketches[:, order],
            near_twins=NearTwins.of(grid, rows.cells[:, firsts]),
            is_partial=is_partial,
        )

    def restore(self, trusted: Sequence[str]) -> None:
        require(self.contents.ndim == 1 and len(self.contents), "fitted rows")
        require(self.sketches.shape == (COLUMN_GROUPS, len(self.ids)), "fitted rows")

    @cached_property
    def _id_filter(self) -> Array:
        """By the last bits of an id, whether it may be here. Most rows then need no search."""
        may_be_here = np.zeros(2 ** (len(self.ids).bit_length() + 3), bool)
        may_be_here[self.ids % np.uint64(len(may_be_here))] = True
        return may_be_here

    @property
    def twin_shares(self) -> TwinShares:
        return TwinShares(self.twin_share, self.near_twins.share if self.near_twins else 0.0)

    def twins(self, x: Array) -> Array:
        """How like each row is to some fitted row. That can be chance: see `twin_shares`."""
        twins = np.full(x.shape[1], NO_TWIN, np.int8)
        if self.near_twins:
            twins[self.near_twins.has_twin(x)] = NEAR_TWIN
        twins[_places_among(self.contents, content_hashes(x))[0]] = EXACT_TWIN
        return twins

    def _copies(self, x: Array) -> Array:
        """The rows with twins, if there are too many of them for chance."""
        twins = self.twins(x)
        shares = self.twin_shares
        is_exact = twins == EXACT_TWIN
        is_near = twins == NEAR_TWIN
        inexact = int(np.count_nonzero(~is_exact))
        is_copy = np.zeros(len(twins), bool)
        if is_far_beyond_chance(len(twins) - inexact, len(twins), shares.exact):
            is_copy |= is_exact
        if is_far_beyond_chance(int(is_near.sum()), inexact, shares.near):
            is_copy |= is_near | is_exact | (is_near.sum() > NEARLY_ALL * inexact)
        return is_copy

    def recognises(self, x: Array, ids: Array) -> Array:
        """Which rows of a batch were fitted, even if they have been rounded or renumbered since.

        A night seldom has any, so its rows are only hashed if a few of them show copies.
        """
        is_fitted = self.includes(x, ids)
        others = np.flatnonzero(~is_fitted)
        if self._shows_copies(x, others):
            is_fitted[others] = self._copies(x.take(others, axis=1))
        return self.with_unlisted(x, is_fitted)

    def _shows_copies(self, x: Array, rows: Array) -> bool:
        probed = rows[:: len(rows) // PROBED_ROWS + 1]
        return bool(self._copies(x.take(probed, axis=1)).any())

    def with_unlisted(self, x: Array, is_fitted: Array) -> Array:
        """A batch with more than a stray listed row has unlisted ones too, so none of it counts."""
        if not self.is_partial:
            return is_fitted
        has_many = is_fitted.sum() > STRAY_SHARE * len(is_fitted)
        return is_fitted | (has_many or self._shows_copies(x, np.arange(len(is_fitted))))

    def includes(self, x: Array, ids: Array) -> Array:
        """Whether a fitted row has the same id, and the same values in half of the column groups.

        The id alone is not enough, since two tables may both number their rows from 1. Nor must all
        values agree, since a later export may have corrected a column.
        """
        is_included = np.zeros(len(ids), bool)
        if not len(self.ids):
            return is_included
        last_bits = ids & np.uint64(len(self._id_filter) - 1)
        candidates = np.flatnonzero(self._id_filter[last_bits])
        matches, places = _places_among(self.ids, ids[candidates])
        rows = candidates[matches]
        groups = min(len(x), COLUMN_GROUPS)
        sketches = _group_hashes(x.take(rows, axis=1)).astype(np.uint8)
        agreements = (sketches == self.sketches[:, places])[:groups].sum(axis=0)
        is_included[rows] = agreements >= min(groups, 2)
        return is_included

"""Hashes that outlast the rounding of a row's numbers, or the correction of a column.

A row is hashed several times by the cell of a grid that it lies in. Each of these *views* shifts
the grid and leaves out some columns, so a small change seldom alters them all.
"""

from dataclasses import dataclass

import numpy as np

from stacking.model import per_row
from stacking.model.records import Array, Record, require

VIEWS = 4
MOST_COLUMNS = 12  # each further one is another chance for a rounded value to change its cell
CELLS_FOR_A_ROW = 10_000
FEWEST_STEPS = 16  # across the bulk of a column's values
MOST_STEPS = 4096
MOST_CROWDED = 0.1  # of the fitted rows may share their cell, in a view that is kept


def _step(distinct: Array, steps: float) -> float:
    if len(distinct) < 2:
        return 1.0
    low, high = np.quantile(distinct, [0.1, 0.9])
    return float(high - low) / steps


@dataclass(eq=False)
class Grid(Record, tag="grid"):
    columns: Array
    steps: Array  # the width of a cell in each of them

    @classmethod
    def of(cls, x: Array, rows: int) -> "Grid":
        """Fine enough that `rows` rows like those of `x` seldom share a cell."""
        distinct = [np.unique(values[np.isfinite(values)].astype(np.float32)) for values in x]
        columns = np.argsort([-len(values) for values in distinct], kind="stable")[:MOST_COLUMNS]
        in_a_view = max(len(columns) * (VIEWS - 1) // VIEWS, 1)
        steps = np.clip((CELLS_FOR_A_ROW * rows) ** (1 / in_a_view), FEWEST_STEPS, MOST_STEPS)
        widths = [_step(distinct[column].astype(float), steps) for column in columns]
        return cls(columns, np.array(widths))

    def restore(self, trusted: object) -> None:
        require(self.columns.ndim == 1 and self.columns.shape == self.steps.shape, "grid")
        require(self.columns.dtype.kind == "i" and (self.steps > 0).all(), "grid")

    def hashes(self, x: Array) -> Array:
        """(views, rows)"""
        hashes = np.empty((VIEWS, x.shape[1]), np.uint32)
        places = np.arange(len(self.columns))
        positions = np.nan_to_num(x[self.columns] / self.steps[:, None], nan=-np.inf)
        positions = positions.clip(-(2.0**60), 2.0**60)
        for view in range(VIEWS):
            is_seen = (places % VIEWS != view) | (len(places) == 1)
            cells = np.floor(positions[is_seen] + (view + 0.37) / VIEWS).astype(np.int64)
            state = np.full(x.shape[1], view + 1, np.uint64)
            for column in cells.view(np.uint64):
                state = (state * np.uint64(0xBF58476D1CE4E5B9)) ^ column
                state *= np.uint64(0x9E3779B97F4A7C15)
                state ^= state >> np.uint64(32)
            hashes[view] = state.astype(np.uint32)
        return hashes


@dataclass(eq=False)
class NearTwins(Record, tag="near_twins"):
    grid: Grid
    hashes: Array  # of the views that are kept; sorted and distinct
    share: float  # how often a fresh row shares a cell with some fitted row

    @classmethod
    def of(cls, grid: Grid, hashes: Array) -> "NearTwins | None":
        """`hashes` is (views, rows), of rows that all differ. None if no view tells them apart."""
        _, places, counts = np.unique(hashes.ravel(), return_inverse=True, return_counts=True)
        shares_cell = (counts[places] > 1).reshape(hashes.shape)
        is_telling = shares_cell.mean(axis=1) <= MOST_CROWDED
        if not is_telling.any():
            return None
        with_neighbour = np.count_nonzero(shares_cell[is_telling].any(axis=0))
        # One more than were seen, since even a table with none may meet one.
        share = float(with_neighbour + 1) / (hashes.shape[1] + 1)
        return cls(grid, per_row.distinct(hashes[is_telling]), share)

    def restore(self, trusted: object) -> None:
        require(self.hashes.ndim == 1 and len(self.hashes), "fitted rows")

    def has_twin(self, x: Array) -> Array:
        wanted = self.grid.hashes(x)
        places = np.minimum(np.searchsorted(self.hashes, wanted), len(self.hashes) - 1)
        has_twin: Array = np.logical_or.reduce(self.hashes[places] == wanted)
        return has_twin

"""Hold a booster's rows in a byte a cell, so that it can learn from far more of them.

A number is stored as its bin, and a small category as its code. A large category is stored as its
slot: the low byte in its own place, and two more after all the columns. Each fit turns those into
the bins of their target encoding.
"""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from stacking.model.bins import EDGE_SLOTS, Bins
from stacking.model.form import Form, in_blocks
from stacking.model.records import Array
from stacking.model.transforms import EncodeCategories, category_slots
from stacking.steps.chain import MOST_NATIVE_CATEGORIES, Chain
from stacking.steps.encoding import FIRST_KNOWN_SLOT, Encode, TargetEncoder
from stacking.steps.step import Columns, FitRows, Fitted, Setting, Step
from stacking.steps.undersampling import Undersample

MISSING_BYTE = 255
MOST_BINS = 254  # LightGBM's 255, less one for missing values
ROWS_FOR_EDGES = 200_000
HIGH_SHIFTS = (8, 16)  # of a large category's further bytes
BLOCK_ROWS = 8192


def _edges(values: Array) -> Array:
    """Bins of about equal size. A value that fills several gets one, and leaves the others free."""
    sample = values[:: len(values) // ROWS_FOR_EDGES + 1].astype(float)
    distinct, counts = np.unique(sample[np.isfinite(sample)], return_counts=True)
    lasts = np.arange(len(distinct) - 1)  # the last distinct value of each bin but the top one
    if len(distinct) > MOST_BINS:
        sizes = np.cumsum(np.minimum(counts, _even_size(counts)))
        bins = (sizes - 0.5) * MOST_BINS // sizes[-1]
        lasts = np.flatnonzero(np.diff(bins))
    edges = np.full(EDGE_SLOTS, np.inf)
    edges[: len(lasts)] = distinct[lasts] / 2 + distinct[lasts + 1] / 2
    return edges


def _even_size(counts: Array) -> float:
    """Of a bin, once the values that are commoner than that have one each."""
    falling = np.sort(counts)[::-1][:MOST_BINS]
    others = counts.sum() - np.cumsum(falling) + falling
    sizes = others / (MOST_BINS - np.arange(MOST_BINS))
    return float(sizes[np.argmax(falling <= sizes)])


def _bins_of(x: Array, columns: Array) -> Bins:
    edges = np.array([_edges(x[column]) for column in columns])
    return Bins(columns, edges.reshape(len(columns), EDGE_SLOTS))


def _large_categories(columns: Columns) -> Array:
    return np.flatnonzero(np.greater(columns.sizes, MOST_NATIVE_CATEGORIES))


def as_bytes(binned: Array, columns: Columns) -> Array:
    """From what `Bin` gives."""
    cells = np.where(binned >= 0, binned, MISSING_BYTE)
    large = _large_categories(columns)
    slots = category_slots(binned[large])
    cells[large] = slots & 255
    high_bytes = [(slots >> shift) & 255 for shift in HIGH_SHIFTS]
    return np.vstack([cells, *high_bytes], dtype=np.uint8, casting="unsafe")


def _slots(rows: FitRows, place: int) -> Array:
    """Of the large category that has this place among them."""
    large = _large_categories(rows.columns)
    slots = rows.x[large[place]].astype(np.intp)
    high_bytes = rows.x[len(rows.columns.names) + place :: len(large)]
    for cells, shift in zip(high_bytes, HIGH_SHIFTS, strict=True):
        slots |= cells.astype(np.intp) << shift
    return slots


class Bin(Step):
    shared: ClassVar = "always"

    def fit(self, x: Array, columns: Columns, setting: Setting) -> Fitted:
        return _bins_of(x, columns.numbers), columns


class EncodeBytes(Encode):
    """A target encoding from bytes to bytes, a column at a time."""

    def run(self, rows: FitRows, setting: Setting) -> tuple[Form | None, FitRows]:
        large = _large_categories(rows.columns)
        if not len(large):
            return None, rows
        kept = np.setdiff1d(np.arange(len(rows.columns.names)), large)
        encoder = TargetEncoder(rows, self.smoothing, setting.gap)
        cells = [rows.x[column] for column in kept]
        tables = []
        names = []
        for place, column in enumerate(large):
            slot_count = FIRST_KNOWN_SLOT + rows.columns.sizes[column]
            table, cross_fitted = encoder.encode(_slots(rows, place), slot_count)
            bins = _bins_of(cross_fitted, np.arange(len(table)))
            tables.append(bins.apply(table).astype(np.uint8))
            cells.extend(_binned_bytes(bins, cross_fitted))
            names += [f"{rows.columns.names[column]} ~{output}" for output in range(len(table))]
        form = EncodeCategories(kept, np.zeros((0, 2), np.int64), looked_up=large, tables=tables)
        columns = rows.columns.take(kept) + Columns.numeric(names)
        return form, replace(rows, x=np.array(cells), columns=columns)


def _binned_bytes(bins: Bins, x: Array) -> Array:
    return in_blocks(lambda block: bins.apply(block).astype(np.uint8), x, BLOCK_ROWS)


def binned_chain(chain: Chain) -> Chain | None:
    """The chain for rows in bytes, or None if a step inside the folds needs the numbers."""
    shared = 0
    while shared < len(chain) and chain[shared].shared == "always":
        shared += 1
    steps = [*chain[:shared], Bin(step="bin")]
    for step in chain[shared:]:
        if type(step) is Encode and step.keep == MOST_NATIVE_CATEGORIES and not step.in_place:
            steps.append(EncodeBytes(step="encode", smoothing=step.smoothing))
        elif isinstance(step, Undersample):
            steps.append(step)
        else:
            return None
    return tuple(steps)

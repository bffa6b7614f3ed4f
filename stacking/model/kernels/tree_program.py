"""Lay out the trees of many fits for the kernel, which then scores them all in one pass."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from stacking.model.form import for_kernel
from stacking.model.kernels import trees as tree_kernel
from stacking.model.kernels.tree_lanes import build_lanes
from stacking.model.kernels.trees import BLOCK, GROUP, LONG_WALK, STRIDE
from stacking.model.records import Array, require

MOST_SWEPT_LEAVES = 256  # a leaf's number must fit a byte


class TreeArrays(Protocol):
    """The arrays of the `Trees` form, which gives their shapes."""

    sizes: Array
    outputs: Array
    features: Array
    thresholds: Array
    missing_left: Array
    children: Array
    category_counts: Array
    categories: Array
    values: Array
    base: Array


class TreeProgram:
    """Small trees are *swept*: every split is tested for all rows, many at an instruction.

    Others are *walked*.
    """

    def __init__(self, forms: Sequence[TreeArrays]) -> None:
        def joined(name: str, dtype: type) -> Array:
            return np.concatenate([getattr(form, name).ravel() for form in forms]).astype(dtype)

        features = joined("features", np.int64)
        self.columns_needed = features.max(initial=-1) + 1
        self.base = joined("base", float)
        self.values = np.append(joined("values", float), 0.0)
        sizes, children = joined("sizes", np.int64), joined("children", np.int32).reshape(-1, 2)
        trees_per_form = [len(form.sizes) for form in forms]
        widths = np.repeat([form.values.shape[1] for form in forms], trees_per_form)
        first_outputs = np.cumsum([0, *(len(form.base) for form in forms)])[:-1]
        outputs = joined("outputs", np.int64) + np.repeat(first_outputs, trees_per_form)
        cells = (sizes + 1) * widths
        trees = np.column_stack(
            [np.cumsum(sizes) - sizes, sizes, np.cumsum(cells) - cells, outputs, widths]
        )
        swept = (sizes < MOST_SWEPT_LEAVES) & (widths == 1)
        self.swept, self.walked = self._in_groups(trees[swept]), trees[~swept]
        self.thresholds, missing_left = joined("thresholds", float), joined("missing_left", bool)
        counts, categories = joined("category_counts", np.int64), joined("categories", np.int64)
        # A walk meets few of its tree's thresholds, so ranking a value among them all would be
        # wasted.
        laned = np.repeat(swept, sizes) | (counts > 0)
        self.walk_rows = BLOCK if counts[~np.repeat(swept, sizes)].any() else LONG_WALK
        rules = features[laned], self.thresholds[laned], missing_left[laned], counts[laned]
        self.lanes, tests = build_lanes(*rules, categories)
        require(len(self.lanes.table_starts) * STRIDE < 2**31, "number of lanes")
        self.splits = np.column_stack([features, 0 * features, ~missing_left, children]).astype(
            np.int32
        )
        self.splits[laned, :3] = np.column_stack([tests.lane * STRIDE, tests.mask, tests.limit])
        self.steps = tree_kernel.schedule(self.swept, self.splits, self.swept[:, 1].sum())

    def _in_groups(self, trees: Array) -> Array:
        """Sort by output, and pad each output's trees with empty ones to whole groups."""
        counts = np.bincount(trees[:, 3], minlength=len(self.base))
        padding = np.tile([0, 0, len(self.values) - 1, 0, 1], (int((-counts % GROUP).sum()), 1))
        padding[:, 3] = np.repeat(np.arange(len(counts)), -counts % GROUP)
        trees = np.vstack([trees, padding])
        return trees[np.argsort(trees[:, 3], kind="stable")]

    def run(self, x: Array) -> Array:
        require(len(x) >= self.columns_needed, "number of columns")
        out = np.repeat(self.base[:, None], x.shape[1], axis=1)
        x = for_kernel(x)
        walk = self.walked, self.splits, self.thresholds, self.walk_rows
        tree_kernel.add_trees(x, *self.lanes, self.swept, self.steps, *walk, self.values, out)
        return out

"""The form that puts each number in its bin."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stacking.model.form import Form, compiled, for_kernel
from stacking.model.kernels.trees import rank_among
from stacking.model.records import Array, require, within

EDGE_SLOTS = 256


@compiled
def _put_in_bins(x: Array, columns: Array, edges: Array) -> None:
    ranks = np.empty(x.shape[1], np.uint32)
    for index in range(len(columns)):
        values = x[columns[index]]
        rank_among(values, edges[index], ranks)
        for row in range(len(values)):
            values[row] = np.nan if ranks[row] == EDGE_SLOTS else ranks[row]


@dataclass(eq=False)
class Bins(Form, tag="bins"):
    """A value becomes the count of its column's edges below it. A missing one stays missing."""

    columns: Array
    edges: Array  # (columns, EDGE_SLOTS), rising, and padded with at least one infinity

    def restore(self, trusted: Sequence[str]) -> None:
        require(self.edges.shape == (len(self.columns), EDGE_SLOTS), "edges")

    def apply(self, x: Array) -> Array:
        require(within(self.columns, len(x)), "columns")
        out = np.array(x, float, order="C")
        _put_in_bins(out, np.array(self.columns, np.int64), for_kernel(self.edges))
        return out

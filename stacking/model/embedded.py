"""The form of the neural net: embeddings of the numbers, and then a perceptron."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stacking.model.form import Form, for_kernel, in_blocks
from stacking.model.kernels.embedding import embed, place_among_knots
from stacking.model.layers import Layers
from stacking.model.records import Array, require, within

BLOCK_ROWS = 1024


@dataclass(eq=False)
class Embedded(Form, tag="embedded"):
    columns: Array  # those that have an embedding
    knots: Array  # (columns, knots) rising values; a column with fewer repeats its last
    points: Array  # (columns, dimensions, knots) the embedding at each knot
    layers: Layers  # they read all columns, and then the embeddings

    def restore(self, trusted: Sequence[str]) -> None:
        columns, _, knots = self.points.shape
        require(self.knots.shape == (len(self.columns), knots) == (columns, knots), "knots")
        require(knots > 1 and self.points.dtype == np.float32, "embeddings")

    def apply(self, x: Array) -> Array:
        require(within(self.columns, len(x)), "columns")
        return in_blocks(self._apply_to_block, x, BLOCK_ROWS)

    def _apply_to_block(self, x: Array) -> Array:
        x = for_kernel(x)
        columns, dimensions, _ = self.points.shape
        places = place_among_knots(x, np.array(self.columns), for_kernel(self.knots))
        inputs = np.empty((len(x) + columns * dimensions, x.shape[1]))
        inputs[: len(x)] = x
        embed(places, np.array(self.points), inputs[len(x) :])
        return self.layers.apply(inputs)

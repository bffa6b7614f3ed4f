"""What two rows must share to be copies of each other."""

from dataclasses import dataclass

import numpy as np

from stacking.model.records import Array


@dataclass(frozen=True)
class Likeness:
    """By default, all their features."""

    ignored: int | None = None  # a feature that only says which export a row came in
    decimals: int | None = None  # that one export was rounded to

    def compared(self, x: Array) -> Array:
        """What is left of `x`, of the shape (features, rows), to tell rows apart."""
        if self.ignored is not None:
            x = np.delete(x, self.ignored, axis=0)
        if self.decimals is not None:
            with np.errstate(over="ignore"):
                x = x.round(self.decimals)
        return x

"""Dataclasses whose arrays all run over the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Self

import numpy as np

from stacking.model.records import Array


def distinct(values: Array) -> Array:
    """In order. `np.unique` hashes whole numbers, which is many times slower if most differ."""
    ordered = np.sort(values, axis=None)
    is_first = np.ones(len(ordered), bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    return ordered[is_first]


@dataclass(eq=False)
class PerRow:
    """The last axis of each array field runs over the rows. Other fields are carried along."""

    def _arrays(self) -> dict[str, Array]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    def __len__(self) -> int:
        return next(iter(self._arrays().values())).shape[-1]

    def __sizeof__(self) -> int:
        """For Dask's accounts of memory."""
        return sum(array.nbytes for array in self._arrays().values())

    def take(self, indices: Array) -> Self:
        taken = {name: array.take(indices, axis=-1) for name, array in self._arrays().items()}
        return replace(self, **taken)

    def where(self, is_kept: Array) -> Self:
        return self if is_kept.all() else self.take(np.flatnonzero(is_kept))

    def split(self, destinations: Array, edges: Sequence[int]) -> list[Self]:
        """Move each row to its destination, and copy out the rows between each two edges.

        For many parts it is faster than a `take` for each, which would read every array again.
        """
        parts: list[dict[str, Array]] = [{} for _ in edges[1:]]
        for name, array in self._arrays().items():
            moved = np.empty(array.shape, array.dtype)
            for series in np.ndindex(array.shape[:-1]):
                moved[series][destinations] = array[series]
            for part, (start, end) in zip(parts, pairwise(edges), strict=True):
                part[name] = moved[..., start:end].copy()
        return [replace(self, **part) for part in parts]

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        first = parts[0]
        if len(parts) == 1:
            return first
        joined = {
            name: np.concatenate([getattr(part, name) for part in parts], axis=-1)
            for name in first._arrays()
        }
        return replace(first, **joined)

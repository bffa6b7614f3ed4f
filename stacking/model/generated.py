"""The form of generated features: arithmetic on two numbers, and values looked up by a cross."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stacking.model.form import Form, for_kernel
from stacking.model.kernels.generated import OPERATORS, calculate_all, find_cells, hash_cells
from stacking.model.records import Array, Record, require, within
from stacking.model.trees import Trees


@dataclass(eq=False)
class CellTable(Record, tag="cell_table"):
    """Values for each cell of a cross: each combination of some columns that training met."""

    columns: Array
    cells: Array  # their sorted hashes
    values: Array  # (outputs, cells + 1); the last is for a cell that training did not meet
    centred: int | None = None  # a column from which the values are subtracted

    def restore(self, trusted: Sequence[str]) -> None:
        require(self.cells.dtype == np.uint64 and self.cells.ndim == 1, "cells")
        require(self.values.shape[1:] == (len(self.cells) + 1,), "values of cells")

    @cached_property
    def _directory(self) -> tuple[Array, int]:
        bits = len(self.cells).bit_length() + 1
        tops = self.cells >> np.uint64(64 - bits)
        return np.searchsorted(tops, np.arange(2**bits + 1, dtype=np.uint64)), 64 - bits

    def look_up(self, x: Array) -> Array:
        require(within(self.columns, len(x)), "columns")
        hashes = hash_cells(x, np.array(self.columns, np.int64))
        values = self.values.take(find_cells(hashes, self.cells, *self._directory), axis=1)
        return values if self.centred is None else x[self.centred].astype(np.float32) - values


@dataclass(eq=False)
class Generated(Form, tag="generated"):
    """The encoded columns, then the formulas' results, then the tables' values."""

    encoding: Form | None
    formulas: Array  # (features, 3): an operation and its two columns
    tables: list[CellTable]

    def restore(self, trusted: Sequence[str]) -> None:
        require(self.formulas.shape[1:] == (3,) and self.formulas.dtype == np.int64, "formulas")
        require(within(self.formulas[:, 0], len(OPERATORS)), "operations")

    @property
    def added(self) -> int:
        """How many columns follow the encoded ones."""
        return len(self.formulas) + sum(len(table.values) for table in self.tables)

    def apply(self, x: Array) -> Array:
        require(within(self.formulas[:, 1:], len(x)), "columns")
        x = for_kernel(x)
        encoded = x if self.encoding is None else self.encoding.apply(x)
        out = np.empty((len(encoded) + self.added, x.shape[1]))
        out[: len(encoded)] = encoded
        filled = len(encoded) + len(self.formulas)
        calculate_all(x, np.array(self.formulas), out[len(encoded) : filled])
        for table in self.tables:
            out[filled : filled + len(table.values)] = table.look_up(x)
            filled += len(table.values)
        return out

    def only(self, is_kept: Array) -> "Generated":
        """With only some of the added columns."""
        widths = [len(self.formulas), *(len(table.values) for table in self.tables)]
        of_formulas, *of_tables = np.split(is_kept, np.cumsum(widths)[:-1])
        tables = [
            replace(table, values=table.values[of_table])
            for table, of_table in zip(self.tables, of_tables, strict=True)
            if of_table.any()
        ]
        return replace(self, formulas=self.formulas[of_formulas], tables=tables)


def without_unused(steps: list[Form], form: Form, width: int) -> tuple[list[Form], Form]:
    """Leave out the generated features on which no tree splits. `form` reads `width` columns."""
    generated = steps[-1] if steps else None
    if not (isinstance(generated, Generated) and isinstance(form, Trees)):
        return steps, form
    encoded_width = width - generated.added
    is_kept = np.arange(width) < encoded_width
    is_kept[form.features] = True
    new_places = (np.cumsum(is_kept) - 1).astype(form.features.dtype)
    trees = replace(form, features=new_places[form.features])
    return [*steps[:-1], generated.only(is_kept[encoded_width:])], trees

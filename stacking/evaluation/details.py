"""The columns that a review reads beside scores and labels: `--per`, `--amount` and `--by`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from stacking.evaluation.grouping import Grouping
from stacking.evaluation.rows import owner_keys
from stacking.features.reader import CellReader
from stacking.model.records import Array
from stacking.tables.batch import Batch
from stacking.tables.parsing.numbers import Reading


class KeptCells(CellReader):
    """Scores keep a CSV file's cells as text, and parquet has no record of their decimal mark."""

    def numbers(self, batch: Batch, name: str) -> Reading:
        """With the mark of the training table, unless the other one reads more of the cells."""
        usual = batch.decimals.get(name) or self.schema.formats.get("decimal") or "."
        reading = super().numbers(replace(batch, decimals={name: usual}), name)
        if not len(reading.unreadable):
            return reading
        other = super().numbers(replace(batch, decimals={name: "," if usual == "." else "."}), name)
        return other if len(other.unreadable) < len(reading.unreadable) else reading


@dataclass(frozen=True, kw_only=True)
class Details:
    """Those of the columns that one table gives, under its names for them."""

    cells: CellReader | None = None
    per: str | None = None
    amount: str | None = None
    # Both have a place for each --by column. One that another table gives is None.
    by: Sequence[str | None] = ()
    groupings: Sequence[Grouping] = field(default=())

    @property
    def names(self) -> list[str]:
        return [name for name in (self.per, self.amount, *self.by) if name]

    def renamed(self, rename: Callable[[str], str | None]) -> "Details":
        """A column whose new name is None is dropped."""
        return replace(
            self,
            per=self.per and rename(self.per),
            amount=self.amount and rename(self.amount),
            by=[name and rename(name) for name in self.by],
        )

    def owners(self, batch: Batch, row_keys: Array) -> Array | None:
        if not self.per or not self.cells:
            return None
        return owner_keys(batch.column(self.per), row_keys, self.cells.formats.missing)

    def amounts(self, batch: Batch) -> Array | None:
        """NaN where there is none."""
        if not self.amount or not self.cells:
            return None
        values = self.cells.strictly(batch, self.amount)
        return np.where(np.isfinite(values), values, np.nan)

    def groups(self, batch: Batch) -> Array:
        """(--by columns, rows). Another table's columns are 0, so that the two add up."""
        groups = np.zeros((len(self.by), len(batch)), np.int8)
        for place, name in enumerate(self.by):
            if name and self.cells and len(batch):
                groups[place] = self.groupings[place].codes(self.cells, batch, name)
        return groups


NO_DETAILS = Details()

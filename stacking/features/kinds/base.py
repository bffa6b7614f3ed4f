"""What a kind of feature must do, and what it is given to do it with."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from stacking.features.reader import CellReader
from stacking.model.records import Array
from stacking.model.schema import Feature, Schema
from stacking.tables.batch import Batch
from stacking.tables.column_types import Column
from stacking.tables.parsing.numbers import Reading


@dataclass(frozen=True)
class Candidate:
    """A typed column of the training table that may give features."""

    name: str
    column: Column
    is_named: bool  # by --feature or --categorical
    is_time: bool  # the folds run forward by it
    has_dated_time: bool  # the folds run forward by dates, in this column or another

    def is_plain(self, column_type: str) -> bool:
        """Whether it has this type and may be used as it stands, as the time is only if named."""
        return self.column.kind == column_type and (self.is_named or not self.is_time)


@dataclass
class Encoding:
    """One batch on its way to features, with what was wrong with its cells so far."""

    cells: CellReader
    batch: Batch
    unreadable: dict[int, str] = field(default_factory=dict)  # the first reason, by row
    unseen: dict[str, int] = field(default_factory=dict)  # cells, by column
    _seconds: dict[str, Array] = field(default_factory=dict)

    def numbers(self, name: str) -> Array:
        expected = "number"
        if currency := self.cells.currency(name):
            expected = f"number in {currency.upper()}"
        return self._values(self.cells.numbers(self.batch, name), name, expected)

    def seconds(self, name: str) -> Array:
        """A column of dates, which is parsed once however many features it gives."""
        if name not in self._seconds:
            self._seconds[name] = self._values(self.cells.dates(self.batch, name), name, "date")
        return self._seconds[name]

    def _values(self, reading: Reading, name: str, expected: str) -> Array:
        if len(reading.unreadable):
            cells = self.batch.column(name).take(reading.unreadable).to_pylist()
            for row, cell in zip(reading.unreadable.tolist(), cells, strict=True):
                reason = f"column {name!r} has {str(cell)[:60]!r}, which is not a {expected}"
                self.unreadable.setdefault(row, reason)
        return reading.values


class FeatureKind(ABC):
    is_category = False  # its values are codes of `Feature.categories`, or UNSEEN
    is_quantity = False  # its values are the column's own numbers, with a scale and a sign
    follows_calendar = False  # a healthy night may differ from the training rows in it

    @abstractmethod
    def make(self, candidate: Candidate) -> list[Feature]:
        """Every kind is offered every column, and makes nothing of one that is not for it."""

    @abstractmethod
    def read(self, feature: Feature, encoding: Encoding) -> Array:
        """(rows,), with NaN for a missing value. No row's value may depend on another row."""

    def describe(self, schema: Schema, column: str, cells: pa.Table) -> pa.Array:
        """For each row, the text that a reason shows of one of `schema.feature_columns`."""
        text = cells[column].combine_chunks().cast(pa.string())
        if pa.types.is_timestamp(cells[column].type):  # without the zeros of a whole second
            return pc.replace_substring_regex(text, r"\.0+($|[Z+-])", r"\1")
        return text

    def usual(self, schema: Schema, features: list[Feature], values: list[float]) -> str:
        """The text for the usual values of one column's features, which are not all NaN."""
        digits = max(4, len(f"{abs(values[0]):.0f}") + 2)  # at least the cents
        return f"{values[0] + 0.0:.{digits}g}"

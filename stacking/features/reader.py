"""Read a batch's columns as numbers, dates or codes, by a model's schema."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from stacking.errors import InputError
from stacking.features.kinds import kind_of
from stacking.features.kinds.base import Encoding
from stacking.model.level import POOLED
from stacking.model.records import Array
from stacking.model.schema import Feature, Schema
from stacking.model.transforms import UNSEEN
from stacking.tables.batch import Batch, refuse_broken_rows
from stacking.tables.formats import Formats
from stacking.tables.keys import category_codes, label_codes
from stacking.tables.parsing.ambiguity import (
    ambiguous_date,
    ambiguous_number,
    ambiguous_year,
    decimal_mark,
)
from stacking.tables.parsing.dates import may_start_with_year, read_dates, short_date_ends
from stacking.tables.parsing.numbers import Reading, is_readable, is_text, read_flags, read_numbers


@dataclass
class Encoded:
    x: Array  # (features, rows)
    segments: Array | None
    unreadable: dict[int, str] = field(default_factory=dict)  # the reason, by row
    unseen: dict[str, int] = field(default_factory=dict)  # cells, by column


@dataclass
class CellReader:
    schema: Schema
    formats: Formats = field(default_factory=Formats)

    def __post_init__(self) -> None:
        self.formats = self.formats.or_saved(self.schema.formats)
        self._categories: dict[Feature, pa.Array] = {}  # made once, and not for each batch

    def numbers(self, batch: Batch, name: str) -> Reading:
        cells = batch.column(name)
        mark = decimal_mark(batch, name, self.formats, self.schema.formats)
        reading = read_numbers(cells, mark, self.formats.missing)
        if reading.ambiguous is not None:
            raise ambiguous_number(batch.describe(name, reading.ambiguous))
        if len(reading.unreadable) and name in self.schema.formats.get("zero_or_one", ()):
            flags = read_flags(cells.take(reading.unreadable), self.formats.missing)
            values = reading.values.copy()
            values[reading.unreadable] = flags.values
            return Reading(values, reading.unreadable[flags.unreadable])
        return reading

    def dates(self, batch: Batch, name: str) -> Reading:
        order = self.formats.date_order or self.schema.date_orders.get(name)
        cells = batch.column(name)
        reading = read_dates(cells, order, self.formats.missing)
        if reading.ambiguous is not None and not self.formats.date_order:
            raise ambiguous_date(batch.describe(name, reading.ambiguous))
        if not order and is_text(cells.type) and may_start_with_year(short_date_ends(cells)):
            raise ambiguous_year(f"{batch.origins[0].file}: column {name!r}")
        return reading

    def codes(self, batch: Batch, feature: Feature) -> Array:
        """Each cell's place among the feature's categories, or UNSEEN, or NaN if it is missing."""
        if feature not in self._categories:
            self._categories[feature] = pa.array(feature.categories, pa.large_string())
        cells = batch.column(feature.column)
        return category_codes(cells, self._categories[feature], self.formats.missing)

    def strictly(self, batch: Batch, name: str, kind: str = "number") -> Array:
        """A column of numbers or of dates, in which no cell may be unreadable."""
        reading = self.dates(batch, name) if kind == "date" else self.numbers(batch, name)
        if len(reading.unreadable):
            cell = batch.describe(name, reading.unreadable[0])
            raise InputError(f"{cell}, which is not a {kind}. Correct it.")
        return reading.values

    def labels(self, batch: Batch) -> Array:
        """Class indices or values, with NaN where the label is missing."""
        schema = self.schema
        if schema.task == "regression":
            values = self.strictly(batch, schema.target)
            return np.where(np.isfinite(values), values, np.nan)
        codes = label_codes(batch.column(schema.target), schema.classes, self.formats.missing)
        unknown = np.flatnonzero(codes == UNSEEN)
        if len(unknown):
            cell = batch.describe(schema.target, unknown[0])
            classes = ", ".join(map(repr, schema.classes[:10]))
            raise InputError(f"{cell}, and the model's classes are {classes}.")
        return codes

    def segments(self, batch: Batch) -> Array | None:
        if self.schema.segment is None:
            return None
        codes = self.codes(batch, self.schema.segment)
        return np.where(codes >= 0, codes, POOLED).astype(np.int32)

    def features(self, batch: Batch) -> Encoded:
        x = np.empty((len(self.schema.features), len(batch)))
        encoding = Encoding(self, batch)
        for index, feature in enumerate(self.schema.features):
            _refuse_nested_cells(batch, feature.column)
            x[index] = kind_of(feature).read(feature, encoding)
        return Encoded(x, self.segments(batch), encoding.unreadable, encoding.unseen)

    def all_features(self, batch: Batch) -> Encoded:
        """For jobs that have nowhere to set a row aside."""
        refuse_broken_rows(batch)
        encoded = self.features(batch)
        if encoded.unreadable:
            row, reason = next(iter(encoded.unreadable.items()))
            file, number = batch.locate(row)
            raise InputError(
                f"{file}, row {number}: {reason}. Correct it, or name the word with --missing."
            )
        return encoded


def _refuse_nested_cells(batch: Batch, name: str) -> None:
    cell_type = batch.table.schema.field(name).type
    if not is_readable(cell_type):
        file = batch.origins[0].file
        raise InputError(f"{file}: column {name!r} holds {cell_type}. Save it as plain values.")

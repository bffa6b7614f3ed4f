"""Read a batch's columns as numbers, dates or codes, by a model's schema."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from stacking.errors import InputError
from stacking.model.level import POOLED
from stacking.model.records import Array
from stacking.model.schema import Feature, Schema
from stacking.model.transforms import UNSEEN
from stacking.tables.batch import Batch
from stacking.tables.formats import Formats
from stacking.tables.keys import KeyIndex, category_codes, label_codes
from stacking.tables.parsing.ambiguity import (
    ambiguous_date,
    ambiguous_number,
    ambiguous_year,
    decimal_mark,
)
from stacking.tables.parsing.dates import may_start_with_year, read_dates, short_date_ends
from stacking.tables.parsing.numbers import Reading, in_currency, is_text, read_flags, read_numbers

FEWEST_INDEXED_CATEGORIES = 20_000


@dataclass
class CellReader:
    schema: Schema
    formats: Formats = field(default_factory=Formats)

    def __post_init__(self) -> None:
        self.formats = self.formats.or_saved(self.schema.formats)
        # They are made once, and not for each batch.
        self._categories: dict[Feature, tuple[pa.Array, KeyIndex | None]] = {}

    def currency(self, name: str) -> str | None:
        """The one that the column's amounts were written with in training."""
        currencies: dict[str, str] = self.schema.formats.get("currencies", {})
        return currencies.get(name)

    def numbers(self, batch: Batch, name: str) -> Reading:
        cells = batch.column(name)
        mark = decimal_mark(batch, name, self.formats, self.schema.formats)
        reading = read_numbers(cells, mark, self.formats.missing)
        if reading.ambiguous is not None:
            raise ambiguous_number(batch.describe(name, reading.ambiguous))
        if currency := self.currency(name):
            return in_currency(reading, cells, currency)
        if len(reading.unreadable) and name in self.schema.formats.get("zero_or_one", ()):
            flags = read_flags(cells.take(reading.unreadable), self.formats.missing)
            values = reading.values.copy()
            values[reading.unreadable] = flags.values
            return Reading(values, reading.unreadable[flags.unreadable])
        return reading

    def dates(self, batch: Batch, name: str) -> Reading:
        order = self.formats.date_order or self.schema.date_orders.get(name)
        cells = batch.column(name)
        if date_format := self.formats.date_format_of(name):
            return read_dates(cells, order, self.formats.missing, date_format)
        reading = read_dates(cells, order, self.formats.missing)
        if reading.ambiguous is not None and not self.formats.date_order:
            raise ambiguous_date(batch.describe(name, reading.ambiguous))
        if not order and is_text(cells.type) and may_start_with_year(short_date_ends(cells)):
            raise ambiguous_year(f"{batch.origins[0].file}: column {name!r}")
        return reading

    def codes(self, batch: Batch, feature: Feature) -> Array:
        """Each cell's place among the feature's categories, or UNSEEN, or NaN if it is missing."""
        if feature not in self._categories:
            keys = pa.array(feature.categories, pa.large_string())
            index = KeyIndex(keys) if len(keys) >= FEWEST_INDEXED_CATEGORIES else None
            self._categories[feature] = keys, index
        cells = batch.column(feature.column)
        categories, index = self._categories[feature]
        return category_codes(cells, categories, self.formats.missing, feature.key_rule, index)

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

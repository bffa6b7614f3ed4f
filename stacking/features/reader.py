"""Read a batch's columns as numbers, dates or codes, by a model's schema."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from stacking.errors import InputError
from stacking.model.level import POOLED
from stacking.model.records import Array
from stacking.model.schema import Schema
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
from stacking.tables.parsing.dates import (
    DAY,
    date_part,
    may_start_with_year,
    read_dates,
    short_date_ends,
)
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

    @cached_property
    def _categories(self) -> dict[str, pa.Array]:
        features = [*self.schema.features, *filter(None, [self.schema.segment])]
        return {
            each.column: pa.array(each.categories, pa.large_string())
            for each in features
            if each.kind == "category"
        }

    def numbers(self, batch: Batch, name: str) -> Reading:
        cells, missing = batch.column(name), self.formats.missing
        reading = read_numbers(
            cells, decimal_mark(batch, name, self.formats, self.schema.formats), missing
        )
        if reading.ambiguous is not None:
            raise ambiguous_number(batch.describe(name, reading.ambiguous))
        if len(reading.unreadable) and name in self.schema.formats.get("zero_or_one", ()):
            flags, values = (
                read_flags(cells.take(reading.unreadable), missing),
                reading.values.copy(),
            )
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

    def strictly(self, batch: Batch, name: str, kind: str = "number") -> Array:
        """A column in which no cell may be unreadable."""
        reading = self.dates(batch, name) if kind == "date" else self.numbers(batch, name)
        if len(reading.unreadable):
            raise InputError(
                f"{batch.describe(name, reading.unreadable[0])}, which is not a {kind}. Correct it."
            )
        return reading.values

    def labels(self, batch: Batch) -> Array:
        """Class indices or values, with NaN where the label is missing."""
        schema = self.schema
        if schema.task == "regression":
            values = self.strictly(batch, schema.target)
            return np.where(np.isfinite(values), values, np.nan)
        codes = label_codes(batch.column(schema.target), schema.classes, self.formats.missing)
        if len(unknown := np.flatnonzero(codes == UNSEEN)):
            known = ", ".join(map(repr, schema.classes[:10]))
            raise InputError(
                f"{batch.describe(schema.target, unknown[0])}, and the model's classes are {known}."
            )
        return codes

    def segments(self, batch: Batch) -> Array | None:
        if self.schema.segment is None:
            return None
        name = self.schema.segment.column
        codes = category_codes(batch.column(name), self._categories[name], self.formats.missing)
        return np.where(codes >= 0, codes, POOLED).astype(np.int32)

    def features(self, batch: Batch) -> Encoded:
        encoded = Encoded(np.empty((len(self.schema.features), len(batch))), self.segments(batch))
        dates: dict[str, Array] = {}

        def checked(reading: Reading, name: str, kind: str) -> Array:
            cells = (
                batch.column(name).take(reading.unreadable).to_pylist()
                if len(reading.unreadable)
                else []
            )
            for row, cell in zip(reading.unreadable.tolist(), cells, strict=True):
                encoded.unreadable.setdefault(
                    row, f"column {name!r} has {str(cell)[:60]!r}, which is not a {kind}"
                )
            return reading.values

        def seconds(name: str) -> Array:
            if name not in dates:
                dates[name] = checked(self.dates(batch, name), name, "date")
            return dates[name]

        for values, feature in zip(encoded.x, self.schema.features, strict=True):
            name = feature.column
            if not is_readable(kind := batch.table.schema.field(name).type):
                raise InputError(
                    f"{batch.origins[0].file}: column {name!r} holds {kind}. Save it as plain values."
                )
            if feature.kind == "number":
                values[:] = checked(self.numbers(batch, name), name, "number")
            elif feature.kind == "flag":
                values[:], unknown, _ = read_flags(batch.column(name), self.formats.missing)
                encoded.unseen[name] = len(unknown)
            elif feature.kind == "category":
                values[:] = category_codes(
                    batch.column(name), self._categories[name], self.formats.missing
                )
                encoded.unseen[name] = int(np.count_nonzero(values == UNSEEN))
            elif feature.part == "age":
                values[:] = (seconds(self.schema.time or name) - seconds(name)) / DAY
            else:
                values[:] = date_part(seconds(name), feature.part)
        return encoded

    def all_features(self, batch: Batch) -> Encoded:
        """For jobs that have nowhere to set a row aside."""
        refuse_broken_rows(batch)
        encoded = self.features(batch)
        for row, reason in encoded.unreadable.items():
            file, number = batch.locate(row)
            raise InputError(
                f"{file}, row {number}: {reason}. Correct it, or name the word with --missing."
            )
        return encoded

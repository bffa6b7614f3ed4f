"""One pass over the partitions that learns what each column holds."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stacking.model.records import Array
from stacking.runtime.runner import Runner
from stacking.tables.batch import Batch, compacted, refuse_broken_rows
from stacking.tables.formats import Formats
from stacking.tables.keys import mix
from stacking.tables.limits import MOST_CATEGORIES, MOST_CATEGORY_BYTES
from stacking.tables.parsing import dates
from stacking.tables.parsing.ambiguity import decimal_mark
from stacking.tables.parsing.numbers import Reading, is_text, mask, read_numbers
from stacking.tables.table import Table

SKETCH_SIZE = 512
PROBED_CELLS = 20
LONGEST_CATEGORY = 1000  # bytes on average; past it a column is text, and its cells are not kept


@dataclass
class Span:
    """The cells of a column that can be read in one way."""

    count: int = 0
    unreadable: int = 0
    low: float = np.inf
    high: float = -np.inf
    first: float = np.nan
    last: float = np.nan
    rising: bool = True
    falling: bool = True
    whole: bool = True  # whole numbers, or whole days
    example: str = ""  # the first cell that is unreadable
    ambiguous: str = ""

    @classmethod
    def of(cls, reading: Reading, batch: Batch, name: str, unit: float = 1) -> "Span":
        values = reading.values
        if len(values) and np.isnan(values.min()):
            values = values[~np.isnan(values)]
        span = cls(len(values), len(reading.unreadable))
        if len(values):
            span.low, span.high, span.first, span.last = (
                values.min(),
                values.max(),
                values[0],
                values[-1],
            )
            # The first cells usually settle these.
            span.rising = all((part[1:] >= part[:-1]).all() for part in (values[:64], values))
            span.falling = all((part[1:] <= part[:-1]).all() for part in (values[:64], values))
            span.whole = all(
                (np.floor(part / unit) * unit == part).all() for part in (values[:64], values)
            )
        span.example = batch.describe(name, reading.unreadable[0]) if span.unreadable else ""
        span.ambiguous = (
            "" if reading.ambiguous is None else batch.describe(name, reading.ambiguous)
        )
        return span

    def __add__(self, later: "Span") -> "Span":
        return Span(
            self.count + later.count,
            self.unreadable + later.unreadable,
            min(self.low, later.low),
            max(self.high, later.high),
            self.first if self.count else later.first,
            later.last if later.count else self.last,
            self.rising and later.rising and not later.first < self.last,
            self.falling and later.falling and not later.first > self.last,
            self.whole and later.whole,
            self.example or later.example,
            self.ambiguous or later.ambiguous,
        )


@dataclass
class ColumnSurvey:
    spans: dict[str, Span] = field(default_factory=dict)  # as "number", "dmy" and "mdy"
    counts: list[pa.Table] = field(default_factory=list)  # of each `value`
    counted: bool = True  # False if some batch had only numbers or dates, and was not counted
    too_many: bool = False
    padded: bool = False  # some number has a leading zero
    long: int = 0  # integers with more digits than a float holds
    other_mark: int = 0  # unreadable cells that are numbers with the other decimal mark
    dated: int = 0  # cells that are dates in one order or the other
    short_ends: set[tuple[int, int]] = field(
        default_factory=set
    )  # of dates with two digits for the year
    sketch: Array = field(
        default_factory=lambda: np.empty(0, np.uint64)
    )  # the least hashes of whole numbers

    def __add__(self, later: "ColumnSurvey") -> "ColumnSurvey":
        spans = {
            way: self.spans.get(way, Span()) + later.spans.get(way, Span())
            for way in self.spans | later.spans
        }
        merged = ColumnSurvey(
            spans,
            self.counts + later.counts,
            self.counted and later.counted,
            self.too_many or later.too_many,
            self.padded or later.padded,
            self.long + later.long,
            self.other_mark + later.other_mark,
            self.dated + later.dated,
            self.short_ends | later.short_ends,
            np.sort(np.append(self.sketch, later.sketch))[:SKETCH_SIZE],
        )
        if len(merged.counts) > 16 or merged.too_many or merged._has_over(2 * MOST_CATEGORIES):
            merged.distinct()
        return merged

    def _has_over(self, values: int) -> bool:
        size = sum(table.nbytes for table in self.counts)
        return sum(map(len, self.counts)) > values or size > MOST_CATEGORY_BYTES

    def distinct(self) -> pa.Table | None:
        """Each `value` and its `count`, unless there are too many."""
        if len(self.counts) > 1 and not self.too_many:
            # Buffers from another process may be unaligned, which `group_by` complains of.
            joined = compacted(pa.concat_tables(self.counts))
            summed = joined.group_by("value", use_threads=False).aggregate([("count", "sum")])
            self.counts = [compacted(summed.rename_columns({"count_sum": "count"}))]
        self.too_many = self.too_many or self._has_over(MOST_CATEGORIES)
        if self.too_many:
            self.counts = []
        return self.counts[0] if self.counts else None


def _note_whole_numbers(survey: ColumnSurvey, cells: pa.Array, values: Array) -> None:
    span, present = survey.spans["number"], values[~np.isnan(values)]
    survey.sketch = np.sort(mix(present.view(np.uint64)))[
        :SKETCH_SIZE
    ].copy()  # with many ties, beats partitioning
    is_long = max(span.high, -span.low) > 2**53
    if is_text(cells.type):
        from_zero = cells.filter(pc.starts_with(cells, "0"))
        survey.padded = bool(
            mask(pc.ascii_is_decimal(from_zero.filter(pc.not_equal(from_zero, "0")))).any()
        )
        is_long = is_long and bool(mask(pc.match_substring_regex(cells, r"\d{16}\s*$")).any())
    if is_long and not pa.types.is_floating(cells.type):
        survey.long = int(np.count_nonzero(np.abs(present) > 2**53))


def _note_numbers(survey: ColumnSurvey, batch: Batch, name: str, formats: Formats) -> bool:
    """Returns whether the cells may be dates."""
    cells = batch.column(name)
    reading = read_numbers(cells, decimal_mark(batch, name, formats, {}), formats.missing)
    span = survey.spans["number"] = Span.of(reading, batch, name)
    if span.count and span.whole:
        _note_whole_numbers(survey, cells, reading.values)
    if not span.unreadable:
        return span.whole and 19_000_101 <= span.low <= span.high <= 20_991_231
    probe = cells.take(reading.unreadable[:PROBED_CELLS])
    if not len(read_numbers(probe, None).unreadable):
        survey.other_mark = span.unreadable - len(
            read_numbers(cells.take(reading.unreadable), None).unreadable
        )
    return dates.looks_like_dates(probe)


def _note_dates(survey: ColumnSurvey, batch: Batch, name: str, formats: Formats) -> None:
    readings = dates.read_dates_both_ways(batch.column(name), formats.missing)
    ambiguous = dates.first_difference(readings)
    for order, reading in readings.items():
        survey.spans[order] = Span.of(reading._replace(ambiguous=ambiguous), batch, name, dates.DAY)
    if readings["dmy"] is not readings["mdy"]:
        survey.short_ends = dates.short_date_ends(batch.column(name))
    survey.dated = int(
        np.count_nonzero(~np.isnan(np.fmax(*(each.values for each in readings.values()))))
    )


def _survey_column(batch: Batch, name: str, formats: Formats, must_count: bool) -> ColumnSurvey:
    cells, survey = batch.column(name), ColumnSurvey()
    if dates.is_temporal(cells.type) or _note_numbers(survey, batch, name, formats):
        _note_dates(survey, batch, name, formats)
    survey.counted = (
        must_count
        or all(span.unreadable for span in survey.spans.values())
        or cells.null_count == len(cells)
    )
    if survey.counted:
        values, counts = pa.nulls(0, cells.type), pa.array([], pa.int64())
        if cells.null_count < len(cells):
            values, counts = pc.value_counts(cells).flatten()
        survey.too_many = values.nbytes > LONGEST_CATEGORY * len(values) + 2**20
        survey.counts = [] if survey.too_many else [pa.table({"value": values, "count": counts})]
    return survey


@dataclass
class Survey:
    rows: int
    columns: dict[str, ColumnSurvey]

    def __add__(self, later: "Survey") -> "Survey":
        return Survey(
            self.rows + later.rows,
            {name: own + later.columns[name] for name, own in self.columns.items()},
        )


def survey_partition(
    partition: Any, schema: pa.Schema, formats: Formats, counted: Collection[str]
) -> Survey:
    survey = Survey(0, {name: ColumnSurvey() for name in schema.names})
    for batch in partition.batches(schema):
        refuse_broken_rows(batch)
        survey += Survey(
            len(batch),
            {name: _survey_column(batch, name, formats, name in counted) for name in schema.names},
        )
    return survey


def survey_table(
    table: Table, runner: Runner, names: Sequence[str], counted: Collection[str] = ()
) -> Survey:
    """The values of `counted` columns are counted even if they are numbers."""
    arguments = table.select(names), table.formats, frozenset(counted)
    return runner.total(runner.map(survey_partition, table.partitions, *arguments), "Reading")

"""One pass over the partitions that learns what each column holds."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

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
from stacking.tables.parsing.numbers import Reading, folded, is_text, mask, read_numbers
from stacking.tables.table import Partition, Table

SKETCH_SIZE = 512
PROBED_CELLS = 40
PROBED_CHARACTERS = 80
MOST_CODE_LIKE = 2000  # more would fill a century as densely as dates do
COMPACT_SECONDS = 10**6  # 20240131130500, which alone may have a fraction
COMPACT_DAY_UNITS = (1, 10**4, COMPACT_SECONDS, 10**9, 10**12)  # from days to microseconds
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
            span.low = values.min()
            span.high = values.max()
            span.first = values[0]
            span.last = values[-1]
            # The first cells usually settle these.
            span.rising = all((part[1:] >= part[:-1]).all() for part in (values[:64], values))
            span.falling = all((part[1:] <= part[:-1]).all() for part in (values[:64], values))
            span.whole = all(
                (np.floor(part / unit) * unit == part).all() for part in (values[:64], values)
            )
        if span.unreadable:
            span.example = batch.describe(name, reading.unreadable[0])
        if reading.ambiguous is not None:
            span.ambiguous = batch.describe(name, reading.ambiguous)
        return span

    def __add__(self, later: "Span") -> "Span":
        return Span(
            count=self.count + later.count,
            unreadable=self.unreadable + later.unreadable,
            low=min(self.low, later.low),
            high=max(self.high, later.high),
            first=self.first if self.count else later.first,
            last=later.last if later.count else self.last,
            rising=self.rising and later.rising and not later.first < self.last,
            falling=self.falling and later.falling and not later.first > self.last,
            whole=self.whole and later.whole,
            example=self.example or later.example,
            ambiguous=self.ambiguous or later.ambiguous,
        )


@dataclass
class ColumnSurvey:
    spans: dict[str, Span] = field(default_factory=dict)  # as "number", "dmy" and "mdy"
    counts: list[pa.Table] = field(default_factory=list)  # of each `value`
    counted: bool = True  # False if some batch had only numbers or dates, and was not counted
    too_many: bool = False
    padded: int = 0  # whole numbers with a leading zero
    padded_example: str = ""
    currencies: dict[str, str] = field(default_factory=dict)  # the first cell with each
    text_sample: list[str] = field(default_factory=list)  # of the cells that are not numbers
    long: int = 0  # integers with more digits than a float holds
    other_mark: int = 0  # unreadable cells that are numbers with the other decimal mark
    dated: int = 0  # cells that are dates in one order or the other
    zero_dates: int = 0  # cells such as 0000-00-00, which are missing if the others are dates
    code_like: set[str] = field(default_factory=set)  # dates such as 09-01-28
    code_like_example: str = ""
    # The first and last numbers of dates with two digits for the year.
    short_ends: set[tuple[int, int]] = field(default_factory=set)
    # The least hashes of whole numbers, which show whether any repeat.
    sketch: Array = field(default_factory=lambda: np.empty(0, np.uint64))

    def __add__(self, later: "ColumnSurvey") -> "ColumnSurvey":
        spans = {
            way: self.spans.get(way, Span()) + later.spans.get(way, Span())
            for way in self.spans | later.spans
        }
        merged = ColumnSurvey(
            spans=spans,
            counts=self.counts + later.counts,
            counted=self.counted and later.counted,
            too_many=self.too_many or later.too_many,
            padded=self.padded + later.padded,
            padded_example=self.padded_example or later.padded_example,
            currencies=later.currencies | self.currencies,
            text_sample=(self.text_sample + later.text_sample)[: 5 * PROBED_CELLS],
            zero_dates=self.zero_dates + later.zero_dates,
            code_like=set(sorted(self.code_like | later.code_like)[:MOST_CODE_LIKE]),
            code_like_example=self.code_like_example or later.code_like_example,
            long=self.long + later.long,
            other_mark=self.other_mark + later.other_mark,
            dated=self.dated + later.dated,
            short_ends=self.short_ends | later.short_ends,
            sketch=np.sort(np.append(self.sketch, later.sketch))[:SKETCH_SIZE],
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


def _note_whole_numbers(survey: ColumnSurvey, batch: Batch, name: str, values: Array) -> None:
    cells = batch.column(name)
    span = survey.spans["number"]
    present = values[~np.isnan(values)]
    hashes = np.sort(mix(present.view(np.uint64)))  # with many ties, sorting beats partitioning
    survey.sketch = hashes[:SKETCH_SIZE].copy()
    is_long = max(span.high, -span.low) > 2**53
    if is_text(cells.type):
        from_zero = cells.filter(pc.starts_with(cells, "0"))
        from_zero = from_zero.filter(pc.not_equal(from_zero, "0"))
        padded = from_zero.filter(pc.ascii_is_decimal(from_zero))
        survey.padded = len(padded)
        if survey.padded:
            survey.padded_example = batch.describe(name, pc.index(cells, padded[0]).as_py())
        is_long = is_long and bool(mask(pc.match_substring_regex(cells, r"\d{16}\s*$")).any())
    if is_long and not pa.types.is_floating(cells.type):
        survey.long = int(np.count_nonzero(np.abs(present) > 2**53))


def _may_be_compact_dates(span: Span, values: Array) -> bool:
    """Whether the numbers lie where 20240131 does, or the same with a time run on."""
    if not span.count:
        return False
    for unit in COMPACT_DAY_UNITS if span.whole else [COMPACT_SECONDS]:
        last_day = np.floor(span.high / unit)
        if 19_000_101 <= last_day <= 20_991_231 or last_day == 99_991_231:
            low = span.low or values[values > 0].min()  # 0 stands for no date
            return bool(low / unit >= 19_000_101)
    return False


def _note_numbers(survey: ColumnSurvey, batch: Batch, name: str, formats: Formats) -> bool:
    """Returns whether the cells may be dates."""
    cells = batch.column(name)
    reading = read_numbers(cells, decimal_mark(batch, name, formats, {}), formats.missing)
    span = survey.spans["number"] = Span.of(reading, batch, name)
    if span.count and span.whole:
        _note_whole_numbers(survey, batch, name, reading.values)
    for currency, row in reading.currencies.items():
        survey.currencies[currency] = batch.describe(name, row)
    if span.low == span.high == 0:
        survey.zero_dates = span.count
    if not span.unreadable:
        return _may_be_compact_dates(span, reading.values)
    # Unevenly spaced, or a placeholder in every tenth row could be all that is seen.
    probed = np.unique(mix(np.arange(PROBED_CELLS)) % np.uint64(span.unreadable))
    probe = cells.take(reading.unreadable[probed])
    survey.text_sample = pc.utf8_slice_codeunits(folded(probe), 0, PROBED_CHARACTERS).to_pylist()
    if not len(read_numbers(probe, None).unreadable):
        with_either_mark = read_numbers(cells.take(reading.unreadable), None)
        survey.other_mark = span.unreadable - len(with_either_mark.unreadable)
    return dates.looks_like_dates(probe)


def _note_dates(survey: ColumnSurvey, batch: Batch, name: str, formats: Formats) -> None:
    cells = batch.column(name)
    readings = dates.read_dates_both_ways(cells, formats.missing, formats.date_format_of(name))
    ambiguous = dates.first_difference(readings)
    for order, reading in readings.items():
        survey.spans[order] = Span.of(reading._replace(ambiguous=ambiguous), batch, name, dates.DAY)
    if readings["dmy"] is not readings["mdy"]:
        survey.short_ends = dates.short_date_ends(cells)
        if len(rows := dates.like_codes(cells)):
            survey.code_like = set(pc.unique(cells.take(rows)).to_pylist())
            survey.code_like_example = batch.describe(name, rows[0])
    if number := survey.spans.get("number"):
        dated = survey.spans["dmy"]
        survey.zero_dates = number.count + number.unreadable - dated.count - dated.unreadable
    in_either_order = np.fmax(readings["dmy"].values, readings["mdy"].values)
    survey.dated = int(np.count_nonzero(~np.isnan(in_either_order)))


def _survey_column(batch: Batch, name: str, formats: Formats, must_count: bool) -> ColumnSurvey:
    cells = batch.column(name)
    survey = ColumnSurvey()
    is_dated = dates.is_temporal(cells.type) or formats.date_format_of(name)
    if is_dated or _note_numbers(survey, batch, name, formats):
        _note_dates(survey, batch, name, formats)
    survey.counted = (
        must_count
        or all(span.unreadable for span in survey.spans.values())
        or cells.null_count == len(cells)
    )
    if survey.counted:
        values = pa.nulls(0, cells.type)
        counts = pa.array([], pa.int64())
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
            {name: column + later.columns[name] for name, column in self.columns.items()},
        )


def survey_partition(
    partition: Partition, schema: pa.Schema, formats: Formats, counted: Collection[str]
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
    columns = table.select(names)
    tasks = runner.map(
        survey_partition, table.partitions, columns, table.formats, frozenset(counted)
    )
    return runner.total(tasks, "Reading")

"""Find the column that says when each row happened. The order of the rows plays no part."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from stacking.model.records import Array
from stacking.runtime.runner import Runner
from stacking.tables.column_types import Column
from stacking.tables.formats import Formats
from stacking.tables.lookalikes import is_named_like_time, name_words
from stacking.tables.parsing.dates import DAY, read_dates
from stacking.tables.parsing.numbers import read_numbers
from stacking.tables.quantiles import exact_quantiles
from stacking.tables.table import Partition, Table

LEAST_FILLED_SHARE = 0.9
LEAST_PARTLY_FILLED_SHARE = 0.5
UNIX_SECONDS = (6e8, 4.1e9)  # from 1989 to 2099
UNIX_TICKS = (1, 10**3, 10**6, 10**9)  # in a second
LONGEST_EVENT_SPAN = 20 * 365 * DAY
MOST_DAY_OFFSET = 2 * DAY  # between a time and its day, which may be counted in another zone
BULK = (0.05, 0.95)  # a few placeholders, such as 1970-01-01, must not decide anything
FEWEST_BLOCKS = 3  # one to fit the first level, one to fit the meta model, and one to judge it

ATTRIBUTE_NAME = re.compile(r"birth|expir|\b(dob|born|valid (to|until|thru))\b")
EVENT_NAME = re.compile(
    r"(date|day|dt|time|date ?time|timestamp|when)|.*\b(event|transaction|tx)\b.*"
)


def _seconds(
    partition: Partition,
    columns: pa.Schema,
    orders: Mapping[str, str | None],
    formats: Formats,
) -> Iterator[list[Array]]:
    """The times in one column or, given two, how long after the second the first is."""
    for batch in partition.batches(columns):
        times, *others = (
            read_dates(
                batch.column(name), orders[name], formats.missing, formats.date_format_of(name)
            ).values
            for name in columns.names
        )
        if others:
            times = times - others[0]
        yield [times[~np.isnan(times)]]


def _numbers(partition: Partition, columns: pa.Schema, formats: Formats) -> Iterator[list[Array]]:
    for batch in partition.batches(columns):
        values = read_numbers(batch.column(columns.names[0]), None, formats.missing).values
        yield [values[~np.isnan(values)]]


def is_named_like_event(name: str) -> bool:
    return bool(EVENT_NAME.fullmatch(name_words(name)))


@dataclass
class DateColumns:
    """Answers from the survey where it can, and otherwise reads the dates alone."""

    table: Table
    runner: Runner
    columns: Mapping[str, Column]
    rows: int

    def _quantiles(self, names: Sequence[str], shares: Sequence[float]) -> Array:
        orders = {name: self.columns[name].date_order for name in names}
        seconds = partial(_seconds, orders=orders, formats=self.table.formats)
        if self.columns[names[0]].kind == "number":
            seconds = partial(_numbers, formats=self.table.formats)
        columns = self.table.select(names)
        return exact_quantiles(self.runner, self.table.partitions, seconds, columns, 1, shares)[0]

    def _spans_decades(self, name: str) -> bool:
        span = self.columns[name].span
        if span.high - span.low <= LONGEST_EVENT_SPAN:
            return False
        return bool(np.ptp(self._quantiles([name], BULK)) > LONGEST_EVENT_SPAN)

    def filled_share(self, name: str) -> float:
        return self.columns[name].span.count / self.rows

    def _holds_dated_events(self, name: str) -> bool:
        column = self.columns[name]
        if column.kind != "date" or column.doubt:
            return False
        return is_named_like_event(name) or not self._spans_decades(name)

    def _holds_unix_events(self, name: str) -> bool:
        """Such a column may well look like an id, since its numbers rise and seldom repeat."""
        column = self.columns[name]
        first, last = UNIX_SECONDS
        if column.kind != "number" or column.span.high < first or not is_named_like_time(name):
            return False
        bulk = self._quantiles([name], BULK)
        for low, high in (bulk / ticks for ticks in UNIX_TICKS):
            if first <= low < high <= last:
                return is_named_like_event(name) or bool(high - low <= LONGEST_EVENT_SPAN)
        return False

    def _candidates(self, names: Sequence[str], least_filled: float) -> list[str]:
        """Unix times count only where there are no dates, which they mostly restate."""
        names = [
            name
            for name in names
            if self.filled_share(name) >= least_filled
            and not ATTRIBUTE_NAME.search(name_words(name))
        ]
        dated = list(filter(self._holds_dated_events, names))
        return dated or list(filter(self._holds_unix_events, names))

    def _are_day_and_time(self, day: str, time: str) -> bool:
        days = self.columns[day]
        return days.kind == "date" and days.span.whole and not self.columns[time].span.whole

    def _is_day_of(self, day: str, time: str) -> bool:
        if not self._are_day_and_time(day, time):
            return False
        return bool(np.abs(self._quantiles([day, time], BULK)).max() < MOST_DAY_OFFSET)

    def _is_past_of(self, day: str, time: str) -> bool:
        """Whether it is a day before the event, such as the one on which the account was opened."""
        if is_named_like_event(day) or not is_named_like_event(time):
            return False
        if not self._are_day_and_time(day, time):
            return False
        return bool(self._quantiles([day, time], BULK)[-1] <= 0)

    def event_times(
        self, names: Sequence[str], least_filled: float = LEAST_FILLED_SHARE
    ) -> list[str]:
        """Those of the columns that could be the time.

        One that only restates another, or lies in its past, is not counted.
        """
        candidates = self._candidates(names, least_filled)
        if len(candidates) < 2:
            return candidates
        folder_keys = self.table.folder_keys
        candidates = [name for name in candidates if name not in folder_keys] or candidates
        return [
            name
            for name in candidates
            if not any(
                self._is_day_of(name, other) or self._is_past_of(name, other)
                for other in candidates
            )
        ]

    def can_split(self, name: str) -> bool:
        """Whether the rows are spread over enough distinct times for folds that run forward."""
        last_rank = max(self.columns[name].span.count - 1, 1)
        # At whole ranks, since a quantile between two rows would make up a third time.
        sixths = [last_rank * part // 6 / last_rank for part in range(1, 6)]
        return len(np.unique(self._quantiles([name], sixths))) >= FEWEST_BLOCKS

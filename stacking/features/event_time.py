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
from stacking.tables.lookalikes import name_words
from stacking.tables.parsing.dates import DAY, read_dates
from stacking.tables.quantiles import exact_quantiles
from stacking.tables.table import Partition, Table

LEAST_FILLED_SHARE = 0.9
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
    """The times in one column or, given two, how far they are apart."""
    for batch in partition.batches(columns):
        times, *others = (
            read_dates(
                batch.column(name), orders[name], formats.missing, formats.date_format_of(name)
            ).values
            for name in columns.names
        )
        if others:
            times = np.abs(times - others[0])
        yield [times[~np.isnan(times)]]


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
        columns = self.table.select(names)
        return exact_quantiles(self.runner, self.table.partitions, seconds, columns, 1, shares)[0]

    def _spans_decades(self, name: str) -> bool:
        span = self.columns[name].span
        if span.high - span.low <= LONGEST_EVENT_SPAN:
            return False
        return bool(np.ptp(self._quantiles([name], BULK)) > LONGEST_EVENT_SPAN)

    def _holds_events(self, name: str) -> bool:
        column = self.columns[name]
        if (
            column.kind != "date"
            or column.doubt
            or column.span.count < LEAST_FILLED_SHARE * self.rows
        ):
            return False
        if ATTRIBUTE_NAME.search(name_words(name)):
            return False
        return bool(EVENT_NAME.fullmatch(name_words(name))) or not self._spans_decades(name)

    def _is_day_of(self, day: str, time: str) -> bool:
        if not self.columns[day].span.whole or self.columns[time].span.whole:
            return False
        return bool(self._quantiles([day, time], BULK)[-1] < MOST_DAY_OFFSET)

    def event_times(self, names: Sequence[str]) -> list[str]:
        """Those of the columns that could be the time.

        One that only restates another is not counted.
        """
        candidates = [name for name in names if self._holds_events(name)]
        if len(candidates) < 2:
            return candidates
        folder_keys = self.table.folder_keys
        candidates = [name for name in candidates if name not in folder_keys] or candidates
        return [
            name
            for name in candidates
            if not any(self._is_day_of(name, other) for other in candidates)
        ]

    def can_split(self, name: str) -> bool:
        """Whether the rows are spread over enough distinct times for folds that run forward."""
        last_rank = max(self.columns[name].span.count - 1, 1)
        # At whole ranks, since a quantile between two rows would make up a third time.
        sixths = [last_rank * part // 6 / last_rank for part in range(1, 6)]
        return len(np.unique(self._quantiles([name], sixths))) >= FEWEST_BLOCKS

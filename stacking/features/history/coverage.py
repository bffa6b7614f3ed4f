"""Whether a history has all its days, and whether its labels still arrive."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from stacking.features.history.events import Events, known_times
from stacking.model.history import History
from stacking.model.records import Array, Record
from stacking.tables.parsing.dates import iso

FEWEST_EXPECTED = 25  # rows or labels that a hole must lack, so that chance cannot explain it
NEIGHBOURING_TICKS = 7
MOST_STRAY_SHARE = 0.01


def _count_by_tick(times: Array, tick: float) -> dict[str, int]:
    of_rows = np.floor(times / tick)
    # Rows mostly come in order of time, so there are far fewer runs to sort than rows.
    starts = np.flatnonzero(np.append(True, of_rows[1:] != of_rows[:-1])[: len(times)])
    ticks, of_runs = np.unique(of_rows[starts].astype(np.int64), return_inverse=True)
    counts = np.bincount(of_runs, weights=np.diff(starts, append=len(times))).astype(np.int64)
    return dict(zip(map(str, ticks.tolist()), counts.tolist(), strict=True))


def _plus(first: dict[str, int], second: dict[str, int]) -> dict[str, int]:
    return dict(Counter(first) + Counter(second))


@dataclass(eq=False)
class Coverage(Record):
    """Counts by tick, which for dates is a day. The ticks are text, as a record's keys must be."""

    rows: dict[str, int] = field(default_factory=dict)
    ripened: dict[str, int] = field(default_factory=dict)  # rows, by when their gap ended
    news: dict[str, int] = field(default_factory=dict)  # positives, or labels of other tasks

    @classmethod
    def of(cls, events: Events, history: History) -> "Coverage":
        times = events.times[~events.is_folded]
        is_news = (
            events.labels == 1 if len(history.label_classes) == 1 else ~np.isnan(events.labels)
        )
        return cls(
            rows=_count_by_tick(times, history.tick),
            ripened=_count_by_tick(times + history.gap, history.tick),
            news=_count_by_tick(known_times(events.where(is_news), history.gap), history.tick),
        )

    def __add__(self, other: "Coverage") -> "Coverage":
        return Coverage(
            _plus(self.rows, other.rows),
            _plus(self.ripened, other.ripened),
            _plus(self.news, other.news),
        )

    def _holes(
        self, first: int, last: int, delivered: Collection[int]
    ) -> Iterator[tuple[int, int]]:
        """The first and the last tick of each stretch that has no rows."""
        filled = sorted(
            tick for tick in {*map(int, self.rows), *delivered} if first <= tick <= last
        )
        for before, after in zip([first - 1, *filled], [*filled, last + 1], strict=True):
            if after - before > 1:
                yield before + 1, after - 1

    def longest_pause(self) -> int:
        span = self.span_but_for_strays()
        holes = self._holes(span[0], span[-1], ())
        return max((end - start + 1 for start, end in holes), default=0)

    def span_but_for_strays(self) -> range:
        """The ticks from the first row to the last. There must be a row.

        A few rows that lie further from the others than those span have a wrong time, such as
        1970, and do not make all the days between missing.
        """
        ticks = np.sort(list(map(int, self.rows)))
        counts = np.array([self.rows[str(tick)] for tick in ticks])
        most_strays = min(MOST_STRAY_SHARE * counts.sum(), FEWEST_EXPECTED)
        first = ticks[counts.cumsum() > most_strays][0]
        last = ticks[::-1][counts[::-1].cumsum() > most_strays][0]
        length = last - first + 1
        near = ticks[(ticks >= first - length) & (ticks <= last + length)]
        return range(near[0], near[-1] + 1)

    def _rows_per_tick_near(self, start: int, end: int, known: range) -> float:
        """On the quieter side of a hole, of those that have rows. Only `known` ticks count."""
        sides = (
            range(max(start - NEIGHBOURING_TICKS, known.start), start),
            range(end + 1, min(end + 1 + NEIGHBOURING_TICKS, known.stop)),
        )
        counts = [[self.rows.get(str(tick), 0) for tick in side] for side in sides]
        return min((sum(side) / len(side) for side in counts if any(side)), default=0)

    def missing_days(
        self, history: History, first: float, last: float, delivered: Collection[int]
    ) -> str:
        """For rows from `first` to `last`.

        A tick in `delivered` came with a file, even if an empty one.
        """
        needed_from = (
            history.origin if history.all_time else max(history.origin, first - history.reach)
        )
        tolerated = 2 * history.longest_pause + 1 if history.longest_pause else 0
        needed = range(int(needed_from // history.tick), int(last // history.tick) + 1)
        for start, end in self._holes(needed.start, needed.stop - 1, delivered):
            ticks = end - start + 1
            expected_rows = ticks * self._rows_per_tick_near(start, end, needed)
            if ticks > tolerated and expected_rows >= FEWEST_EXPECTED:
                days = _stretch(history, start, end)
                return f"The history has no rows {days}, and the model needs them."
        return ""

    def _droughts(self, last: int) -> Iterator[tuple[int, int, int]]:
        """The first and last tick of each stretch with no news, and the rows that ripened."""
        start = None
        rows = 0
        for tick in sorted(
            tick for tick in map(int, self.ripened.keys() | self.news.keys()) if tick <= last
        ):
            if str(tick) in self.news:
                start = None
                rows = 0
            else:
                start = tick if start is None else start
                rows += self.ripened[str(tick)]
                yield start, tick, rows

    def tolerable_drought(self) -> float:
        """From the training rows: twice their longest, and at least what chance allows."""
        last = self.span_but_for_strays()[-1]
        longest = max((rows for _, _, rows in self._droughts(last)), default=0)
        rows_per_news = sum(self.rows.values()) / max(sum(self.news.values()), 1)
        return max(2 * longest, FEWEST_EXPECTED * rows_per_news)

    def stopped_labels(self, history: History, first: float, last: float) -> str:
        """Labels that become known in the last tick may still be on their way."""
        needed_from = (first - history.longest) // history.tick - 1
        droughts = [
            (rows, start, end)
            for start, end, rows in self._droughts(int(last // history.tick) - 1)
            if end >= needed_from and rows > history.tolerable_drought
        ]
        if not droughts:
            return ""
        rows, start, end = max(droughts)
        what = "positive label" if len(history.label_classes) == 1 else "label"
        return (
            f"No {what} became known {_stretch(history, start, end)}, "
            f"although {rows:,} rows passed "
            "the gap. Have the labels stopped arriving?"
        )


def _stretch(history: History, start: int, end: int) -> str:
    if history.time_kind != "date":
        return f"from {start * history.tick:g} to {(end + 1) * history.tick:g}"
    first, last = (iso(tick * history.tick)[:10] for tick in (start, end))
    return f"on {first}" if start == end else f"from {first} to {last}"

"""The calendar of a backtest: when each model is trained, on which days, and which it scores."""

import re
from dataclasses import dataclass
from datetime import date, timedelta

from stacking.errors import InputError
from stacking.recipes.recipe import LENGTH_OF_TIME, length_of
from stacking.tables.parsing.dates import DAY

ONE_DAY = timedelta(1)
MOST_DAYS = 36_500


def _whole_days(length: object, flag: str) -> timedelta:
    """Of a length such as 7d or 4w."""
    text = str(length)
    if re.fullmatch(LENGTH_OF_TIME, text) and text[-1].isalpha():
        days = length_of(text) / DAY
        if days.is_integer() and 0 < days <= MOST_DAYS:
            return timedelta(days)
    raise InputError(f"{flag} {text} must be a whole number of days or weeks, such as 7d or 4w.")


def _start_day(start: str | date) -> date:
    try:
        return date.fromisoformat(str(start).removesuffix(" 00:00:00"))
    except ValueError:
        raise InputError(f"--start {str(start)!r} is not a day. Write it as 2025-01-31.") from None


@dataclass(frozen=True, kw_only=True)
class Window:
    """One model's life. Each first and last day counts."""

    first_trained: date
    last_trained: date
    as_of: date  # it is trained as this day starts, and scores from this day on
    last_scored: date

    @property
    def scored_days(self) -> list[date]:
        count = (self.last_scored - self.as_of).days + 1
        return [self.as_of + timedelta(offset) for offset in range(count)]


@dataclass(frozen=True, kw_only=True)
class Schedule:
    every: timedelta
    window: timedelta | None  # None grows from the table's first day
    start: date | None  # of the first training

    @classmethod
    def of(cls, *, every: str | None, window: str | None, start: str | date | None) -> "Schedule":
        if every is None:
            raise InputError("Say how often to retrain, as in --every 7d.")
        return cls(
            every=_whole_days(every, "--every"),
            window=None if window is None else _whole_days(window, "--window"),
            start=None if start is None else _start_day(start),
        )

    def windows(self, first: date, last: date, gap_seconds: float) -> list[Window]:
        """For a table of these days. Only the end of the last window depends on the table's end."""
        gap = timedelta(gap_seconds // DAY)  # training itself leaves out a further part of a day
        as_of = self.start or first + (self.window or self.every) + gap
        if as_of - gap <= first:
            raise InputError(
                f"The table starts on {first}, so no label is ripe by --start {as_of}. "
                f"Start on {first + gap + ONE_DAY} or later."
            )
        if as_of > last:
            raise InputError(self._too_short(first, last, as_of, gap))
        windows = []
        while as_of <= last:
            end = as_of - gap
            windows.append(
                Window(
                    first_trained=max(first, end - self.window) if self.window else first,
                    last_trained=end - ONE_DAY,
                    as_of=as_of,
                    last_scored=min(last, as_of + self.every - ONE_DAY),
                )
            )
            as_of += self.every
        return windows

    def _too_short(self, first: date, last: date, as_of: date, gap: timedelta) -> str:
        if self.start:
            return f"The last day that can be scored is {last}. Choose an earlier --start."
        flag = "--window" if self.window else "--every"
        return (
            f"The table runs from {first} to {last}, which is too short: after "
            f"{(self.window or self.every).days} days to train on and a gap of {gap.days}, the "
            f"first day to score would be {as_of}. Give more days, or a shorter {flag}."
        )

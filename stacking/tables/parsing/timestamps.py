"""The spellings of dates and times that are read with no flag. Cells come folded to lower case."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stacking.model.records import Array
from stacking.tables.parsing.numbers import by_distinct, mask
from stacking.tables.parsing.time_zones import ZONE, to_utc

DAY = 86_400
_MONTH_NAMES = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|"
    "sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_MONTHS = [name[:3] for name in re.sub(r"\(.*?\)", "", _MONTH_NAMES).split("|")]
_MONTH = rf"(?P<month>{_MONTH_NAMES})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_RECENT_YEAR = r"(?P<year>(?:19|20)\d\d)"
# With the month first, `day` and `month` change places.
_EITHER_ORDER = rf"(?P<day>\d\d?)[./-](?P<month>\d\d?)[./-]{_YEAR}"
_DATES = (
    r"(?P<year>\d{4})(?:[./-]|\. |[년年] ?)(?P<month>\d\d?)"
    r"(?:[./-]|\. |[월月] ?)(?P<day>\d\d?)[.일日]?",
    _EITHER_ORDER,
    r"(?P<year>(?:19|20)\d\d|9999)(?P<month>[01]\d)(?P<day>[0-3]\d)",
    rf"{_DAY}[ /-]?{_MONTH}[ /-]?{_YEAR}",  # SAS, Oracle
    rf"{_MONTH}[ -]+{_DAY},?[ -]{_YEAR}",  # SQL Server
    rf"(?P<year>\d{{4}})[ /-]{_MONTH}[ /-]{_DAY}",
    # A month stands for its first day.
    rf"{_RECENT_YEAR}[/m-](?P<month>0[1-9]|1[0-2])",
    rf"(?P<month>0?[1-9]|1[0-2])[/-]{_RECENT_YEAR}",
    rf"{_MONTH}[ /-]?{_RECENT_YEAR}",
)
_CLOCK = (
    r"(?P<hour>\d\d?)[:.](?P<minute>[0-5]\d)(?:[:.](?P<second>[0-5]\d)(?P<fraction>[.,:]\d+)?)?"
    r"(?: ?(?P<half>[ap])\.?m\.?)?"
)
# Spellings whose time is run together or stands before the year, and the same in the usual way.
_REWRITES = {
    r"^(\d{8})[t _]?(\d{6})(\d{3}|\d{6})(z?)$": r"\1 \2.\3\4",
    r"^(\d{8})[t _]?([0-2]\d)([0-5]\d)([0-5]\d)": r"\1 \2:\3:\4",
    r"^(\d{8})[t _]?([0-2]\d)([0-5]\d)(z?)$": r"\1 \2:\3\4",
    r"^([a-z]{3} [a-z]{3} +\d\d?) (\d\d:.*) (\d{4})$": r"\1 \3 \2",
}
ZERO_DATE = r"^0[0 ./:t-]*z?$"  # what MySQL and mainframes write for no date


def _unnamed(pattern: str) -> str:
    return re.sub(r"\?P<\w+>", "?:", pattern)


_TIMESTAMP = (
    rf"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>{_unnamed('|'.join(_DATES))})"
    rf"(?:(?:,? +|[t:_-]){_CLOCK} *(?P<zone>{ZONE})?)?$"
)


def _rewritten(cells: pa.Array) -> pa.Array:
    if mask(pc.match_substring_regex(cells, "|".join(_REWRITES))).any():
        for pattern, usual in _REWRITES.items():
            cells = pc.replace_substring_regex(cells, pattern, usual)
    return cells


def _groups(cells: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """Null for a cell that does not match, and empty for a group that has no part in the match."""
    groups = pc.extract_regex(cells, pattern)
    return dict(zip(groups.type.names, groups.flatten(), strict=True))


def _numbers(digits: pa.Array) -> Array:
    return np.asarray(pc.ascii_lpad(digits, 1, "0").cast(pa.float64()).to_numpy(False))


def _month_numbers(months: pa.Array) -> Array:
    places = pc.index_in(pc.utf8_slice_codeunits(months, 0, 3), pa.array(_MONTHS, months.type))
    return _numbers(pc.coalesce(pc.add(places, 1).cast(months.type), months))


def _days_since_1970(year: Array, month: Array, day: Array) -> Array:
    """NaN where the calendar has no such day."""
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    days = months.astype("datetime64[D]").astype(np.int64) + day - 1
    next_month = (months + np.timedelta64(1, "M")).astype("datetime64[D]").astype(np.int64)
    is_real = (year >= 1) & (month >= 1) & (month <= 12) & (day >= 1) & (days < next_month)
    return np.where(is_real, days, np.nan)


def _read_days(dates: pa.Array, order: str) -> Array:
    days = np.full(len(dates), np.nan)
    for spelling in _DATES:
        matches = mask(pc.match_substring_regex(dates, f"^{spelling}$"))
        if not matches.any():
            continue
        parts = _groups(dates.filter(matches), f"^{spelling}$")
        year = _numbers(parts["year"])
        is_short = mask(pc.equal(pc.binary_length(parts["year"]), 2))
        year = year + is_short * np.where(year < 50, 2000, 1900)
        month = _month_numbers(parts["month"])
        day = _numbers(parts["day"]) if "day" in parts else np.ones(len(year))
        if spelling == _EITHER_ORDER and order == "mdy":
            days[matches] = _days_since_1970(year, month=day, day=month)
        else:
            days[matches] = _days_since_1970(year, month=month, day=day)
    return days


@dataclass
class Timestamps:
    """Cells cut into their date, the parts of their time, and their zone."""

    parts: dict[str, pa.Array]

    @classmethod
    def of(cls, cells: pa.Array) -> "Timestamps":
        return cls(_groups(_rewritten(cells), _TIMESTAMP))

    @property
    def zones(self) -> list[str]:
        """Of the cells that are dates, with "" for those that have none."""
        return list(self.parts["zone"].drop_null().to_pylist())

    @property
    def depends_on_order(self) -> bool:
        dates = pc.unique(self.parts["date"])
        return bool(mask(pc.match_substring_regex(dates, f"^{_EITHER_ORDER}$")).any())

    def _time_of_day(self) -> Array:
        parts = self.parts
        hour = _numbers(parts["hour"])
        has_half = mask(pc.not_equal(parts["half"], "")) & (hour <= 12)
        hour = np.where(has_half, hour % 12 + 12 * mask(pc.equal(parts["half"], "p")), hour)
        fraction = _numbers(pc.binary_replace_slice(parts["fraction"], 0, 1, "0."))
        seconds = 3600 * hour + 60 * _numbers(parts["minute"]) + _numbers(parts["second"])
        return np.where(seconds <= DAY, seconds + fraction.round(6), np.nan)

    def seconds(self, order: str) -> Array:
        """Since 1970 in UTC, or NaN."""
        dates, date_places = by_distinct(self.parts["date"])
        seconds: Array = DAY * _read_days(dates, order)[date_places] + self._time_of_day()
        zones, zone_places = by_distinct(self.parts["zone"])
        for place, zone in enumerate(zones.to_pylist()):
            if zone:
                rows = zone_places == place
                seconds[rows] = to_utc(seconds[rows], zone)
        return seconds


def has_timestamp(cells: pa.Array) -> bool:
    pattern = f"{_TIMESTAMP}|{ZERO_DATE}"
    return bool(mask(pc.match_substring_regex(_rewritten(cells), pattern)).any())


def without_zones(cells: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(_rewritten(cells), rf"({_unnamed(_CLOCK)}) *{ZONE}$", r"\1")

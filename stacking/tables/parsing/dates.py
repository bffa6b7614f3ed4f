"""Read cells as seconds since 1970 in UTC. A time with no zone is taken as it is written."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stacking.model.records import Array
from stacking.tables.parsing.numbers import (
    NO_ROWS,
    Reading,
    by_distinct,
    folded,
    is_missing,
    mask,
    spread_to_rows,
)

DAY = 86_400
ORDERS = ("dmy", "mdy")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR_FIRST = r"^(\d{4})(?:[./-]|\. |년 ?)(\d\d?)(?:[./-]|\. |월 ?)(\d\d?)[.일]?"
_YEAR_LAST = r"^(\d\d?)[./-](\d\d?)[./-]"
_SHORT = r"^(?P<first>\d\d)[./-]\d\d?[./-](?P<last>\d\d)\b"
_NAMED = rf"^([a-z]+, )?(\d\d?[ -]{_MONTH}[ -]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})"
_COMPACT = r"^((?:19|20)\d\d)([01]\d)([0-3]\d)"
_DATE = rf"({_COMPACT}|{_YEAR_FIRST}|{_YEAR_LAST}(\d{{4}}|\d\d)|{_NAMED})($|,?[ t]\d\d?:\d\d)"
_ZONED = r"(:\d\d(?:[.,]\d+)?(?: ?[ap]m)?) ?(?:z|utc|gmt|(?:utc|gmt)? ?[+-]\d\d?(?::?\d\d)?)$"
_OFFSET = r"[+-][0:]*[1-9][\d:]*$"
ZONE_SAMPLE = 100  # cells


def is_temporal(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def looks_like_dates(cells: pa.Array) -> bool:
    return bool(mask(pc.match_substring_regex(folded(cells), _DATE)).any())


def zone_style(cells: pa.Array) -> str | None:
    """How most of the first times are written: "none", "utc" or "offset".

    None if there are none.
    """
    words = folded(cells.drop_null()[:ZONE_SAMPLE].cast(pa.large_string()))
    words = words.filter(pc.match_substring_regex(words, _DATE))
    if not len(words):
        return None
    zoned = words.filter(pc.match_substring_regex(words, _ZONED))
    if len(zoned) <= len(words) / 2:
        return "none"
    return "offset" if mask(pc.match_substring_regex(zoned, _OFFSET)).any() else "utc"


def wall_clock(cells: pa.Array) -> pa.Array:
    """The same times without their zone, as a clock in that zone showed them."""
    if pa.types.is_timestamp(cells.type):
        return pc.local_timestamp(cells)
    if is_temporal(cells.type):
        return cells
    return pc.replace_substring_regex(folded(cells), _ZONED, r"\1")


def _seconds(cells: pa.Array) -> Array:
    ticks = cells.cast(pa.timestamp("us", getattr(cells.type, "tz", None)), safe=False).view(
        pa.int64()
    )
    return np.asarray(ticks.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)) / 1e6


def _parse(cells: pa.Array, order: str) -> Array:
    """Rewrite folded cells with the year first, which leaves pandas nothing to guess."""
    import pandas as pd

    cells = pc.if_else(pc.match_substring_regex(cells, _DATE), cells, None)
    month_day = r"\2-\1" if order == "dmy" else r"\1-\2"
    for year, century in ((r"\d{4}", ""), (r"[0-4]\d", "20"), (r"[5-9]\d", "19")):
        cells = pc.replace_substring_regex(
            cells, rf"^(\d\d?[ -][a-z]+\.?[ -])({year})\b", rf"\1{century}\2"
        )
        cells = pc.replace_substring_regex(
            cells, rf"{_YEAR_LAST}({year})\b,?", rf"{century}\3-{month_day}"
        )
    cells = pc.replace_substring_regex(cells, _YEAR_FIRST, r"\1-\2-\3")
    cells = pc.replace_substring_regex(cells, _COMPACT, r"\1-\2-\3")
    text = pc.utf8_upper(cells).to_pandas()
    parsed = np.array(
        _seconds(pa.array(pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)))
    )
    # Month names and AM/PM. A month past 12 is kept from this reader, which would swap it with the
    # day.
    rest = np.isnan(parsed) & mask(
        pc.match_substring_regex(cells, rf"{_NAMED}|^\d{{4}}-(0?\d|1[0-2])-")
    )
    if rest.any():
        with warnings.catch_warnings(action="ignore"):
            parsed[rest] = _seconds(
                pa.array(pd.to_datetime(text[rest], format="mixed", errors="coerce", utc=True))
            )
    return parsed


def read_dates_both_ways(cells: pa.Array, missing: Sequence[str] = ()) -> dict[str, Reading]:
    """The readings with the day first and the month first: one object, if they cannot differ."""
    if not is_temporal(cells.type):
        cells = cells.cast(pa.large_string())
        with suppress(pa.ArrowInvalid):
            cells[:16].cast(pa.timestamp("us"))
            cells = cells.cast(pa.timestamp("us"))
    if is_temporal(cells.type):
        return dict.fromkeys(ORDERS, Reading(_seconds(cells), NO_ROWS))
    distinct, places = by_distinct(cells)
    words = folded(distinct)

    def read(order: str) -> Reading:
        values = _parse(words, order)
        return spread_to_rows(
            Reading(values, np.flatnonzero(np.isnan(values) & ~is_missing(words, missing))), places
        )

    if mask(pc.match_substring_regex(words, _YEAR_LAST)).any():
        return {order: read(order) for order in ORDERS}
    return dict.fromkeys(ORDERS, read("dmy"))


def first_difference(readings: dict[str, Reading]) -> int | None:
    """A row that is one date with the day first, and another with the month first."""
    first, second = (readings[order].values for order in ORDERS)
    differing = np.flatnonzero(np.abs(first - second) > 0)
    return int(differing[0]) if len(differing) else None


def short_date_ends(cells: pa.Array) -> set[tuple[int, int]]:
    """The first and last number of each date such as 24/01/31."""
    if not mask(pc.match_substring_regex(folded(cells.drop_null()[:100]), _SHORT)).any():
        return set()
    found = pc.extract_regex(folded(pc.unique(cells)), _SHORT).drop_null()
    return set(zip(*(map(int, part.to_pylist()) for part in found.flatten()), strict=True))


def may_start_with_year(ends: set[tuple[int, int]]) -> bool:
    """Days vary more than years do, so the last number must vary less to be taken for the year."""
    firsts, lasts = {first for first, _ in ends}, {last for _, last in ends}
    return bool(ends) and len(lasts) >= len(firsts) and lasts <= set(range(1, 32))


def read_dates(cells: pa.Array, order: str | None, missing: Sequence[str] = ()) -> Reading:
    """In the given order, unless the cells refute it. With none, in the one that reads most."""
    readings = read_dates_both_ways(cells, missing)
    best, other = sorted(ORDERS, key=lambda each: (len(readings[each].unreadable), each != order))
    if order == best or (
        order is None and len(readings[best].unreadable) < len(readings[other].unreadable)
    ):
        return readings[best]
    if order is None:
        return readings[best]._replace(ambiguous=first_difference(readings))
    contrary = np.setdiff1d(readings[order].unreadable, readings[best].unreadable)
    return readings[order]._replace(ambiguous=int(contrary[0]))


def date_part(seconds: Array, part: str) -> Array:
    days = np.floor(seconds / DAY)
    if part == "hour":
        return (seconds - days * DAY) / 3600
    if part == "weekday":
        return (days + 3) % 7  # Monday is 0
    if part == "days":
        return seconds / DAY
    dates = np.nan_to_num(days).astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    values = (dates - months).astype(int) + 1 if part == "day" else months.astype(int) % 12 + 1
    return np.where(np.isnan(seconds), np.nan, values)


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None).isoformat(" ", "seconds")

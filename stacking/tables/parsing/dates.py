"""Read cells as seconds since 1970 in UTC. A time with no zone is taken as it is written."""

import re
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
from stacking.tables.parsing.time_zones import fixed_offset
from stacking.tables.parsing.timestamps import DAY as DAY
from stacking.tables.parsing.timestamps import ZERO_DATE, Timestamps, has_timestamp, without_zones

ORDERS = ("dmy", "mdy")
_SHORT = r"^(?P<first>\d\d)[./-]\d\d?[./-](?P<last>\d\d)\b"
ZONE_SAMPLE = 100  # cells


def is_temporal(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def looks_like_dates(cells: pa.Array) -> bool:
    return has_timestamp(folded(cells))


def zone_style(cells: pa.Array) -> str | None:
    """How most of the first times are written: "none", "utc" or "offset".

    None if there are none.
    """
    words = folded(cells.drop_null()[:ZONE_SAMPLE].cast(pa.large_string()))
    zones = Timestamps.of(words).zones
    if not zones:
        return None
    named = list(filter(None, zones))
    if len(named) <= len(zones) / 2:
        return "none"
    return "utc" if all(fixed_offset(zone) == 0 for zone in set(named)) else "offset"


def wall_clock(cells: pa.Array) -> pa.Array:
    """The same times without their zone, as a clock in that zone showed them."""
    if pa.types.is_timestamp(cells.type):
        return pc.local_timestamp(cells)
    if is_temporal(cells.type):
        return cells
    return without_zones(folded(cells))


def _seconds(cells: pa.Array) -> Array:
    ticks = cells.cast(pa.timestamp("us", getattr(cells.type, "tz", None)), safe=False).view(
        pa.int64()
    )
    return np.asarray(ticks.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)) / 1e6


def _by_format(cells: pa.Array, date_format: str) -> Array:
    import pandas as pd

    cells = pc.utf8_trim_whitespace(cells)
    if re.fullmatch("(%[YymdjHMS])+", date_format):  # stored as a number, it lost its first zero
        cells = pc.utf8_lpad(cells, len(datetime(2000, 1, 1).strftime(date_format)), "0")
    parsed = pd.to_datetime(cells.to_pandas(), format=date_format, errors="coerce", utc=True)
    return _seconds(pa.array(parsed))


def _cast_iso(cells: pa.Array) -> pa.Array:
    """The quick way. Text that is not all ISO 8601 comes back as it is."""
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            cells[:16].cast(kind)
            return cells.cast(kind)
    return cells


def read_dates_both_ways(
    cells: pa.Array, missing: Sequence[str] = (), date_format: str | None = None
) -> dict[str, Reading]:
    """The readings with the day first and the month first: one object, if they cannot differ."""
    if not is_temporal(cells.type):
        cells = cells.cast(pa.large_string())
        if not date_format:
            cells = _cast_iso(cells)
    if is_temporal(cells.type):
        return dict.fromkeys(ORDERS, Reading(_seconds(cells), NO_ROWS))
    distinct, places = by_distinct(cells)
    words = folded(distinct)
    absent = is_missing(words, missing) | mask(pc.match_substring_regex(words, ZERO_DATE))

    def by_row(seconds: Array) -> Reading:
        unreadable = np.flatnonzero(np.isnan(seconds) & ~absent)
        return spread_to_rows(Reading(np.where(absent, np.nan, seconds), unreadable), places)

    if date_format:
        return dict.fromkeys(ORDERS, by_row(_by_format(distinct, date_format)))
    timestamps = Timestamps.of(words)
    if timestamps.depends_on_order:
        return {order: by_row(timestamps.seconds(order)) for order in ORDERS}
    return dict.fromkeys(ORDERS, by_row(timestamps.seconds("dmy")))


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


def like_codes(cells: pa.Array) -> Array:
    """The rows whose date, such as 09-01-28 or 5.1.10, could be a sort code or a version."""
    pattern = r"^\s*\d\d?[.-]\d\d?[.-]\d\d\s*$"
    if not mask(pc.match_substring_regex(cells.drop_null()[:100], pattern)).any():
        return NO_ROWS
    return np.flatnonzero(mask(pc.match_substring_regex(cells, pattern)))


def may_start_with_year(ends: set[tuple[int, int]]) -> bool:
    """Days vary more than years do, so the last number must vary less to be taken for the year."""
    firsts, lasts = {first for first, _ in ends}, {last for _, last in ends}
    return bool(ends) and len(lasts) >= len(firsts) and lasts <= set(range(1, 32))


def read_dates(
    cells: pa.Array, order: str | None, missing: Sequence[str] = (), date_format: str | None = None
) -> Reading:
    """In the given order, unless the cells refute it. With none, in the one that reads most."""
    readings = read_dates_both_ways(cells, missing, date_format)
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

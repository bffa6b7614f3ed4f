"""Read cells as numbers, however they are spelt."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stacking.model.records import Array

MISSING_WORDS = (
    "",
    "?",
    "-",
    "--",
    ".",
    "\\n",
    "na",
    "n/a",
    "#n/a",
    "n.a.",
    "<na>",
    "nan",
    "-nan",
    "nat",
    "null",
    "(null)",
)
MISSING_NUMBERS = ("none", "nil", "missing", "–", "—", "#div/0!", "#num!", "#value!")  # as categories, these are real
TRUE_WORDS = ("true", "yes", "t", "y", "1", "1.0")
FALSE_WORDS = ("false", "no", "f", "n", "0", "0.0")

_SPACES = "[ '’\u00a0\u202f]"
_CURRENCY = "[$€£¥₩₹]"
_AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


def _pattern(decimal: str) -> str:
    group = "," if decimal == "." else r"\."
    whole = rf"\d+|[1-9]\d{{0,2}}(({group}\d{{3}})+|({_SPACES}\d{{3}})+|({group}\d\d)+{group}\d{{3}})"
    return rf"^[+-]?((({whole})([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?|inf|infinity)$"


class Reading(NamedTuple):
    values: Array  # NaN where missing or unreadable
    unreadable: Array  # row indices
    ambiguous: int | None = None  # a row that could be read in two ways


NO_ROWS: Array = np.empty(0, np.intp)


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_null(kind))


def mask(condition: pa.Array) -> Array:
    return np.asarray(pc.fill_null(condition, False).to_numpy(zero_copy_only=False))


def folded(cells: pa.Array) -> pa.Array:
    return pc.utf8_lower(pc.utf8_trim_whitespace(cells.cast(pa.large_string())))


def is_one_of(cells: pa.Array, words: Sequence[str]) -> Array:
    return mask(pc.is_in(cells, pa.array([word.strip().lower() for word in words], cells.type)))


def is_missing(cells: pa.Array, missing: Sequence[str]) -> Array:
    """Of folded cells in a column of numbers, flags or dates."""
    return is_one_of(cells, (*MISSING_WORDS, *MISSING_NUMBERS, *missing)) | mask(cells.is_null())


def _floats(cells: pa.Array) -> Array:
    return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _bare(cells: pa.Array) -> pa.Array:
    """Folded cells without currency and percent signs, and with any minus in front."""
    if not mask(pc.match_substring_regex(cells, rf"{_CURRENCY}|[%−(]|\d-$")).any():
        return cells
    cells = pc.replace_substring_regex(
        pc.replace_substring(cells, "−", "-"), rf"{_SPACES}?({_CURRENCY}|%){_SPACES}?", ""
    )
    return pc.replace_substring_regex(cells, r"^\((.+)\)$|^(.+)-$", r"-\1\2")


def decimal_evidence(cells: pa.Array) -> tuple[set[str], bool]:
    """The decimal marks that some cell proves, and whether any has three digits after a point.

    A column that is mostly not numbers proves nothing.
    """
    cells = _bare(folded(cells))
    point, comma = (mask(pc.match_substring_regex(cells, _pattern(mark))) for mark in ".,")
    if (point | comma).sum() < 0.9 * (~is_missing(cells, ())).sum():
        return set(), False
    proved = {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}
    return proved, bool((point & mask(pc.match_substring(cells, "."))).any())


def _read_text(cells: pa.Array, decimal: str | None, missing: Sequence[str]) -> Reading:
    cells = folded(cells)
    bare, values, absent = _bare(cells), np.full(len(cells), np.nan), is_missing(cells, missing)
    unread = ~absent
    for mark in decimal or ".,":
        matches = unread & mask(pc.match_substring_regex(bare, _pattern(mark)))
        digits = pc.replace_substring_regex(bare.filter(matches), f"{_SPACES}|[{',' if mark == '.' else '.'}]|^[+]", "")
        values[matches] = _floats(pc.replace_substring(digits, ",", "."))
        unread &= ~matches
    values[mask(pc.ends_with(cells, "%"))] /= 100
    doubtful = NO_ROWS if decimal else np.flatnonzero(mask(pc.match_substring_regex(bare, _AMBIGUOUS)) & ~absent)
    return Reading(values, np.flatnonzero(unread), int(doubtful[0]) if len(doubtful) else None)


def by_distinct(cells: pa.Array) -> tuple[pa.Array, Array]:
    """Distinct cells, a null among them if there is one, and each row's place in them."""
    encoded = pc.dictionary_encode(cells, null_encoding="encode")
    return encoded.dictionary, encoded.indices.to_numpy()


def spread_to_rows(reading: Reading, places: Array) -> Reading:
    """From a reading of distinct cells to one of rows."""
    unreadable = np.flatnonzero(np.isin(places, reading.unreadable)) if len(reading.unreadable) else NO_ROWS
    ambiguous = None if reading.ambiguous is None else int(np.argmax(places == reading.ambiguous))
    return Reading(reading.values[places], unreadable, ambiguous)


def read_numbers(cells: pa.Array, decimal: str | None = ".", missing: Sequence[str] = ()) -> Reading:
    kind = cells.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind) or pa.types.is_null(kind):
        values = _floats(cells)
    elif pa.types.is_duration(kind) or pa.types.is_time(kind):
        ticks = cells.view(pa.int32() if pa.types.is_time32(kind) else pa.int64())
        values = _floats(ticks) / {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
    else:  # a decimal goes through text too, which rounds it as a CSV file would be
        cells, values = cells if is_text(kind) else cells.cast(pa.string()), None
        with suppress(pa.ArrowInvalid):
            plain = pa.float64() if decimal == "." else pa.int64()
            cells[:16].cast(plain)  # a cast that fails is slow, so try a few cells first
            values = _floats(cells.cast(plain))
        if values is None:
            distinct, places = by_distinct(cells)
            reading = spread_to_rows(_read_text(distinct, decimal, missing), places)
            return reading._replace(values=_without_sentinels(reading.values, missing))
    return Reading(_without_sentinels(values, missing), NO_ROWS)


def _without_sentinels(values: Array, missing: Sequence[str]) -> Array:
    for word in missing:
        with suppress(ValueError):
            values = np.where(values == float(word), np.nan, values)
    return values


def read_flags(cells: pa.Array, missing: Sequence[str] = ()) -> Reading:
    distinct, places = by_distinct(cells)
    words = folded(distinct)
    values = np.where(is_one_of(words, TRUE_WORDS), 1.0, np.where(is_one_of(words, FALSE_WORDS), 0.0, np.nan))
    return spread_to_rows(Reading(values, np.flatnonzero(np.isnan(values) & ~is_missing(words, missing))), places)

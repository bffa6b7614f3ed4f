"""Read cells as numbers, however they are spelt."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stacking.model.records import Array
from stacking.tables.parsing.currencies import HAS_CURRENCY, may_be_same_currency, split_currency

_MISSING_MARKS = ("", "?", "-", "--", ".", "\\n")
MISSING_WORDS = (
    *_MISSING_MARKS,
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
MISSING_NUMBERS = (
    "none",
    "nil",
    "missing",
    "–",
    "—",
    "#div/0!",
    "#num!",
    "#value!",
)  # as categories, these are real
TRUE_WORDS = ("true", "yes", "t", "y", "1")
FALSE_WORDS = ("false", "no", "f", "n", "0")

_SPACES = "[ '’\u00a0\u202f]"
_CLOCK = (
    r"^(?P<hours>\d\d?):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?$"
)
_COMMON_MISSING = ("", "NA", "N/A", "NULL", "null", "None", "?", "\\N")
_AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


def _pattern(decimal: str) -> str:
    group = "," if decimal == "." else r"\."
    whole = (
        rf"\d+|[1-9]\d{{0,2}}(({group}\d{{3}})+|({_SPACES}\d{{3}})+|({group}\d\d)+{group}\d{{3}})"
    )
    return rf"^[+-]?((({whole})([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?|inf|infinity)$"


class Reading(NamedTuple):
    values: Array  # NaN where missing or unreadable
    unreadable: Array  # row indices
    ambiguous: int | None = None  # a row that could be read in two ways
    currencies: Mapping[str, int] = {}  # the first row with each


NO_ROWS: Array = np.empty(0, np.intp)


def is_text(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_null(kind)
    )


def is_readable(kind: pa.DataType) -> bool:
    """Whether its cells can be numbers, dates or categories."""
    return not (
        pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType) or "binary" in str(kind)
    )


def mask(condition: pa.Array) -> Array:
    condition = (
        pc.and_kleene(condition, condition.is_valid()) if condition.null_count else condition
    )
    return np.asarray(condition.to_numpy(zero_copy_only=False))


def text_bytes(cells: pa.Array) -> bytes:
    """All the cells of a text column run together, which is far quicker to search than each is."""
    _, offsets, data = cells.buffers()
    edges = np.frombuffer(
        offsets or bytes(8), np.int64 if pa.types.is_large_string(cells.type) else np.int32
    )
    return bytes(memoryview(data or b"")[edges[cells.offset] : edges[cells.offset + len(cells)]])


def folded(cells: pa.Array) -> pa.Array:
    return pc.utf8_lower(pc.utf8_trim_whitespace(cells.cast(pa.large_string())))


def is_one_of(cells: pa.Array, words: Sequence[str]) -> Array:
    return mask(pc.is_in(cells, pa.array([word.strip().lower() for word in words], cells.type)))


def is_missing(cells: pa.Array, missing: Sequence[str]) -> Array:
    """Of folded cells in a column of numbers, flags or dates."""
    return is_one_of(cells, (*MISSING_WORDS, *MISSING_NUMBERS, *missing)) | mask(cells.is_null())


def _floats(cells: pa.Array) -> Array:
    cells = cells if pa.types.is_float64(cells.type) else cells.cast(pa.float64(), safe=False)
    return np.asarray(cells.to_numpy(zero_copy_only=False))


def _bare(cells: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Folded cells with no currency or percent sign and any minus in front, and the currencies."""
    if not mask(pc.match_substring_regex(cells, rf"[%−(]|\d-$|{HAS_CURRENCY}")).any():
        return cells, pa.nulls(len(cells), cells.type)
    cells, currencies = split_currency(pc.replace_substring(cells, "−", "-"))
    cells = pc.replace_substring_regex(cells, rf"{_SPACES}?%{_SPACES}?", "")
    return pc.replace_substring_regex(cells, r"^\((.+)\)$|^(.+)-$", r"-\1\2"), currencies


def decimal_evidence(cells: pa.Array, width: int) -> tuple[list[set[str]], bool]:
    """Of rows laid end to end: the decimal marks that each column proves, and whether any number
    has a point.

    A column that is mostly not numbers proves nothing.
    """
    cells, _ = _bare(folded(cells))
    point, comma = (
        mask(pc.match_substring_regex(cells, _pattern(mark))).reshape(-1, width) for mark in ".,"
    )
    present = ~is_missing(cells, ()).reshape(-1, width)
    is_numeric = (point | comma).sum(axis=0) >= 0.9 * present.sum(axis=0)
    proves = {
        ".": (point & ~comma).any(axis=0) & is_numeric,
        ",": (comma & ~point).any(axis=0) & is_numeric,
    }
    has_point = point & is_numeric & mask(pc.match_substring(cells, ".")).reshape(-1, width)
    return [{mark for mark in ".," if proves[mark][column]} for column in range(width)], bool(
        has_point.any()
    )


def _clock_seconds(cells: pa.Array) -> Array:
    """Times of day, as parquet's own type for them is read."""
    *parts, half = pc.extract_regex(cells, _CLOCK).flatten()
    hours, minutes, seconds = (_floats(pc.utf8_lpad(part, 1, "0")) for part in parts)
    hours = np.where(
        mask(pc.not_equal(half, "")), hours % 12 + 12 * mask(pc.equal(half, "pm")), hours
    )
    return np.asarray(3600 * hours + 60 * minutes + seconds)


def _read_text(cells: pa.Array, decimal: str | None, missing: Sequence[str]) -> Reading:
    cells = folded(cells)
    bare, currencies = _bare(cells)
    values = np.full(len(cells), np.nan)
    absent = is_missing(cells, missing)
    unread = ~absent
    for mark in decimal or ".,":
        matches = unread & mask(pc.match_substring_regex(bare, _pattern(mark)))
        digits = pc.replace_substring_regex(
            bare.filter(matches), f"{_SPACES}|[{',' if mark == '.' else '.'}]|^[+]", ""
        )
        values[matches] = _floats(pc.replace_substring(digits, ",", "."))
        unread &= ~matches
    if unread.any() and b":" in text_bytes(cells):
        values[unread] = _clock_seconds(cells.filter(unread))
        unread &= np.isnan(values)
    values[mask(pc.ends_with(cells, "%"))] /= 100
    doubtful = (
        NO_ROWS
        if decimal
        else np.flatnonzero(mask(pc.match_substring_regex(bare, _AMBIGUOUS)) & ~absent)
    )
    if currencies.null_count < len(currencies):
        currencies = pc.if_else(np.isnan(values), None, currencies)
    return Reading(
        values,
        np.flatnonzero(unread),
        ambiguous=int(doubtful[0]) if len(doubtful) else None,
        currencies={
            currency.as_py(): pc.index(currencies, currency).as_py()
            for currency in pc.unique(currencies).drop_null()
        },
    )


def by_distinct(cells: pa.Array) -> tuple[pa.Array, Array]:
    """Distinct cells, a null among them if there is one, and each row's place in them."""
    encoded = pc.dictionary_encode(cells, null_encoding="encode")
    return encoded.dictionary, encoded.indices.to_numpy()


def spread_to_rows(reading: Reading, places: Array) -> Reading:
    """From a reading of distinct cells to one of rows."""
    unreadable = (
        np.flatnonzero(np.isin(places, reading.unreadable)) if len(reading.unreadable) else NO_ROWS
    )
    ambiguous = None if reading.ambiguous is None else int(np.argmax(places == reading.ambiguous))
    currencies = {
        currency: int(np.argmax(places == place)) for currency, place in reading.currencies.items()
    }
    return Reading(reading.values[places], unreadable, ambiguous, currencies)


def _cast_plain(cells: pa.Array, decimal: str | None) -> Array | None:
    """The quick way, for text with nothing but bare numbers and the commonest words for missing."""

    def without_missing(part: pa.Array) -> pa.Array:
        return pc.if_else(pc.is_in(part, pa.array(_COMMON_MISSING, part.type)), None, part)

    if decimal != ".":
        text = text_bytes(cells)
        if b"." in text or (decimal is None and b"," in text):
            return None
        cells = pc.replace_substring(cells, ",", ".") if b"," in text else cells
    # A cast is slow for each cell that fails, so some cells from all over the column are tried
    # first.
    probe = (
        cells.take(np.arange(0, len(cells), len(cells) // 64)) if len(cells) > 4096 else cells[:16]
    )
    with suppress(pa.ArrowInvalid):
        probe.cast(pa.float64())
        return _floats(cells)
    with suppress(pa.ArrowInvalid):
        without_missing(probe).cast(pa.float64())
        return _floats(without_missing(cells))
    return None


def read_numbers(
    cells: pa.Array, decimal: str | None = ".", missing: Sequence[str] = ()
) -> Reading:
    kind = cells.type
    if (
        pa.types.is_integer(kind)
        or pa.types.is_floating(kind)
        or pa.types.is_boolean(kind)
        or pa.types.is_null(kind)
    ):
        values = _floats(cells)
    elif pa.types.is_duration(kind) or pa.types.is_time(kind):
        ticks = cells.view(pa.int32() if pa.types.is_time32(kind) else pa.int64())
        values = _floats(ticks) / {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
    else:  # a decimal goes through text too, which rounds it as a CSV file would be
        cells = cells if is_text(kind) else cells.cast(pa.string())
        if (plain := _cast_plain(cells, decimal)) is None:
            distinct, places = by_distinct(cells)
            reading = spread_to_rows(_read_text(distinct, decimal, missing), places)
            return reading._replace(values=_without_sentinels(reading.values, missing))
        values = plain
    return Reading(_without_sentinels(values, missing), NO_ROWS)


def in_currency(reading: Reading, cells: pa.Array, currency: str) -> Reading:
    """The same reading, with amounts in any other currency unreadable."""
    foreign = [other for other in reading.currencies if not may_be_same_currency(other, currency)]
    if not foreign:
        return reading
    _, currencies = _bare(folded(cells))
    is_foreign = is_one_of(currencies, foreign)
    unreadable = np.union1d(reading.unreadable, np.flatnonzero(is_foreign))
    return Reading(np.where(is_foreign, np.nan, reading.values), unreadable)


def _without_sentinels(values: Array, missing: Sequence[str]) -> Array:
    for word in missing:
        with suppress(ValueError):
            values = np.where(values == float(word), np.nan, values)
    return values


def is_flag(keys: set[str]) -> bool:
    """Letters and digits count only beside their own opposite: F and N are categories."""
    pairs = [pair for pair in map(set, zip(TRUE_WORDS, FALSE_WORDS, strict=True)) if pair & keys]
    is_whole = all(pair <= keys or pair & {"true", "yes"} for pair in pairs)
    return bool(keys) and keys <= {*TRUE_WORDS, *FALSE_WORDS} and (len(pairs) == 1 or is_whole)


def read_flags(cells: pa.Array, missing: Sequence[str] = ()) -> Reading:
    distinct, places = by_distinct(cells)
    words = pc.replace_substring_regex(folded(distinct), r"^([01])[.,]0+$", r"\1")
    values = np.where(
        is_one_of(words, TRUE_WORDS), 1.0, np.where(is_one_of(words, FALSE_WORDS), 0.0, np.nan)
    )
    return spread_to_rows(
        Reading(values, np.flatnonzero(np.isnan(values) & ~is_missing(words, missing))), places
    )

"""Decide each column's type from the survey of all its cells."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from stacking.errors import InputError
from stacking.tables.cells import ambiguous_date, ambiguous_number
from stacking.tables.dates import ORDERS
from stacking.tables.formats import Formats
from stacking.tables.keys import as_keys, is_absent
from stacking.tables.limits import MOST_CATEGORIES
from stacking.tables.numbers import FALSE_WORDS, TRUE_WORDS
from stacking.tables.survey import ColumnSurvey, Span, survey_table
from stacking.tables.table import Table
from stacking.tasks import Runner

ID_NAME = re.compile(r"(^|[^a-zA-Z])(id|ID|Id|key|index|no|number)$|[a-z](Id|ID)$")
FEWEST_ROWS_FOR_ID = 50
STRAY_SHARE = 0.02  # fewer unreadable cells than this are mistakes, not categories


@dataclass
class Column:
    kind: str  # "number", "flag", "category", "date" or "unusable"
    span: Span = field(default_factory=Span)
    counts: dict[str, int] = field(default_factory=dict)  # by key, commonest first
    spellings: dict[str, Any] = field(default_factory=dict)  # each key as the table has it
    date_order: str | None = None
    doubt: str = ""  # why it makes no feature


def with_counts(column: Column, survey: ColumnSurvey, formats: Formats) -> Column:
    if (distinct := survey.distinct()) is None:
        return column
    distinct = distinct.sort_by([("count", "descending"), ("value", "ascending")])
    keys = as_keys(distinct["value"].combine_chunks())
    absent, words = is_absent(keys, formats.missing), keys.to_pylist()
    # NA is a country or a region where it stands among other two-letter codes.
    if "na" in words and "na" not in map(str.lower, formats.missing):
        others = [word for word, gone in zip(words, absent, strict=True) if not gone]
        if 2 * sum(len(word) == 2 and word.isalpha() and word != "no" for word in others) >= max(len(others), 1):
            absent &= np.array(words, object) != "na"
    counts: Counter[str] = Counter()
    for key, value, count, gone in zip(
        words, distinct["value"].to_pylist(), distinct["count"].to_pylist(), absent, strict=True
    ):
        if not gone:
            counts[key] += count
            column.spellings.setdefault(key, value.strip() if isinstance(value, str) else value)
    column.counts = dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
    return column


def _date_column(survey: ColumnSurvey, formats: Formats) -> Column | None:
    if "dmy" not in survey.spans:
        return None
    order = formats.date_order or max(ORDERS, key=lambda each: survey.spans[each].count)
    span, number = survey.spans[order], survey.spans.get("number", Span())
    present = max(number.count + number.unreadable, span.count + span.unreadable)
    if max(survey.spans[each].count for each in ORDERS) < (1 - STRAY_SHARE) * present - 1:
        return None
    if span.count < present:
        raise InputError(
            f"{span.example or number.example}, and the column's other cells are dates. Correct it, name the word "
            "with --missing, or set the order of day and month with --date-order."
        )
    is_open = survey.spans["dmy"].count == survey.spans["mdy"].count
    if is_open and span.ambiguous and not formats.date_order:
        raise ambiguous_date(span.ambiguous)
    return Column("date", span, date_order=formats.date_order or (None if is_open else order))


def _number_column(name: str, survey: ColumnSurvey) -> Column:
    span = survey.spans["number"]
    if span.ambiguous:
        raise ambiguous_number(span.ambiguous)
    column = Column("number", span)
    is_unique = span.whole and span.count >= FEWEST_ROWS_FOR_ID and np.all(survey.sketch[1:] != survey.sketch[:-1])
    if is_unique and (span.rising or span.high - span.low < 4 * span.count or ID_NAME.search(name)):
        column.doubt = "it looks like an id"
    return column


def _category_column(name: str, survey: ColumnSurvey, formats: Formats, declared: bool) -> Column:
    column = with_counts(Column("category"), survey, formats)
    span, counts = survey.spans.get("number", Span()), column.counts
    if declared:
        if survey.too_many:
            raise InputError(
                f"Column {name!r} has over {MOST_CATEGORIES:,} categories, or very long ones. Leave it out."
            )
        return column
    if counts and counts.keys() <= {*TRUE_WORDS, *FALSE_WORDS}:
        column.kind = "flag"
        return column
    words = [key for key in counts if not re.search(r"\d", key)]
    has_many_numbers = span.count > span.unreadable and (survey.too_many or len(counts) - len(words) > 20)
    strays = max(1, STRAY_SHARE * span.count) if span.count > 10 else 0
    if span.unreadable and (
        span.unreadable <= strays
        or (has_many_numbers and 0 < len(words) <= 3 and span.unreadable == sum(map(counts.get, words)))
    ):  # type: ignore[arg-type]
        raise InputError(
            f"{span.example}, and the column's other cells are numbers. Correct it, name the word with --missing, "
            f"or pass --categorical {name}"
        )
    present = sum(counts.values())
    if survey.too_many or (present >= FEWEST_ROWS_FOR_ID and len(counts) > 0.9 * present):
        column.doubt = "it looks like an id or free text"
    elif len(counts) > 50 and np.mean([key.count(" ") for key in counts]) >= 7:
        column.doubt = "it looks like free text"
    return column


def _is_category(survey: ColumnSurvey) -> bool:
    span = survey.spans.get("number", Span())
    is_code = span.whole and (survey.padded or 2**53 < max(span.high, -span.low) < 1e30)
    return bool(span.unreadable or is_code)


def type_columns(
    table: Table, runner: Runner, names: Sequence[str], categorical: Collection[str] = (), counted: Collection[str] = ()
) -> tuple[int, dict[str, Column]]:
    """The number of rows, and each column's type. `counted` columns get their counts whatever their type."""
    is_flat = {
        name: not pa.types.is_nested(kind := table.schema.field(name).type) and "binary" not in str(kind)
        for name in names
    }
    flat = [name for name in names if is_flat[name]]
    survey = survey_table(table, runner, flat, {*categorical, *counted})
    columns = {name: Column("unusable", doubt="its cells are lists, records or bytes") for name in names}
    for name, found in survey.columns.items():
        if name not in categorical and (dated := _date_column(found, table.formats)):
            columns[name] = dated
        elif name not in categorical and not _is_category(found):
            columns[name] = _number_column(name, found) if found.spans else Column("number")
            if name in counted and sum(map(len, found.counts)) < 100_000:
                with_counts(columns[name], found, table.formats)
    categories = [name for name in flat if columns[name].kind == "unusable"]
    if uncounted := [name for name in categories if not survey.columns[name].counted]:
        survey.columns |= survey_table(table, runner, uncounted, uncounted).columns
    for name in categories:
        columns[name] = _category_column(name, survey.columns[name], table.formats, name in categorical)
    for column in columns.values():
        distinct = (
            len(column.counts) if column.kind in ("category", "flag") else 1 + (column.span.low < column.span.high)
        )
        present = sum(column.counts.values()) or column.span.count
        if not column.doubt and (not present or (distinct == 1 and present == survey.rows)):
            column.doubt = "it is constant" if present else "it is empty"
    return survey.rows, columns

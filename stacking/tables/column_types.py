"""Decide each column's type from the survey of all its cells."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from stacking.errors import InputError
from stacking.model.schema import Feature, Label
from stacking.runtime.runner import Runner
from stacking.tables.declared import is_declared_category
from stacking.tables.formats import Formats
from stacking.tables.keys import WORD_WITH_STOP, as_keys, is_absent
from stacking.tables.limits import MOST_CATEGORIES
from stacking.tables.lookalikes import (
    is_named_like_code,
    is_named_like_id,
    refuse_codes_like_dates,
    refuse_mixed_currencies,
    refuse_numbered_dates,
    refuse_unread_values,
    text_among_numbers,
)
from stacking.tables.parsing.ambiguity import ambiguous_date, ambiguous_number, ambiguous_year
from stacking.tables.parsing.dates import ORDERS, may_start_with_year
from stacking.tables.parsing.numbers import is_flag, is_readable
from stacking.tables.survey import ColumnSurvey, Span, survey_table
from stacking.tables.table import Table

ID_NAME = re.compile(
    r"(^|[^a-zA-Z])(id|ID|Id|key|index|no|number)$|[a-z](Id|ID)$|^(column1|Unnamed: 0)$"
)
FEWEST_ROWS_FOR_ID = 50
MOST_REPEATED_IDS = 1000  # with more, learners remember customers, and do worse on later rows


@dataclass
class Column:
    kind: str  # "number", "flag", "category", "date" or "unusable"
    span: Span = field(default_factory=Span)
    counts: dict[str, int] = field(default_factory=dict)  # by key, commonest first
    # Likewise, but in their own case. It is empty unless that tells two values apart.
    cased_counts: dict[str, int] = field(default_factory=dict)
    spellings: dict[str, object] = field(default_factory=dict)  # each key as the table has it
    date_order: str | None = None
    currency: str | None = None  # the one that its amounts are written with
    too_many: bool = False  # distinct values to count
    doubt: str = ""  # why it makes no feature

    def as_category(self, name: str) -> Feature:
        if self.cased_counts:
            keys = list(self.cased_counts)
            return Feature(name, "category", keys, key_rule="cased", spellings=[*keys])
        spellings = [_storable(self.spellings[key]) for key in self.counts]
        return Feature(name, "category", list(self.counts), spellings=spellings)


def _storable(value: object) -> Label:
    """A value that a model file can hold."""
    if isinstance(value, bool):
        return int(value)
    return value if isinstance(value, Label) else str(value)


def _commonest_first(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


def _real_words(keys: list[str]) -> set[str]:
    """Spellings of missing that are values here: NA among two-letter codes, and - beside +."""
    words = set()
    codes = sum(len(key) == 2 and key.isalpha() and key != "no" for key in keys)
    if 2 * codes >= max(len(keys), 1):
        words.add("na")
    if "+" in keys:
        words.add("-")
    return words


def _merge_full_stops(counts: Counter[str]) -> None:
    """`phone.` is counted as `phone`, if the column has that. Its cells then match loosely."""
    for key in [key for key in counts if key.endswith(".")]:
        if key[:-1] in counts and re.search(WORD_WITH_STOP, key):
            counts[key[:-1]] += counts.pop(key)


def with_counts(column: Column, survey: ColumnSurvey, formats: Formats) -> Column:
    distinct = survey.distinct()
    if distinct is None:
        column.too_many = survey.too_many
        return column
    distinct = distinct.sort_by([("count", "descending"), ("value", "ascending")])
    keys = as_keys(distinct["value"].combine_chunks())
    absent = is_absent(keys, formats.missing)
    words = keys.to_pylist()
    real = _real_words([word for word, gone in zip(words, absent, strict=True) if not gone])
    real -= {word.lower() for word in formats.missing}
    counts: Counter[str] = Counter()
    cased_counts: Counter[str] = Counter()
    cased_keys = as_keys(distinct["value"].combine_chunks(), "cased").to_pylist()
    values = distinct["value"].to_pylist()
    for key, cased_key, value, count, gone in zip(
        words, cased_keys, values, distinct["count"].to_pylist(), absent, strict=True
    ):
        if not gone or key in real:
            counts[key] += count
            cased_counts[cased_key] += count
            column.spellings.setdefault(key, value.strip() if isinstance(value, str) else value)
    if len(cased_counts) > len(counts):
        column.cased_counts = _commonest_first(cased_counts)
    else:
        _merge_full_stops(counts)
    column.counts = _commonest_first(counts)
    return column


def _date_column(name: str, survey: ColumnSurvey, formats: Formats) -> Column | None:
    if "dmy" not in survey.spans:
        return None
    order = formats.date_order or max(ORDERS, key=lambda order: survey.spans[order].count)
    span = survey.spans[order]
    if date_format := formats.date_format_of(name):
        if span.unreadable:
            raise InputError(
                f"{span.example}, which is not a date in the format {date_format}. Correct it or "
                "--date-format, or name the word with --missing."
            )
        return Column("date", span)
    if survey.long and is_named_like_code(name):  # order numbers often start with their time
        return None
    number = survey.spans.get("number", Span())
    filled = number.count + number.unreadable - survey.zero_dates
    present = max(filled, span.count + span.unreadable)
    is_all_numbers = number.count and not number.unreadable  # such as 20240131
    if survey.dated < (present if is_all_numbers else present / 2):
        return None
    refuse_codes_like_dates(name, survey, span)
    if order == "dmy" and not formats.date_order and may_start_with_year(survey.short_ends):
        raise ambiguous_year(f"Column {name!r}")
    if span.count < present:
        raise InputError(
            f"{span.example or number.example}, and the column's other cells are dates. Correct "
            "it, name the word with --missing, say how they are written with --date-order or "
            f"--date-format, or pass --categorical {name}"
        )
    is_open = survey.spans["dmy"].count == survey.spans["mdy"].count
    if is_open and span.ambiguous and not formats.date_order:
        raise ambiguous_date(span.ambiguous)
    return Column("date", span, date_order=formats.date_order or (None if is_open else order))


def _repeats(survey: ColumnSurvey) -> bool:
    return bool(np.any(survey.sketch[1:] == survey.sketch[:-1]))


def _declared_number_column(name: str, survey: ColumnSurvey) -> Column:
    if "number" not in survey.spans:
        raise InputError(f"Column {name!r} holds dates, so --number cannot name it.")
    span = survey.spans["number"]
    if span.unreadable:
        raise text_among_numbers(name, survey)
    if span.ambiguous:
        raise ambiguous_number(span.ambiguous)
    return Column("number", span)


def _number_column(name: str, survey: ColumnSurvey) -> Column:
    column = _declared_number_column(name, survey)
    refuse_mixed_currencies(name, survey)
    column.currency = min(survey.currencies, default=None)
    span = column.span
    is_unique = span.whole and span.count >= FEWEST_ROWS_FOR_ID and not _repeats(survey)
    is_counter = span.rising or span.high - span.low < 4 * span.count
    if is_unique and (is_counter or ID_NAME.search(name) or is_named_like_id(name)):
        column.doubt = "it looks like an id"
    return column


def too_many_categories(name: str) -> InputError:
    return InputError(
        f"Column {name!r} has over {MOST_CATEGORIES:,} categories, or very long ones. Leave it out."
    )


def _category_column(name: str, survey: ColumnSurvey, formats: Formats, declared: bool) -> Column:
    column = with_counts(Column("category"), survey, formats)
    counts = column.counts
    if declared:
        if column.too_many:
            raise too_many_categories(name)
        return column
    if is_flag(set(counts)):
        column.kind = "flag"
        return column
    refuse_unread_values(name, survey, counts)
    present = sum(counts.values())
    if column.too_many or (present >= FEWEST_ROWS_FOR_ID and len(counts) > 0.9 * present):
        column.doubt = "it looks like an id or free text"
    elif len(counts) > 50 and np.mean([key.count(" ") for key in counts]) >= 7:
        column.doubt = "it looks like free text"
    return column


def _is_category(survey: ColumnSurvey) -> bool:
    span = survey.spans.get("number", Span())
    is_code = span.whole and (survey.padded or 2 * survey.long > span.count)
    return bool(span.unreadable or is_code)


def _labels_things(stored: pa.Field, survey: ColumnSurvey) -> bool:
    """Whether its numbers are no quantities, by the column's declared type or by its name."""
    span = survey.spans.get("number", Span())
    if not span.whole or survey.currencies or (span.low >= 0 and span.high <= 1):
        return False
    return is_declared_category(stored) or (is_named_like_id(stored.name) and _repeats(survey))


def _names_too_many(stored: pa.Field, survey: ColumnSurvey, column: Column) -> bool:
    if is_declared_category(stored) or _is_category(survey):
        return False
    return len(column.counts) > MOST_REPEATED_IDS


def _lack_of_variety(column: Column, rows: int) -> str:
    present = sum(column.counts.values()) or column.span.count
    if not present:
        return "it is empty"
    is_single = column.span.low == column.span.high
    if column.kind == "category":
        is_single = len(column.cased_counts or column.counts) == 1
    elif column.kind == "flag":
        is_single = len(column.counts) == 1
    return "it is constant" if is_single and present == rows else ""


def type_columns(
    table: Table,
    runner: Runner,
    names: Sequence[str],
    categorical: Collection[str] = (),
    counted: Collection[str] = (),
    *,
    numbers: Collection[str] = (),
    time: str | None = None,
) -> tuple[int, dict[str, Column]]:
    """The number of rows, and each column's type.

    `counted` columns get their counts whatever their type. Neither they nor the `time` become
    categories for being named like an id.
    """
    readable = [name for name in names if is_readable(table.schema.field(name).type)]
    survey = survey_table(table, runner, readable, {*categorical, *counted})
    columns = {
        name: Column("unusable", doubt="its cells are lists, records or bytes") for name in names
    }
    for name, seen in survey.columns.items():
        if name in categorical:
            continue
        may_label = name not in counted and name != time
        if not seen.spans:
            columns[name] = Column("number")
        elif name in numbers:
            columns[name] = _declared_number_column(name, seen)
        elif dated := _date_column(name, seen, table.formats):
            columns[name] = dated
        elif _is_category(seen) or (may_label and _labels_things(table.schema.field(name), seen)):
            continue
        else:
            if may_label:
                refuse_numbered_dates(name, seen.spans["number"])
            columns[name] = _number_column(name, seen)
        is_number = columns[name].kind == "number"
        if is_number and name in counted and sum(map(len, seen.counts)) < 100_000:
            with_counts(columns[name], seen, table.formats)
    categories = [name for name in readable if columns[name].kind == "unusable"]
    uncounted = [name for name in categories if not survey.columns[name].counted]
    if uncounted:
        survey.columns |= survey_table(table, runner, uncounted, uncounted).columns
    for name in categories:
        seen = survey.columns[name]
        column = columns[name] = _category_column(name, seen, table.formats, name in categorical)
        if name not in categorical and _names_too_many(table.schema.field(name), seen, column):
            column.doubt = f"it looks like an id, with over {MOST_REPEATED_IDS:,} values"
    for column in columns.values():
        column.doubt = column.doubt or _lack_of_variety(column, survey.rows)
    return survey.rows, columns

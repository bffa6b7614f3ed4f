"""Tell numbers and dates from the codes that look like them, and refuse what could be either."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

from stacking.errors import InputError
from stacking.tables.parsing.currencies import may_be_same_currency
from stacking.tables.parsing.dates import DAY
from stacking.tables.survey import ColumnSurvey, Span

FEW_VALUES = 20  # as many as a scale or a list of options has
FEW_WORDS = 3  # as many as stand for "unknown" in one column, or are its units
FEWEST_NUMBERS = 11  # to say what a column mostly holds
WIDEST_DATE_STEP = 45 * DAY  # on average; dates at the end of each month lie closer
LATEST_SERIAL_DAYS = (29_221, 73_050)  # 1980 and 2099, as a spreadsheet counts days
_NUMBERED_DATES = ("%Y%j", "%y%j", "%Y%m", "%y%m%d", "%Y%m%d%H")

_THING = (
    "account|acct|branch|card|client|cust|customer|device|invoice|member|merchant|order|phone|"
    "policy|product|shop|store|terminal|user|vendor"
)
_ID_NAME = re.compile(rf"id .+|(.+ )?(id|(({_THING}) ?(id|key|no|nr|nbr|num|number)))( \d+)?")
_CODE_NAME = re.compile(
    rf"\b(id|key|no|number|code|ref|reference|zip|postcode|ssn|pan|iban|sku|ean|upc|{_THING})$"
)
_AMOUNT_NAME = re.compile(r"amount|amt|\b(bal|balance|price|cost|fee|total|sum|cents|limit)$")
_DATE_NAME = re.compile(r"date|time|birth|expir|\b(day|dt|dob|when|at|on|datum|fecha)\b")
_MOMENT_NAME = re.compile(r"date|time|\b(dt|ts|when|at|epoch|unix|created)\b")
_DAY_NAME = re.compile(r"\b(date|datetime|timestamp|dt|dob|birthdate|birthday|datum|fecha)\b")
_EVENT_NAME = re.compile(r"\b(when|at|on|opened|closed|created|updated|joined|expiry)$")
_MEASURE_NAME = re.compile(r"\b(since|to date|days|seconds|diff|delta|count|id|key)\b")

_RANGE = re.compile(r"[<>≤≥]=? ?\d+|\d+ ?(\+|(or )?more|plus)|\d+ ?(-|–|to) ?\d+")
_FIGURE_WITH_UNIT = re.compile(r"(\D{0,8}?)[+-]?\d+(?:[ ,.']\d{3})*(?:[.,]\d+)?(\D{0,10})")
# Cents, thousands or a unit after the figure, none of which `Store 12`, `12A` or `iOS 10.1` has.
_AMOUNT = re.compile(r".*\d[.,](\d\d.*|[-–—])|[+-]?\d[\d.,]*\W\D*|[+-]?\d+[.,]\d\D+|.*[$€£¥₹₩₽].*")
_TEXT_MARKS = "='\"#"  # that exports put around a date, to keep it as it is written
_YEAR = r"(?<!\d)(19|20)\d\d(?!\d)"
_WORD = r"[^\W\d_]{3,10}"
_ORDINAL_DATE = re.compile(rf"{_YEAR}(?P<mark>[-/])([0-2]\d\d|3[0-5]\d|36[0-6])(t\d\d:.*)?")
_TIMESTAMP = re.compile(
    "|".join(
        [
            rf"(?=.*{_YEAR})(?=.*(?<![\w:])\d\d?[:h]\d\d)(?!(.*:){{5}}).{{,50}}",
            r"\d{1,4}([-./ ] ?)\d\d?\1\d{1,4}[ t_:,-]+\d\d?[-:.h]\d\d.{,24}",
            r"\d{1,4}[-/]\d\d?[-/]\d{1,4}[ t]\d\d? ?([ap]m|h)?",
            r"\d{5,8}[ t_:-]\d\d?:\d\d.{,24}",
            r"(19|20)\d\d[01]\d[0-3]\d([t_][0-2]\d[0-5]\d.{,16}|-[0-2]\d[0-5]\d[0-5]\d)",
            rf"({_WORD},? )?\d\d?\W*(de )?{_WORD}\W*(de )?{_YEAR}\D{{,3}}",
            rf"\d\d?([-/]){_WORD}\.?[-/]\d\d( .{{,30}})?",
            rf"{_WORD}\.? \d\d?,? {_YEAR}",
            rf"\d\d?[-./_ ] ?\d\d?[-./_ ] ?{_YEAR}\.?|{_YEAR}[-./_ ]\d\d?[-./_ ]\d\d?\D{{,6}}",
            rf"{_YEAR}-?w[0-5]\d(-?[1-7])?",
            r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[ -]?\d\d",
            r"/date\(\d+.*",
        ]
    )
)


def name_words(name: str) -> str:
    """`cardExpiry` and `CARD_EXPIRY` both give `card expiry`."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).strip().lower()


def is_named_like_id(name: str) -> bool:
    """`id_01` is one of many measures, and `uv_index` and `number` may well be quantities."""
    words = name_words(name)
    return bool(_ID_NAME.fullmatch(words)) and not re.fullmatch(r"id \d+", words)


def is_named_like_time(name: str) -> bool:
    return bool(_MOMENT_NAME.search(name_words(name))) and not is_named_like_id(name)


def is_named_like_code(name: str) -> bool:
    return is_named_like_id(name) or bool(_CODE_NAME.search(name_words(name)))


def _is_date(number: float, date_format: str) -> bool:
    digits = f"{number:.0f}"
    with suppress(ValueError):
        date = datetime.strptime(digits, date_format)
        return date.strftime(date_format) == digits and 1900 <= date.year < 2100
    return False


def refuse_numbered_dates(name: str, span: Span) -> None:
    """Numbers under a date's name: a mainframe's 2024123, or a spreadsheet's count of days."""
    words = name_words(name)
    first, last = LATEST_SERIAL_DAYS
    # `emails_opened` may be a count, but then some of its numbers are small.
    is_event = _EVENT_NAME.search(words) and first <= span.low <= span.high <= last
    is_day = _DAY_NAME.search(words) or is_event
    if not is_day or _MEASURE_NAME.search(words) or _AMOUNT_NAME.search(words):
        return
    if span.low >= 0 and first <= span.high <= last:
        raise InputError(
            f"Column {name!r} has numbers such as {span.high:g}, which look like a spreadsheet's "
            f"dates. Format the cells as dates and save the table again, or pass --number {name}"
        )
    ends = {span.low, span.high} - {0}  # 0 stands for no date
    if not span.whole or not ends:
        return
    for date_format in _NUMBERED_DATES:
        if all(_is_date(end, date_format) for end in ends):
            raise InputError(
                f"Column {name!r} has numbers such as {span.high:.0f}, which look like dates. Give "
                f"their format, such as --date-format '{name}={date_format}', "
                f"or pass --number {name}"
            )


def refuse_codes_like_dates(name: str, survey: ColumnSurvey, span: Span) -> None:
    """Sort codes and versions may all be valid dates, but then a few that lie years apart."""
    distinct = len(survey.code_like)
    words = name_words(name)
    if not distinct or _DATE_NAME.search(words):
        return
    is_scattered = span.high - span.low > WIDEST_DATE_STEP * distinct and span.count >= 2 * distinct
    if is_scattered or re.search(r"code|version", words):
        raise InputError(
            f"{survey.code_like_example}, which may be a code or a date. Pass --categorical {name} "
            f"or, for dates, their format, such as --date-format '{name}=%d-%m-%y'"
        )


def refuse_mixed_currencies(name: str, survey: ColumnSurvey) -> None:
    for currency, cell in survey.currencies.items():
        for other in survey.currencies:
            if not may_be_same_currency(currency, other):
                raise InputError(
                    f"{cell}, and other amounts there are in {other.upper()}. Convert them to one "
                    f"currency, or pass --number {name} to take the figures as they stand."
                )


def _refuse_padded_values(name: str, survey: ColumnSurvey, distinct: float) -> None:
    """A field of fixed width is far wider than most amounts, and codes fill theirs."""
    span = survey.spans["number"]
    words = name_words(name)
    if not survey.padded or distinct <= FEW_VALUES or _CODE_NAME.search(words):
        return
    is_counter = span.rising or span.high - span.low < 4 * distinct
    is_varied = distinct > span.count / 10 and span.high > 10 * span.low
    is_mostly_padded = 2 * survey.padded > span.count
    if re.search(r"\b(date|dt|dob)\b", words):
        raise InputError(
            f"{survey.padded_example}, which may be a date or a code. Give its format, such as "
            f"--date-format '{name}=%d%m%Y', or pass --categorical {name}"
        )
    if (is_varied and is_mostly_padded and not is_counter) or _AMOUNT_NAME.search(words):
        raise InputError(
            f"{survey.padded_example}, which may be an amount or a code. "
            f"Pass --number {name} or --categorical {name}, or leave it out with --drop {name}"
        )


def text_among_numbers(name: str, survey: ColumnSurvey) -> InputError:
    span = survey.spans["number"]
    if survey.other_mark == span.unreadable:
        return InputError(
            f"{span.example}, whose decimal mark is not the one that the column is read with. Pass "
            f"--decimal . or --decimal , if it has only one, or else --categorical {name}"
        )
    return InputError(
        f"{span.example}, and the column's other cells are numbers. Correct it, name the word "
        f"with --missing, or pass --categorical {name}"
    )


def _has_stray_text(name: str, survey: ColumnSurvey, counts: Mapping[str, int]) -> bool:
    """How rare the text is plays no part, as long as the numbers outnumber it."""
    span = survey.spans["number"]
    if survey.other_mark == span.unreadable:
        return True
    is_code = span.whole and (survey.padded or survey.long or is_named_like_id(name))
    if is_code or span.count < FEWEST_NUMBERS:
        return False
    words = [key for key in counts if not re.search(r"\d", key)]
    ranges = list(filter(_RANGE.fullmatch, counts))
    has_many_numbers = survey.too_many or len(counts) - len(words) - len(ranges) > FEW_VALUES
    if ranges and not has_many_numbers:  # 0, 1, 2 and 3+
        return False
    worded = sum(counts[word] for word in words)
    has_placeholders = len(words) <= FEW_WORDS and span.unreadable == worded
    return span.count > span.unreadable or (has_many_numbers and has_placeholders)


def _refuse_ordinal_dates(name: str, example: str, cells: list[str]) -> None:
    """2024-123 is a day of the year, or a year's 123rd case."""
    dates = [date for cell in cells if (date := _ORDINAL_DATE.fullmatch(cell))]
    if len(dates) > 0.9 * len(cells) and not is_named_like_code(name):
        clock = "T%H:%M:%S" if ":" in dates[0].string else ""
        raise InputError(
            f"{example}, which may be a day of the year or a code. Pass "
            f"--date-format '{name}=%Y{dates[0]['mark']}%j{clock}' or --categorical {name}"
        )


def _refuse_unknown_spellings(name: str, survey: ColumnSurvey, distinct: float) -> None:
    example = survey.spans["number"].example
    cells = [cell for cell in survey.text_sample if re.search(r"\d", cell)]
    if 4 * len(cells) < len(survey.text_sample):
        return
    _refuse_ordinal_dates(name, example, cells)
    stamps = [cell for cell in cells if _TIMESTAMP.fullmatch(cell.strip(_TEXT_MARKS))]
    if 2 * len(stamps) > len(cells):
        raise InputError(
            f"{example}, and cells such as {stamps[0]!r} look like dates, but not all can be read. "
            f"Give their format, such as --date-format '{name}=%d.%m.%Y %H:%M', name a word "
            f"for no date with --missing, or pass --categorical {name}"
        )
    figures = [figure for cell in cells if (figure := _FIGURE_WITH_UNIT.fullmatch(cell))]
    units = {figure.groups() for figure in figures}
    amounts = [figure[0] for figure in figures if _AMOUNT.fullmatch(figure[0])]
    if distinct > FEW_VALUES and len(units) <= 2 * FEW_WORDS and 2 * len(amounts) > len(cells):
        raise InputError(
            f"{example}, and cells such as {amounts[0]!r} look like amounts, but not all can be "
            "read. Save them as plain numbers, name a word for no amount with --missing, "
            f"or pass --categorical {name}"
        )


def refuse_unread_values(name: str, survey: ColumnSurvey, counts: Mapping[str, int]) -> None:
    """Stop a column of numbers or dates from passing for categories or ids."""
    span = survey.spans.get("number")
    if span is None:
        return
    distinct = span.count + span.unreadable if survey.too_many else len(counts)
    if span.count > span.unreadable:
        _refuse_padded_values(name, survey, distinct)
    if span.unreadable:
        if _has_stray_text(name, survey, counts):
            raise text_among_numbers(name, survey)
        _refuse_unknown_spellings(name, survey, distinct)

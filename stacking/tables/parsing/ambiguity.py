"""Cells that can be read in two ways, and the flags that settle them."""

from collections.abc import Mapping
from typing import Any

from stacking.errors import InputError
from stacking.tables.batch import Batch
from stacking.tables.formats import Formats
from stacking.tables.parsing.numbers import is_text


def ambiguous_number(where: str) -> InputError:
    return InputError(
        f"{where}, which may have a decimal mark or a thousands separator. Pass --decimal . or "
        "--decimal ,"
    )


def ambiguous_date(where: str) -> InputError:
    return InputError(
        f"{where}: is the day first, or the month? Pass --date-order dmy or --date-order mdy. "
        "If it is a code, train with --categorical."
    )


def ambiguous_year(where: str) -> InputError:
    return InputError(
        f"{where} has dates such as 24/01/31 that may start with the year. If they do, pass "
        "--date-format COL=%y/%m/%d; if not, --date-order dmy or --date-order mdy. "
        "If they are codes, train with --categorical."
    )


def decimal_mark(batch: Batch, name: str, formats: Formats, saved: Mapping[str, Any]) -> str | None:
    if not is_text(batch.table.schema.field(name).type):
        return "."
    outside_csv = None if saved.get("delimiter") else saved.get("decimal")
    return formats.decimal or batch.decimals.get(name, outside_csv or ".")

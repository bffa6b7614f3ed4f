"""What a profile warns of: columns that training would refuse, and codes for missing."""

import re
from collections.abc import Iterator

from stacking.errors import InputError
from stacking.profiling.sums import Outline
from stacking.runtime.runner import Runner
from stacking.tables.column_types import Column, type_columns
from stacking.tables.table import Table

# Each costs a pass, and more than this is a fault of the whole table, which a flag mends.
MOST_REFUSED = 10
NINES = re.compile(r"-?99+(8|\.9+)?")


def type_leniently(
    table: Table, runner: Runner, target: str | None
) -> tuple[int, dict[str, Column], dict[str, str]]:
    """The rows and the types, and the message for each column that training would refuse."""
    refused: dict[str, str] = {}
    while True:
        names = [name for name in table.schema.names if name not in refused]
        try:
            return *type_columns(table, runner, names, counted=[target] if target else []), refused
        except InputError as error:
            named = [
                name for name in names if f"column {name!r} has" in str(error) and name != target
            ]
            if not named or len(refused) == MOST_REFUSED or len(names) == 1:
                raise
            refused[named[0]] = str(error)


def sentinels(outline: Outline, index: int) -> Iterator[tuple[float, int]]:
    """A column's least or greatest value and its rows, if it looks like a code for missing."""
    inner_low = outline.next_least[0, index]
    inner_high = -outline.next_least[1, index]
    inner_range = max(inner_high - inner_low, 0)
    present = outline.sums[0, index, 0]
    if inner_low == float("inf"):  # it has one value, or none
        return
    for end, sign in enumerate((1, -1)):
        value = float(sign * outline.least[end, index]) + 0.0  # the sum turns -0.0 into 0.0
        rows = int(outline.at_least_value[end, index])
        gap = outline.next_least[end, index] - outline.least[end, index]
        is_nines = bool(NINES.fullmatch(f"{value:.15g}")) and gap > max(inner_range / 2, 10)
        is_only_negative = value in (-1, -9) and rows > 1 and inner_low >= 0 and inner_high > 1
        is_far_spike = rows >= 3 and present - rows >= 30 and gap > 10 * inner_range > 0
        if is_nines or is_only_negative or is_far_spike:
            yield value, rows

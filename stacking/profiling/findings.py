"""Find the columns that training would refuse."""

from stacking.errors import InputError
from stacking.runtime.runner import Runner
from stacking.tables.column_types import Column, type_columns
from stacking.tables.table import Table

# Each costs a pass, and more than this is a fault of the whole table, which a flag mends.
MOST_REFUSED = 10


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

"""A table with its features of history, and what they were made from."""

from typing import NamedTuple, TypedDict

from stacking.tables.table import Table


class HistoryUse(TypedDict):
    """What a table's features were made from."""

    sources: list[str]
    first: str | float | None  # the first day, or time, that has rows
    rows: int  # of the history, up to the table's last
    checksum: str  # of the history's rows up to the table's last
    labels_matched: int | None  # of the ids in a table of labels


class WithHistory(NamedTuple):
    table: Table
    use: HistoryUse
    accepted: dict[str, str]  # the finding of each check that failed and was accepted

"""Input past these limits is refused. docs/tables.md states them."""

from stacking.errors import InputError

MOST_COLUMNS = 20_000
MOST_HEADER_BYTES = 2**20
MOST_ROW_BYTES = 4 * 2**20
MOST_CATEGORIES = 1_000_000
MOST_CATEGORY_BYTES = 2**27  # of all the distinct values of a column
MOST_CLASSES = 200
MOST_INFERRED_CLASSES = 20  # whole numbers with more values are a regression, short of --task
MOST_EXPANSION = 500  # of a compressed file, once it has given more than ALWAYS_EXPANDED bytes
ALWAYS_EXPANDED = 2**28
ALWAYS_DECODED = 2**33  # text from parquet's dictionaries, whose repeats are natural
MOST_WORKBOOK_BYTES = 2**30  # unpacked; a sheet is read whole
MOST_SHEET_CELLS = 20_000_000


def most_unpacked_bytes(size: int) -> int:
    return max(ALWAYS_EXPANDED, MOST_EXPANSION * size)


def check_width(columns: int, where: str) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(f"{where} has {columns:,} columns, and the limit is {MOST_COLUMNS:,}.")

"""Input past these limits is refused. docs/tables.md states them."""

MOST_COLUMNS = 20_000
MOST_ROW_BYTES = 4 * 2**20
MOST_CATEGORIES = 1_000_000
MOST_CLASSES = 200
MOST_EXPANSION = 500  # of a compressed file, once it has given more than ALWAYS_EXPANDED bytes
ALWAYS_EXPANDED = 2**28

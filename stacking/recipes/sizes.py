"""What "auto" means for a table of some size. Rows leave out the surplus of a huge class."""

USUAL_FOLDS = 5
LARGE_ROWS = 300_000
LARGE_FOLDS = 3
MOST_FOLDS = 15
FOLDS_AT_ONE_ROW = 560  # they fall with the square root of the rows
MOST_REPEATS = 3
REPEATED_ROWS = 8000
REPEATED_COLUMNS = 1000  # however few the rows, a split searches every column


def auto_folds(rows: float, columns: int, most: int) -> int:
    """A fit on a small table misses each row that its fold holds out. One on a large does not."""
    if rows > LARGE_ROWS:
        return LARGE_FOLDS
    by_rows = round(FOLDS_AT_ONE_ROW / max(rows, 1) ** 0.5)
    by_columns = USUAL_FOLDS * REPEATED_COLUMNS // max(columns, 1)
    return int(max(min(by_rows, by_columns, most, MOST_FOLDS), USUAL_FOLDS))


def auto_repeats(rows: float, columns: int, folds: int) -> int:
    """Repeats cost little on a small table, and steady its outputs. So do more folds."""
    affordable = min(REPEATED_ROWS // max(rows, 1), REPEATED_COLUMNS // max(columns, 1))
    fits = USUAL_FOLDS * min(affordable, MOST_REPEATS)
    return max(round(fits / max(folds, USUAL_FOLDS)), 1)

"""Features are made and read feature by feature, but change their order row by row."""

from stacking.model.form import compiled
from stacking.model.records import Array

TILE = 64  # rows that are turned at once, inside the fastest cache


@compiled
def turn_to_rows(block: Array, out: Array, first: int) -> None:
    """Copy `block`, (features, rows), into `out`, (rows, features), from its row `first` on."""
    target = out[first:]
    for row in range(block.shape[1]):
        for feature in range(block.shape[0]):
            target[row, feature] = block[feature, row]


@compiled
def turn_to_features(block: Array, out: Array, first: int) -> None:
    """Copy `block`, (rows, features), into `out`, (features, rows), from its row `first` on."""
    for start in range(0, len(block), TILE):
        tile = block[start : start + TILE]
        for feature in range(block.shape[1]):
            target = out[feature, first + start :]
            for row in range(len(tile)):
                target[row] = tile[row, feature]


@compiled
def place_rows(rows: Array, features: Array, done: int, block: Array, first: int) -> int:
    """Copy into `block`, which begins at the row `first`, those of the rising `rows` that it has.

    `done` of them lie before the block. Returns how many lie before its end.
    """
    while done < len(rows) and rows[done] < first + len(block):
        source = features[done]
        target = block[rows[done] - first]
        for feature in range(len(source)):
            target[feature] = source[feature]
        done += 1
    return done

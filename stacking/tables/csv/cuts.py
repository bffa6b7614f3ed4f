"""Find the row ends at which a CSV file can be cut, in one scan of its bytes."""

import io
from typing import IO, NamedTuple

import numpy as np

from stacking.model.form import compiled
from stacking.model.records import Array
from stacking.tables import limits
from stacking.tables.csv.dialect import Dialect
from stacking.tables.csv.escapes import Escapes

QUOTE, LINE_FEED, RETURN = b'"\n\r'
# After a closing quote, the state is that of a cell's start.
ROW_START, CELL_START, IN_CELL, IN_QUOTES = range(4)


@compiled
def _row_ends(data: Array, delimiter: int, state: int) -> tuple[Array, int]:
    """Where rows end, and the state in which the next bytes start."""
    ends = np.empty(len(data) // 2 + 1, np.int32)
    count = 0
    last = len(data) - 1
    for at in range(len(data)):
        byte = data[at]
        # Of a run of bytes that are neither quotes nor line ends, only the last sets the state.
        if at < last and min(byte, data[at + 1]) > QUOTE:
            continue
        if state == IN_QUOTES:
            state = CELL_START if byte == QUOTE else IN_QUOTES
        elif byte == LINE_FEED or byte == RETURN:  # noqa: SIM109
            if state != ROW_START:
                ends[count] = at + 1
                count += 1
            state = ROW_START
        elif byte == QUOTE and state != IN_CELL:
            state = IN_QUOTES
        else:
            state = CELL_START if byte == delimiter else IN_CELL
    return ends[:count], state


def _seek_first_row(stream: IO[bytes], dialect: Dialect) -> int:
    stream.seek(0)
    text = io.TextIOWrapper(stream, "latin-1", newline="")  # one character for each byte
    size = sum(len(text.readline()) for _ in range(dialect.skipped_lines))
    return text.detach().seek(size)


class Cut(NamedTuple):
    """Where a piece starts."""

    byte: int
    row: int


def find_cuts(
    stream: IO[bytes], dialect: Dialect, escapes: Escapes, *, size: int, rows: int | None
) -> list[Cut]:
    """After every `rows` rows or, with None, about every `size` bytes."""
    position = _seek_first_row(stream, dialect)
    row = 0
    state = ROW_START
    cuts = [Cut(0, 0)]
    while data := stream.read(2**20):
        if data.endswith(b"\\"):
            data += stream.readline(limits.MOST_ROW_BYTES)
        data = escapes.masked(data)
        ends, state = _row_ends(np.frombuffer(data, np.uint8), ord(dialect.delimiter), state)
        chosen = range(0)
        if rows:
            chosen = range((-row - 1) % rows, len(ends), rows)
        elif position + len(data) - cuts[-1].byte >= size:
            chosen = range(len(ends))[-1:]
        cuts += [Cut(position + int(ends[index]), row + index + 1) for index in chosen]
        position += len(data)
        row += len(ends)
    return cuts

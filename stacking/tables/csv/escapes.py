r"""Spark and MySQL write a quote in a quoted cell as \", where the standard has "".

Arrow's own option for that would also drop the backslashes of bare cells, such as \N and C:\temp.
"""

import re
from dataclasses import dataclass
from itertools import islice

import numpy as np

from stacking.model.form import compiled
from stacking.model.records import Array

COMMON_DELIMITERS = ",;\t|"
COMPARED_LINES = 200
ESCAPED_QUOTE = b'\\"'
QUOTE, BACKSLASH = b'"\\'
CELL_START, IN_CELL, IN_QUOTES, AFTER_BACKSLASH = range(4)


def _line_pattern(quoted: str, delimiters: str) -> re.Pattern[bytes]:
    marks = re.escape(delimiters)
    cell = f'(?:"(?:{quoted})*+"|[^"{marks}]*+)'
    return re.compile(f"{cell}(?:[{marks}]{cell})*+".encode())


def first_escaped_line(data: bytes, delimiters: str) -> int | None:
    """Its offset, if more lines are well formed with backslash escapes than without."""
    if BACKSLASH not in data or ESCAPED_QUOTE not in data:  # the first search is much quicker
        return None
    standard = _line_pattern('[^"]|""', delimiters)
    escaped = _line_pattern(r'[^"\\]|\\.', delimiters)
    lines = list(
        islice((line for line in data.splitlines() if ESCAPED_QUOTE in line), COMPARED_LINES)
    )
    for_escapes = [
        line for line in lines if escaped.fullmatch(line) and not standard.fullmatch(line)
    ]
    against = [line for line in lines if standard.fullmatch(line) and not escaped.fullmatch(line)]
    return data.find(for_escapes[0]) if len(for_escapes) > len(against) else None


@compiled
def _doubled_quotes(data: Array, ends_cell: Array, state: int) -> tuple[Array, int]:
    """The bytes as the standard has them, and the state in which the next bytes start."""
    standard = np.empty(len(data) + 1, np.uint8)
    size = 0
    for byte in data:
        if state == AFTER_BACKSLASH:
            state = IN_QUOTES
            if byte != BACKSLASH:
                standard[size] = QUOTE if byte == QUOTE else BACKSLASH
                size += 1
        elif state == IN_QUOTES:
            if byte == BACKSLASH:
                state = AFTER_BACKSLASH
                continue
            if byte == QUOTE:
                state = CELL_START
        elif byte == QUOTE and state == CELL_START:
            state = IN_QUOTES
        else:
            state = CELL_START if ends_cell[byte] else IN_CELL
        standard[size] = byte
        size += 1
    return standard[:size], state


@dataclass
class Escapes:
    """Takes a file's blocks in order. If the first escapes come late, it acts from there on."""

    delimiters: str
    in_use: bool = False
    state: int = CELL_START

    def _plain_bytes(self, data: bytes) -> int:
        """How many come before the escapes start."""
        if self.in_use:
            return 0
        start = first_escaped_line(data, self.delimiters)
        self.in_use = start is not None
        return len(data) if start is None else start

    def standard(self, data: bytes) -> bytes:
        start = self._plain_bytes(data)
        if start == len(data):
            return data
        ends_cell = np.isin(np.arange(256), list(f"{self.delimiters}\r\n".encode()))
        escaped = np.frombuffer(data, np.uint8, offset=start)
        rewritten, self.state = _doubled_quotes(escaped, ends_cell, self.state)
        return data[:start] + rewritten.tobytes()

    def masked(self, data: bytes) -> bytes:
        """As many bytes, with no escaped quote. The block must not end in a backslash."""
        start = self._plain_bytes(data)
        if start == len(data):
            return data
        return data[:start] + data[start:].replace(b"\\\\", b"__").replace(ESCAPED_QUOTE, b"__")

"""How a CSV file is written, read off its first megabyte."""

import csv
import io
import re
import tempfile
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from stacking.errors import InputError
from stacking.tables.csv.encodings import BYTE_SAFE, decode
from stacking.tables.csv.escapes import COMMON_DELIMITERS, Escapes, first_escaped_line
from stacking.tables.formats import Formats
from stacking.tables.keys import name_key
from stacking.tables.limits import MOST_ROW_BYTES, check_width
from stacking.tables.parsing.numbers import decimal_evidence, read_numbers

SAMPLE_LINES = 2000
SAMPLE_CELLS = 100_000
SNIFFED_LINES = 200
SNIFFED_CHARACTERS = 2**17
MOST_TITLE_LINES = 20
PLAIN_FRACTION = re.compile(r"-?\d+\.\d+")
NUMBER_START = re.compile(r"\W*\d")
csv.field_size_limit(max(csv.field_size_limit(), MOST_ROW_BYTES))


@dataclass(frozen=True)
class Dialect:
    encoding: str
    delimiter: str
    skipped_lines: int = 0  # up to the first data row
    names: tuple[str, ...] = ()
    decimals: tuple[str | None, ...] = ()  # by column; None where the sample does not settle it
    header: str | None = None  # the line of names, if there is one
    is_padded: bool = False
    has_escapes: bool = False  # a quote in a quoted cell has a backslash before it
    guessed_word: str = ""  # as it was read, if the encoding is a guessed code page
    second_header: str = ""  # a further line of names below the header, which is left out


class Line(NamedTuple):
    number: int
    cells: list[str]


@lru_cache(maxsize=8)
def _sniff_delimiter(sample_text: str) -> str:
    import duckdb

    with (
        tempfile.NamedTemporaryFile("w", encoding="utf-8") as sample,
        duckdb.connect(config={"threads": 1}) as database,
    ):
        sample.write(sample_text)
        sample.flush()
        # With null_padding or a fixed quote, a file of semicolons can come out as one column.
        query = (
            "SELECT Delimiter "
            "FROM sniff_csv(?, ignore_errors = true, all_varchar = true, comment = '')"
        )
        try:
            return str(database.execute(query, [sample.name]).fetchall()[0][0])
        except duckdb.Error:
            return ""


def _delimiter(lines: list[str], name: str, sibling: Dialect | None, saved: str | None) -> str:
    if len(lines) > 2 and not lines[-1].endswith(("\n", "\r")):  # it may be cut short
        lines = lines[:-1]
    lines = [line.rstrip("\r\n") for line in lines[:SNIFFED_LINES]]
    if sibling and sibling.header in lines:  # sniffing takes longer than reading a small file
        return sibling.delimiter
    if (
        saved and saved not in COMMON_DELIMITERS and saved in "".join(lines[:1])
    ):  # one that the sniffer never finds
        return saved
    count = sum(size <= SNIFFED_CHARACTERS for size in accumulate(map(len, lines))) + 2
    if len(delimiter := _sniff_delimiter("".join(f"{line}\n" for line in lines[:count]))) != 1:
        raise InputError(
            f"{name}: cannot tell what separates the columns. Say so with --delimiter."
        )
    return delimiter


def _unpadded(cell: str) -> str:
    """A quote after a space is not seen by the parser, and stays in the cell."""
    bare = cell.strip()
    return (
        bare[1:-1].strip()
        if cell[:1].isspace() and len(bare) > 1 and bare[0] == bare[-1] == '"'
        else bare
    )


def _without_title(lines: list[Line]) -> list[Line]:
    """A title fills few of its line's cells, even where a spreadsheet has padded it."""
    width = Counter(len(line.cells) for line in reversed(lines)).most_common(1)[0][0]
    for place, (_, cells) in enumerate(lines[:MOST_TITLE_LINES]):
        filled = sum(bool(cell.strip()) for cell in cells)
        if 2 * filled > width or (
            len(cells) == 2 and not cells[0]
        ):  # pandas leaves its index without a name
            return lines[place:]
    return lines


def _is_header(first: list[str], below: list[list[str]]) -> bool:
    """Names are text that the rows do not repeat.

    Numbers among them are allowed if a name stands over numbers.
    """
    names = read_numbers(pa.array(first), None)
    if not (below := [row for row in below[:50] if row != first]):
        return bool(np.isnan(names.values).all())
    if np.isnan(names.values).all():
        repeated = sum(
            bool(column[0]) and column[0] in column[1:]
            for column in zip(first, *below, strict=True)
        )
        return 2 * repeated <= len(first)
    texts = pa.array([row[column] for row in below for column in names.unreadable], pa.string())
    is_number = ~np.isnan(read_numbers(texts, None).values).reshape(len(below), -1)
    return bool((is_number.mean(axis=0) > 0.5).any())


def _from_expected_names(lines: list[Line], expected: Collection[str]) -> list[Line]:
    """Start at the line that has most of the expected names, which may be below one of codes."""
    keys = set(map(name_key, expected))

    def matches(line: Line) -> set[str]:
        return keys.intersection(name_key(_unpadded(cell)) for cell in line.cells)

    if len(matches(lines[0])) * 2 > len(keys) or not keys:
        return lines
    counts = [len(matches(line)) for line in lines[:MOST_TITLE_LINES]]
    place = counts.index(max(counts))
    names = lines[place].cells
    below = [line for line in lines[place + 1 :] if len(line.cells) == len(names)]
    if not place or not below:
        return lines
    is_value = any(matches(line) >= matches(lines[place]) for line in below)  # a label, `fraud`
    if is_value or not _is_header(names, [line.cells for line in below]):
        return lines
    return lines[place:]


def _is_second_header(line: list[str], below: list[list[str]]) -> bool:
    """Distinct words, of which several stand over nothing but numbers."""
    below = below[:50]
    if len(below) < 2 or len(set(line)) < len(line) or any(map(NUMBER_START.match, line)):
        return False
    if len(read_numbers(pa.array(line), None).unreadable) < len(line):
        return False
    cells = pa.array([cell for row in below for cell in row], pa.string())
    is_number = ~np.isnan(read_numbers(cells, None).values).reshape(len(below), -1)
    return bool(is_number.all(axis=0).sum() >= 2)


def _decimals(
    rows: list[list[str]], width: int, delimiter: str, saved: str | None
) -> tuple[str | None, ...]:
    """A column's cells settle its decimal mark, or else the rest of the file, or the model."""
    cells = [cell for row in rows for cell in row]
    if delimiter == "," and "," not in "".join(cells) and any(map(PLAIN_FRACTION.fullmatch, cells)):
        return (".",) * width  # the same answer as below, and much quicker
    proved, has_point = decimal_evidence(pa.array(cells, pa.string()), width)
    in_file = set().union(*proved)
    if not in_file and delimiter == "," and has_point:
        in_file = {"."}
    settled = [marks or in_file for marks in proved]
    return tuple(min(marks) if len(marks) == 1 else None if marks else saved for marks in settled)


def _sample(lines: list[str], name: str, delimiter: str) -> list[Line]:
    reader = csv.reader(lines, delimiter=delimiter)
    try:
        return [
            Line(reader.line_num, row)
            for row in islice(reader, SAMPLE_LINES)
            if any(map(str.strip, row))
        ]
    except csv.Error as error:
        raise InputError(f"{name} is not a CSV file: {error}.") from error


def read_dialect(
    head: bytes,
    name: str,
    formats: Formats,
    saved: Mapping[str, Any],
    sibling: Dialect | None = None,
    expected: Collection[str] = (),
) -> Dialect:
    """`saved` has a model's formats, and `sibling` is the dialect of another file of the table.

    `expected` are names that the header should have.
    """
    text, encoding, guessed_word = decode(head, name, formats.encoding, saved.get("encoding"))
    delimiters = formats.delimiter or COMMON_DELIMITERS
    has_escapes = encoding in BYTE_SAFE and first_escaped_line(head, delimiters) is not None
    if has_escapes:
        text = Escapes(delimiters, in_use=True).standard(text.encode()).decode()
    above = formats.skip_rows or 0
    lines = list(islice(io.StringIO(text, newline=""), above, None))
    if not any(map(str.strip, lines)):
        return Dialect(encoding, ",")
    delimiter = formats.delimiter or _delimiter(lines, name, sibling, saved.get("delimiter"))
    if not (sample := _sample(lines, name, delimiter)):
        return Dialect(encoding, delimiter)
    if formats.skip_rows is None and formats.header is not False:
        sample = _from_expected_names(_without_title(sample), expected)
    (line, first), rows = sample[0], [cells for _, cells in sample[1:]]
    check_width(len(first), name)
    if rows and all(len(row) == len(first) + 1 and not row[-1].strip() for row in rows):
        first = [*first, ""]  # each row ends in a delimiter, and the header does not
    shown = f"line {above + line} is {lines[line - 1].strip()[:60]!r}"
    fitting = [row for row in rows if len(row) == len(first)][: SAMPLE_CELLS // len(first) + 1]
    if len(rows) > 2 and not fitting:
        raise InputError(
            f"{name}: {shown}, with {len(first)} cells, and the next has {len(rows[0])}. "
            "If it is a title, pass --skip-rows; else check the header, or pass --delimiter."
        )
    first_text, has_header = lines[line - 1].rstrip("\r\n"), formats.header
    if has_header is None and sibling and sibling.header == first_text:
        has_header = True
    if has_header is None:
        has_header = _is_header(first, fitting) or saved.get("header")
    if has_header is None:
        raise InputError(
            f"{name} seems to have no header: {shown}. Pass --no-header to name the columns "
            "column1, column2 and so on, or --header if that line has the names."
        )
    names = [
        (_unpadded(cell) if has_header else "") or f"column{place}"
        for place, cell in enumerate(first, 1)
    ]
    second_header = ""
    if not has_header:
        fitting.append(first)
    elif fitting and fitting[0] is rows[0] and _is_second_header(rows[0], fitting[1:]):
        line = sample[1].number
        second_header = lines[line - 1].strip()
        fitting = fitting[1:]
    # A file with another delimiter comes from another program, whose decimal mark the model does
    # not know.
    saved_decimal = saved.get("decimal") if saved.get("delimiter") in (None, delimiter) else None
    return Dialect(
        encoding,
        delimiter,
        above + (line if has_header else 0),
        tuple(names),
        (formats.decimal,) * len(names)
        if formats.decimal
        else _decimals(fitting, len(names), delimiter, saved_decimal),
        first_text if has_header else None,
        any(cell != cell.strip() for row in fitting for cell in row),
        has_escapes=has_escapes,
        guessed_word=guessed_word,
        second_header=second_header,
    )

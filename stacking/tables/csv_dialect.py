"""How a CSV file is written, read off its first megabyte."""

import codecs
import csv
import io
import tempfile
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

import numpy as np
import pyarrow as pa

from stacking.errors import InputError
from stacking.tables.formats import Formats
from stacking.tables.limits import MOST_ROW_BYTES
from stacking.tables.numbers import decimal_evidence, read_numbers

HEAD_BYTES = 2**20
SAMPLE_CELLS = 100_000
ENCODINGS = ["utf_8", "utf_16", "cp1252", "cp949"]  # with more candidates, Western files come out garbled
csv.field_size_limit(max(csv.field_size_limit(), MOST_ROW_BYTES))


@dataclass(frozen=True)
class Dialect:
    encoding: str
    delimiter: str
    skipped_lines: int  # up to the first data row
    names: tuple[str, ...]
    decimals: tuple[str | None, ...]  # by column; None where the sample does not settle it
    has_header: bool


def _decode(head: bytes, name: str, encoding: str | None) -> tuple[str, str]:
    if len(head) == HEAD_BYTES:  # end on a whole line, and in UTF-16 on a whole character
        end = max(head.rfind(b"\n"), head.rfind(b"\r"))
        if end < 0:
            raise InputError(f"{name}: the first line is longer than 1 MiB. Is this a CSV file?")
        head = head[: end - end % 2 if b"\0" in head else end]
    if encoding is None:
        import charset_normalizer

        match = charset_normalizer.from_bytes(head, cp_isolation=ENCODINGS, threshold=1.0).best()
        if match is None:
            raise InputError(f"{name} is neither parquet nor text in a known encoding. Name one with --encoding.")
        encoding = match.encoding
    try:
        return head.decode(encoding).removeprefix("\ufeff"), codecs.lookup(encoding).name
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{name} cannot be read as {encoding}: {error}. Name its encoding with --encoding.") from error


@lru_cache(maxsize=16)
def _delimiter(lines: str) -> str:
    import duckdb

    with (
        tempfile.NamedTemporaryFile("w", encoding="utf-8") as sample,
        duckdb.connect(config={"threads": 1}) as database,
    ):
        sample.write(lines)
        sample.flush()
        query = """SELECT Delimiter FROM sniff_csv(?, null_padding = true, strict_mode = false, all_varchar = true,
                   quote = '"', escape = '"', comment = '')"""
        try:
            return str(database.execute(query, [sample.name]).fetchall()[0][0])
        except duckdb.Error:
            return ""


def _is_number(cells: list[str]) -> np.ndarray:
    return ~np.isnan(read_numbers(pa.array(cells, pa.string()), None).values)


def _is_header(first: list[str], below: list[list[str]]) -> bool:
    """Names are text. Numbers among them are allowed if some name stands over a column of numbers."""
    numeric = _is_number(first)
    if not numeric.any():
        return True
    mostly_numbers = np.mean([_is_number(row) for row in below[:20]] or [numeric], axis=0) > 0.5
    unreadable = read_numbers(pa.array(first), None).unreadable
    return bool(mostly_numbers[unreadable].any())


def _decimals(rows: list[list[str]], width: int, delimiter: str) -> tuple[str | None, ...]:
    """A column's own cells settle its decimal mark, or else the rest of the file does."""
    cells = pa.array([row[column] for column in range(width) for row in rows], pa.string())
    evidence = [decimal_evidence(cells.slice(column * len(rows), len(rows))) for column in range(width)]
    in_file = set().union(*(proved for proved, _ in evidence))
    if not in_file and delimiter == "," and any(has_point for _, has_point in evidence):
        in_file = {"."}
    settled = [proved or in_file for proved, _ in evidence]
    return tuple(next(iter(marks)) if len(marks) == 1 else None for marks in settled)


def read_dialect(head: bytes, name: str, formats: Formats, saved_header: bool | None = None) -> Dialect:
    text, encoding = _decode(head, name, formats.encoding)
    lines = list(io.StringIO(text, newline=""))[formats.skip_rows or 0 :]
    delimiter = formats.delimiter or _delimiter("".join(line.rstrip("\r\n") + "\n" for line in lines[:200]))
    if len(delimiter) != 1:
        raise InputError(f"{name}: cannot tell what separates the columns. Say so with --delimiter.")
    reader = csv.reader(lines, delimiter=delimiter)
    try:
        numbered = [(reader.line_num, row) for row in islice(reader, 2000) if any(map(str.strip, row))]
    except csv.Error as error:
        raise InputError(f"{name} is not a CSV file: {error}.") from error
    if not numbered:
        return Dialect(encoding, delimiter, 0, (), (), True)
    width = Counter(len(row) for _, row in reversed(numbered)).most_common(1)[0][0]
    if formats.skip_rows is None and formats.header is not False:
        # A title fills few of its line's cells, even where a spreadsheet has padded it.
        is_full = [2 * sum(map(bool, map(str.strip, row))) > width for _, row in numbered[:20]]
        numbered = numbered[is_full.index(True) if any(is_full) and width > 2 else 0 :]
    line, first = numbered[0]
    rows = [row for _, row in numbered[1 : SAMPLE_CELLS // len(first) + 2] if len(row) == len(first)]
    has_header = formats.header
    if has_header is None:
        has_header = _is_header(first, rows) or saved_header
    if has_header is None:
        raise InputError(
            f"{name} seems to have no header: line {line} is {delimiter.join(first)[:60]!r}. Pass --no-header to "
            "name the columns column1, column2 and so on, or --header if that line has the names."
        )
    names = [(cell.strip() if has_header else "") or f"column{place}" for place, cell in enumerate(first, 1)]
    decimals = (formats.decimal,) * len(names) if formats.decimal else _decimals(rows, len(names), delimiter)
    skipped = (formats.skip_rows or 0) + (line if has_header else 0)
    return Dialect(encoding, delimiter, skipped, tuple(names), decimals, has_header)

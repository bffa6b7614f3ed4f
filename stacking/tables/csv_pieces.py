"""Cut CSV files into pieces at row ends, and read a piece as text cells."""

import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from stacking.errors import InputError
from stacking.model.form import compiled
from stacking.model.records import Array
from stacking.tables import limits
from stacking.tables.batch import Batch, BrokenRow, Origin
from stacking.tables.csv_dialect import HEAD_BYTES, Dialect
from stacking.tables.files import File
from stacking.tables.numbers import mask

COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh9": "bz2", b"PK\x03\x04": "zip"}
BYTES_PER_CELL = 6  # turns budgets of cells into budgets of text
SPLITTABLE_ENCODINGS = ("utf-8", "ascii", "cp1252", "cp949")  # a quote or line end is never part of a character


def compression_of(start: bytes) -> str | None:
    return next((name for magic, name in COMPRESSIONS.items() if start.startswith(magic)), None)


def refuse_workbook(name: str) -> InputError:
    return InputError(f"{name} is a workbook. Save the sheet as CSV, and pass that.")


def _only_member(stream: IO[bytes], name: str) -> IO[bytes]:
    archive = zipfile.ZipFile(stream)
    members = [each for each in archive.namelist() if not each.endswith("/") and not each.startswith("__MACOSX")]
    if "[Content_Types].xml" in members or "mimetype" in members:
        raise refuse_workbook(name)
    if len(members) != 1:
        raise InputError(f"{name} holds {len(members)} files. Unpack it, and pass the folder.")
    return archive.open(members[0])


class _Bounded(io.RawIOBase):
    """Ends after some bytes or, given an error, raises it there."""

    def __init__(self, stream: IO[bytes], size: int, error: Exception | None) -> None:
        self.stream, self.remaining, self.error = stream, size, error

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self.error and not self.remaining:
            raise self.error
        data = self.stream.read(min(len(buffer), self.remaining))
        self.remaining -= len(data)
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def open_bytes(file: File, start: int = 0, end: int | None = None) -> Iterator[IO[bytes]]:
    """A range of a plain file, or all that a compressed one expands to."""
    with file.open() as stream, ExitStack() as opened:
        compression = compression_of(stream.read(4))
        stream.seek(start)
        size, too_large = (end or file.size) - start, None
        try:
            if compression:
                unpacked = (
                    _only_member(stream, file.url) if compression == "zip" else pa.input_stream(stream, compression)
                )
                stream = opened.enter_context(unpacked)
                size = max(limits.ALWAYS_EXPANDED, limits.MOST_EXPANSION * file.size)
                too_large = InputError(
                    f"{file.url} expands to over {limits.MOST_EXPANSION} times its size. If that is right, unpack it."
                )
            yield io.BufferedReader(_Bounded(stream, size, too_large), 2**16)
        except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            if not compression:
                raise
            raise InputError(f"{file.url} is damaged or cut short ({error}). Copy it again.") from error


def read_head(file: File) -> bytes:
    with open_bytes(file) as stream:
        return stream.read(HEAD_BYTES)


@compiled
def _row_ends(data: Array, delimiter: int, state: int) -> tuple[Array, int]:
    """Where rows end. The state is 0 at a row's start, 1 at a cell's or after a closing quote, 2 in a cell, 3 in quotes."""
    ends, count = np.empty(len(data) // 2 + 1, np.int32), 0
    for at in range(len(data)):
        byte = data[at]
        if state == 3:
            state = 1 if byte == 34 else 3
        elif byte == 10 or byte == 13:
            if state:
                ends[count] = at + 1
                count += 1
            state = 0
        elif byte == 34 and state != 2:
            state = 3
        else:
            state = 1 if byte == delimiter else 2
    return ends[:count], state


def _skip_lines(stream: IO[bytes], dialect: Dialect) -> tuple[io.TextIOWrapper, str]:
    text = io.TextIOWrapper(stream, dialect.encoding, newline="")
    return text, "".join(text.readline() for _ in range(dialect.skipped_lines))


@dataclass(frozen=True)
class CsvPiece:
    file: File
    dialect: Dialect
    start: int = 0
    end: int | None = None
    first_row: int = 0

    @property
    def cells(self) -> int:
        return ((self.end or self.file.size) - self.start) // BYTES_PER_CELL

    @property
    def names(self) -> tuple[str, ...]:
        return self.dialect.names

    def split(self, cells: int, rows: int | None, parts: int) -> list["CsvPiece"]:
        """Cut at row ends, in one scan. A compressed or UTF-16 file stays one piece, which is streamed."""
        size = max(min(cells * BYTES_PER_CELL, self.file.size // parts + 1), 2**22)
        if (self.file.size <= size and not rows) or self.dialect.encoding not in SPLITTABLE_ENCODINGS:
            return [self]
        with self.file.open() as stream:
            if compression_of(stream.read(4)):
                return [self]
            stream.seek(0)
            text, skipped = _skip_lines(stream, self.dialect)
            text.detach()
            position, row, state, cuts = stream.seek(len(skipped.encode(self.dialect.encoding))), 0, 0, [(0, 0)]
            while data := stream.read(2**20):
                ends, state = _row_ends(np.frombuffer(data, np.uint8), ord(self.dialect.delimiter), state)
                if rows:
                    chosen = range((-row - 1) % rows, len(ends), rows)
                else:
                    chosen = range(len(ends))[-1:] if position + len(data) - cuts[-1][0] >= size else range(0)
                cuts += [(position + int(ends[index]), row + index + 1) for index in chosen]
                position, row = position + len(data), row + len(ends)
        cuts = [cut for cut in cuts if cut[0] < self.file.size]
        stops = [start for start, _ in cuts[1:]] + [self.file.size]
        return [
            CsvPiece(self.file, self.dialect, start, end, first)
            for (start, first), end in zip(cuts, stops, strict=True)
        ]

    def read(self, columns: Mapping[str, str], batch_rows: int) -> Iterator[Batch]:
        """`columns` maps the names wanted to the file's own."""
        try:
            yield from self._read(columns)
        except (UnicodeError, pa.ArrowInvalid) as error:
            if "Empty CSV" in str(error):
                return
            if "straddl" in str(error):
                cause = f"a row is longer than {limits.MOST_ROW_BYTES // 2**20} MiB, or a quote is never closed"
            elif isinstance(error, UnicodeError) or "UTF8" in str(error):
                cause = f"not all of it is {self.dialect.encoding}. Name its encoding with --encoding"
            else:
                cause = str(error)
            raise InputError(f"{self.file.url}: {cause}.") from error

    def _read(self, columns: Mapping[str, str]) -> Iterator[Batch]:
        dialect, broken = self.dialect, []

        def set_aside(row: Any) -> str:
            if row.text.strip(f' \t\r\n\x1a"{dialect.delimiter}'):
                reason = f"{row.actual_columns} cells where the header has {row.expected_columns}"
                if "\n" in row.text and row.text.count('"') % 2:
                    return "error"  # an open quote has swallowed the rows after it
                broken.append(BrokenRow(self.file.url, row.text, reason))
            return "skip"

        decimals = {name: dialect.decimals[dialect.names.index(own)] for name, own in columns.items()}
        row = self.first_row
        with open_bytes(self.file, self.start, self.end) as stream:
            reader = pyarrow.csv.open_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    column_names=dialect.names,
                    skip_rows=0 if self.start else dialect.skipped_lines,
                    encoding=dialect.encoding,
                    block_size=limits.MOST_ROW_BYTES,
                    use_threads=False,
                ),
                pyarrow.csv.ParseOptions(dialect.delimiter, newlines_in_values=True, invalid_row_handler=set_aside),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(dialect.names, pa.string()), null_values=[""], strings_can_be_null=True
                ),
            )
            for cells in reader:
                table = _without_empty_rows(pa.Table.from_batches([cells]))
                table = table.select(list(columns.values())).rename_columns(list(columns))
                yield Batch(table, [Origin(self.file.url, row, len(table))], decimals, broken[:])
                row += len(table)
                broken.clear()
        if broken:
            table = pa.table({name: pa.array([], pa.string()) for name in columns})
            yield Batch(table, [Origin(self.file.url, row, 0)], decimals, broken)


def _without_empty_rows(table: pa.Table) -> pa.Table:
    empty = np.ones(len(table), bool)
    for column in table.columns:
        empty &= ~mask(pc.not_equal(pc.ascii_trim_whitespace(column.chunk(0)), ""))
        if not empty.any():
            return table
    return table.filter(~empty)

"""A piece of a CSV file, between two row ends, which is read as text cells."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from stacking.errors import InputError
from stacking.model.records import Array
from stacking.storage.files import File
from stacking.tables import limits
from stacking.tables.batch import Batch, Origin
from stacking.tables.csv import cut_short
from stacking.tables.csv.cut_short import CutShort
from stacking.tables.csv.cuts import find_cuts
from stacking.tables.csv.dialect import Dialect
from stacking.tables.csv.encodings import BYTE_SAFE
from stacking.tables.csv.escapes import Escapes
from stacking.tables.csv.row_counter import RowCounter, has_line_end, unclosed_quote
from stacking.tables.csv.streams import Bounded, compression_of, open_bytes
from stacking.tables.parsing.numbers import mask, text_bytes

BYTES_PER_CELL = 6  # turns budgets of cells into budgets of text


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
    def weight(self) -> int:
        return self.cells

    @property
    def is_last(self) -> bool:
        return self.end in (None, self.file.size)

    @property
    def names(self) -> tuple[str, ...]:
        return self.dialect.names

    def split(self, cells: int, rows: int | None, parts: int) -> list["CsvPiece"]:
        """Cut at row ends, in one scan.

        A compressed or UTF-16 file stays one piece, which is streamed.
        """
        size = max(min(cells * BYTES_PER_CELL, self.file.size // parts + 1), 2**22)
        if (self.file.size <= size and not rows) or self.dialect.encoding not in BYTE_SAFE:
            return [self]
        with self.file.open() as stream:
            if compression_of(stream.read(4)):
                return [self]
            escapes = Escapes(self.dialect.delimiter, self.dialect.has_escapes)
            cuts = find_cuts(stream, self.dialect, escapes, size=size, rows=rows)
        cuts = [cut for cut in cuts if cut.byte < self.file.size]
        stops = [cut.byte for cut in cuts[1:]] + [self.file.size]
        dialect = replace(self.dialect, has_escapes=escapes.in_use)
        return [
            CsvPiece(self.file, dialect, start, end, first)
            for (start, first), end in zip(cuts, stops, strict=True)
        ]

    def read(self, columns: Mapping[str, str], batch_rows: int) -> Iterator[Batch]:
        """`columns` maps the names wanted to the file's own."""
        try:
            yield from self._read(columns)
        except (UnicodeError, pa.ArrowInvalid) as error:
            if "Empty CSV" in str(error) or "Could not skip initial" in str(error):
                return
            if (
                isinstance(error, UnicodeDecodeError)
                and error.reason in cut_short.HALF_CHARACTER_REASONS
            ):
                raise CutShort.in_mid_character(self.file.url) from error
            if "straddl" in str(error):
                cause = (
                    f"a row is over the limit of {limits.MOST_ROW_BYTES // 2**20} MiB, "
                    "or a quote is never closed"
                )
            elif isinstance(error, UnicodeError) or "UTF8" in str(error):
                cause = (
                    f"not all of it is {self.dialect.encoding}. Name its encoding with --encoding"
                )
            else:
                cause = str(error)
            raise InputError(f"{self.file.url}: {cause}.") from error

    def _read(self, columns: Mapping[str, str]) -> Iterator[Batch]:
        dialect = self.dialect
        skipped_lines = 0 if self.start else dialect.skipped_lines
        rows = RowCounter(self.file.url, dialect.delimiter, self.first_row, skipped_lines)
        place_of = {name: place for place, name in enumerate(dialect.names)}
        places = [place_of[own] for own in columns.values()]
        decimals = {
            name: dialect.decimals[place] for name, place in zip(columns, places, strict=True)
        }
        last_column: list[pa.Array] = []  # of the last two blocks
        with open_bytes(self.file, self.start, self.end) as stream:
            if (
                dialect.encoding == "utf-8"
            ):  # Arrow cannot hand a line with half a character to `skip`
                stream.check_tail = partial(
                    cut_short.refuse_half_character, self.file.url, encoding="utf-8"
                )
            if dialect.encoding in BYTE_SAFE:
                stream.rewrite = Escapes(dialect.delimiter, dialect.has_escapes).standard
            reader = pyarrow.csv.open_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    column_names=dialect.names,
                    skip_rows=skipped_lines,
                    encoding=dialect.encoding,
                    block_size=limits.MOST_ROW_BYTES,
                    use_threads=False,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=dialect.delimiter,
                    newlines_in_values=True,
                    invalid_row_handler=rows.skip,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(dialect.names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
            blocks: Iterator[Any] = chain(filter(len, reader), [None])
            for block, following in pairwise(blocks):
                last_column = [*last_column[-1:], block.column(block.num_columns - 1)]
                if stream.has_quotes:
                    self._refuse_swallowed_rows(block)
                is_filled = _is_filled(block)
                if following is None and self.is_last:
                    rows.skip_totals(block, is_filled)
                origins = rows.origins(is_filled)
                if following is None:
                    self._refuse_cut_line(stream, rows, last_column)
                    self._refuse_open_end(block, stream.tail)
                block = (block if is_filled.all() else block.filter(is_filled)).select(places)
                table = pa.Table.from_batches([block.rename_columns(list(columns))])
                if dialect.is_padded:
                    table = pa.table([_unpadded(cells) for cells in block.columns], list(columns))
                yield Batch(table, origins, decimals, rows.take_broken())
            if not last_column:
                self._refuse_cut_line(stream, rows, last_column)
        if broken := rows.take_broken():
            table = pa.table({name: pa.array([], pa.string()) for name in columns})
            yield Batch(table, [Origin(self.file.url, self.first_row, 0)], decimals, broken)

    def _refuse_cut_line(
        self, stream: Bounded, rows: RowCounter, last_column: list[pa.Array]
    ) -> None:
        """Once every row is parsed: a last line with no line end must look whole."""
        if not self.is_last or not cut_short.ends_in_mid_line(stream.tail):
            return
        if rows.skipped:  # the last line is not a row
            evidence = rows.shortfall
        elif last_column and not rows.has_totals:
            evidence = self._last_cell_evidence(stream.tail, pa.concat_arrays(last_column))
        else:
            return
        if evidence:
            raise CutShort.in_mid_line(self.file.url, evidence)

    def _last_cell_evidence(self, tail: bytes, column: pa.Array) -> str:
        *above, last = column[-cut_short.COMPARED_CELLS :].fill_null("").to_pylist()
        if has_line_end(last):
            is_open = not self._ends_in_quote_mark(tail)
        else:
            is_open = cut_short.ends_in_quotes(tail, self.dialect.delimiter)
        if is_open:
            return f"a quote is never closed at {last[:60]!r}"
        is_closed = tail.rstrip(b"\0").endswith(b'"')
        is_empty_row = not tail.splitlines()[-1].strip(self._padding)
        if is_closed or is_empty_row:
            return ""
        if self.start and len(above) < cut_short.COMPARED_CELLS - 1:
            above += self._first_cells(self.names[-1])
        if not cut_short.is_cut_cell(last, above):
            return ""
        return (
            f"its last cell, {last[:60]!r}, is only the start of what {self.names[-1]!r} has above"
        )

    def _first_cells(self, name: str) -> list[str]:
        """Of the file, for a piece that has few rows of its own."""
        before = CsvPiece(self.file, self.dialect, end=self.start)
        columns = [batch.column(name) for batch in islice(before._read({name: name}), 1)]
        cells = (column[: cut_short.COMPARED_CELLS].fill_null("") for column in columns)
        return [cell for column in cells for cell in column.to_pylist()]

    @property
    def _padding(self) -> bytes:
        return f" \t\r\n\0\x1a{self.dialect.delimiter}".encode()

    def _ends_in_quote_mark(self, tail: bytes) -> bool:
        return tail.rstrip(self._padding).endswith(b'"')

    def _refuse_open_end(self, block: pa.RecordBatch, tail: bytes) -> None:
        """The parser lets the end of the file close a quote."""
        cell = block.column(block.num_columns - 1)[-1].as_py() or ""
        if has_line_end(cell) and not self._ends_in_quote_mark(tail):
            raise unclosed_quote(self.file.url, cell)

    def _refuse_swallowed_rows(self, block: pa.RecordBatch) -> None:
        """A quote that is left open runs to the next, and the rows between become one cell."""
        for cells in block.columns:
            if has_line_end(text_bytes(cells).decode("latin-1")):
                for cell in cells.filter(pc.ends_with(cells, '"')).to_pylist():
                    holds_a_row = (
                        has_line_end(cell)
                        and cell.count(self.dialect.delimiter) >= block.num_columns - 1
                    )
                    if holds_a_row and cell.count('"') % 2:
                        raise unclosed_quote(self.file.url, cell)


def _unpadded(cells: pa.Array) -> pa.Array:
    if b'"' in text_bytes(cells):  # a quote after a space is not seen by the parser
        cells = pc.replace_substring_regex(cells, r'^\s+"([^"]*)"\s*$', r"\1")
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.equal(cells, ""), None, cells)


def _is_filled(block: pa.RecordBatch) -> Array:
    is_filled = np.zeros(len(block), bool)
    for place in range(block.num_columns):
        is_filled |= mask(
            pc.binary_length(pc.ascii_trim_whitespace(block.column(place))).cast(pa.bool_())
        )
        if is_filled.all():
            break
    return is_filled

"""Cut CSV files into pieces at row ends, and read a piece as text cells."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice, pairwise
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from stacking.errors import InputError
from stacking.model.form import compiled
from stacking.model.records import Array
from stacking.storage.files import File
from stacking.tables import limits
from stacking.tables.batch import Batch, BrokenRow, Origin
from stacking.tables.csv import cut_short
from stacking.tables.csv.cut_short import CutShort
from stacking.tables.csv.dialect import Dialect
from stacking.tables.csv.encodings import BYTE_SAFE
from stacking.tables.csv.escapes import Escapes
from stacking.tables.csv.streams import Bounded, compression_of, open_bytes
from stacking.tables.parsing.numbers import mask, text_bytes

BYTES_PER_CELL = 6  # turns budgets of cells into budgets of text
TOTALS = ("total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale", "합계")
QUOTE, LINE_FEED, RETURN = b'"\n\r'
ROW_START, CELL_START, IN_CELL, IN_QUOTES = range(
    4
)  # after a closing quote, the state is that of a cell's start


@compiled
def _row_ends(data: Array, delimiter: int, state: int) -> tuple[Array, int]:
    """Where rows end, and the state in which the next bytes start."""
    ends, count = np.empty(len(data) // 2 + 1, np.int32), 0
    for at in range(len(data)):
        byte = data[at]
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
            position, row, state = _seek_first_row(stream, self.dialect), 0, ROW_START
            cuts = [(0, 0)]  # the first byte and the first row of each piece
            escapes = Escapes(self.dialect.delimiter, self.dialect.has_escapes)
            while data := stream.read(2**20):
                if data.endswith(b"\\"):
                    data += stream.readline(limits.MOST_ROW_BYTES)
                data = escapes.masked(data)
                ends, state = _row_ends(
                    np.frombuffer(data, np.uint8), ord(self.dialect.delimiter), state
                )
                if rows:
                    chosen = range((-row - 1) % rows, len(ends), rows)
                else:
                    chosen = (
                        range(len(ends))[-1:]
                        if position + len(data) - cuts[-1][0] >= size
                        else range(0)
                    )
                cuts += [(position + int(ends[index]), row + index + 1) for index in chosen]
                position, row = position + len(data), row + len(ends)
        cuts = [cut for cut in cuts if cut[0] < self.file.size]
        stops = [start for start, _ in cuts[1:]] + [self.file.size]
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
        rows = _RowCounter(self.file.url, dialect.delimiter, self.first_row, skipped_lines)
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
        self, stream: Bounded, rows: "_RowCounter", last_column: list[pa.Array]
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
        if _has_line_end(last):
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
        if _has_line_end(cell) and not self._ends_in_quote_mark(tail):
            raise _open_quote(self.file.url, cell)

    def _refuse_swallowed_rows(self, block: pa.RecordBatch) -> None:
        """A quote that is left open runs to the next, and the rows between become one cell."""
        for cells in block.columns:
            if _has_line_end(text_bytes(cells).decode("latin-1")):
                for cell in cells.filter(pc.ends_with(cells, '"')).to_pylist():
                    holds_a_row = (
                        _has_line_end(cell)
                        and cell.count(self.dialect.delimiter) >= block.num_columns - 1
                    )
                    if holds_a_row and cell.count('"') % 2:
                        raise _open_quote(self.file.url, cell)


@dataclass
class _RowCounter:
    """Numbers rows as `split` does, counting the broken ones and those of empty cells, which are
    not handed on.
    """

    url: str
    delimiter: str
    first_row: int
    skipped_lines: int
    counted: int = 0
    skipped: list[int] = field(
        default_factory=list
    )  # rows of the piece; the parser runs ahead of its batches
    broken: list[BrokenRow] = field(default_factory=list)
    open_quote: str = ""
    has_totals: bool = False
    shortfall: str = ""  # of the last line that was skipped, if it has too few cells

    def skip(self, row: Any) -> str:
        self.skipped.append(row.number - self.skipped_lines - 1)
        self.shortfall = ""
        if row.actual_columns < row.expected_columns and row.text.strip(f" \t\x1a{self.delimiter}"):
            self.shortfall = (
                f"{row.text[:60]!r} has {row.actual_columns} of {row.expected_columns} cells"
            )
        if _has_line_end(row.text) and row.text.count('"') % 2:
            self.open_quote = self.open_quote or row.text
        elif row.text.strip(f' \t\r\n\x1a"{self.delimiter}'):
            reason = f"{row.actual_columns} cells where the header has {row.expected_columns}"
            self.broken.append(BrokenRow(self.url, row.text, reason))
        return "skip"

    def skip_totals(self, block: pa.RecordBatch, is_filled: Array) -> None:
        """A spreadsheet's last row may hold its sums, with nothing under the columns of text."""
        for last in np.flatnonzero(is_filled)[-1:]:
            if (block.column(0)[last].as_py() or "").strip(" :").lower() in TOTALS:
                cells = [column[last].as_py() or "" for column in block.columns]
                if not all(map(str.strip, cells)):
                    is_filled[last] = False
                    self.has_totals = True
                    self.broken.append(
                        BrokenRow(
                            self.url, self.delimiter.join(cells), "the totals of the rows above"
                        )
                    )

    def take_broken(self) -> list[BrokenRow]:
        if self.open_quote:
            raise _open_quote(self.url, self.open_quote)
        return _take_first(self.broken, len(self.broken))

    def origins(self, is_filled: Array) -> list[Origin]:
        """Of the next parsed rows that are filled: one for each run of them."""
        skipped = np.array(self.skipped[:], int)
        rows = np.arange(self.counted, self.counted + len(is_filled) + len(skipped))
        rows = rows[~np.isin(rows, skipped)][: len(is_filled)]
        self.counted = int(rows[-1]) + 1
        _take_first(self.skipped, int((skipped < self.counted).sum()))
        rows = rows[is_filled] + self.first_row
        runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
        return [Origin(self.url, int(run[0]) if len(run) else 0, len(run)) for run in runs]


def _take_first(items: list[Any], count: int) -> list[Any]:
    """In place, since the parser may be appending to the list."""
    taken = items[:count]
    del items[:count]
    return taken


def _has_line_end(text: str) -> bool:
    return "\n" in text or "\r" in text


def _open_quote(url: str, text: str) -> InputError:
    return InputError(
        f"{url}: a quote is never closed at {text[:60]!r}, and hides the rows after it. Correct it."
    )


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

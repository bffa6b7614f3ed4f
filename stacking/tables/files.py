"""Open files as a table: cut them into pieces, and group those into partitions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from stacking.errors import InputError
from stacking.progress import log
from stacking.runtime.runner import Runner
from stacking.runtime.stopping import raise_if_stopped
from stacking.storage.files import File
from stacking.tables.batch import BATCH_BYTES, Batch
from stacking.tables.csv.dialect import Dialect, read_dialect
from stacking.tables.csv.pieces import BYTES_PER_CELL, CsvPiece
from stacking.tables.csv.streams import read_head
from stacking.tables.formats import Formats
from stacking.tables.parquet.pieces import ParquetPiece, open_ranges
from stacking.tables.table import (
    BATCH_CELLS,
    Table,
    batch_rows,
    check_names,
    common_schema,
    is_binary,
    match_columns,
    plain_type,
)
from stacking.tables.workbooks import Sheet, SheetRequest, is_workbook

FILES_PER_TASK = 200
OPENING_CELLS = 2000  # opening a file costs about as much as reading these
FEWEST_PARTITION_CELLS = 2**22 // BYTES_PER_CELL  # less is not worth a task

Piece = CsvPiece | ParquetPiece


def _cast(cells: pa.Array, column: pa.Field, url: str) -> pa.Array:
    may_be_id = pa.types.is_integer(cells.type)  # a long one must not be rounded
    are_bytes = is_binary(plain_type(cells.type))  # they must be UTF-8 to become text
    try:
        return cells.cast(column.type, safe=may_be_id or are_bytes)
    except pa.ArrowException as error:
        if are_bytes:
            raise InputError(
                f"{url}: column {column.name!r} starts as text, and then has bytes that are not "
                "UTF-8. Correct them, or leave the column out with --drop."
            ) from error
        raise InputError(
            f"{url}: column {column.name!r} holds {cells.type}, which does not fit the "
            f"{column.type} of the table's other files. Save it with one type in all of them."
        ) from error


def _read_piece(piece: Piece, schema: pa.Schema, rows: int) -> Iterator[Batch]:
    """With the columns that the file's folders give, and in the types of the whole table."""
    folder_values = dict(piece.file.keys)
    remedy = "The table's other files have it: add it here, or leave it out with --drop."
    spellings = match_columns(schema.names, [*folder_values, *piece.names], piece.file.url, remedy)
    in_file = {
        name: spelling
        for name, spelling in spellings.items()
        if spelling not in folder_values or spelling in piece.names
    }
    for batch in piece.read(in_file, rows):
        raise_if_stopped()
        if batch.table.schema == schema:
            yield batch
            continue
        arrays = []
        for column in schema:
            if column.name in in_file:
                cells = batch.table[column.name]
            elif (value := folder_values[spellings[column.name]]) is None:
                cells = pa.nulls(len(batch), column.type)
            else:
                cells = pa.repeat(pa.scalar(value, pa.string()), len(batch))
            arrays.append(_cast(cells, column, piece.file.url))
        yield replace(batch, table=pa.table(arrays, schema=schema))


@dataclass(frozen=True)
class FilePartition:
    pieces: tuple[Piece, ...]

    def batches(self, schema: pa.Schema, cells: int = BATCH_CELLS) -> Iterator[Batch]:
        """Small files and blocks are joined into batches of about `cells`."""
        rows = batch_rows(cells, len(schema))
        most_bytes = max(BATCH_BYTES, cells * BYTES_PER_CELL)
        waiting: list[Batch] = []
        waiting_rows = waiting_bytes = 0
        for piece in self.pieces:
            for batch in _read_piece(piece, schema, rows):
                fits = (
                    waiting_rows + len(batch) <= rows
                    and waiting_bytes + batch.text_bytes <= most_bytes
                )
                if waiting and (batch.decimals != waiting[0].decimals or not fits):
                    yield Batch.concat(waiting)
                    waiting = []
                    waiting_rows = waiting_bytes = 0
                waiting.append(batch)
                waiting_rows += len(batch)
                waiting_bytes += batch.text_bytes
                if waiting_rows >= rows or waiting_bytes >= most_bytes:
                    yield Batch.concat(waiting)
                    waiting = []
                    waiting_rows = waiting_bytes = 0
        if waiting:
            yield Batch.concat(waiting)


@dataclass(frozen=True, kw_only=True)
class _Opening:
    """How a worker opens files, and cuts them."""

    formats: Formats
    saved: Mapping[str, object]
    expected: Sequence[str]
    piece_cells: int
    pieces_per_file: int  # at least, if the file is large enough, so that each thread has one

    def _as_text(self, file: File, start: bytes, sibling: Dialect | None) -> CsvPiece:
        formats = self.formats
        if is_workbook(file, start):
            request = SheetRequest(formats.sheet, tuple(self.expected), formats.decimal or ".")
            file = Sheet.of(file, request)
            formats = replace(formats, encoding="utf-8", delimiter=",")
        head = read_head(file)
        dialect = read_dialect(head, file.url, formats, self.saved, sibling, self.expected)
        return CsvPiece(file, dialect)

    def _whole(self, file: File, sibling: Dialect | None) -> tuple[Piece, pa.Schema]:
        with open_ranges(file) as stream:
            start = stream.read(4)
        if not start:
            return ParquetPiece(file, (), (), 0, 0), pa.schema([])
        piece: Piece
        if start == b"PAR1" or file.url.endswith(".parquet"):
            piece, schema = ParquetPiece.whole(file)
        else:
            piece = self._as_text(file, start, sibling)
            check_names(piece.names, file.url)
            schema = pa.schema([(name, pa.string()) for name in piece.names])
        columns = [column.with_type(plain_type(column.type)) for column in schema]
        names = set(schema.names)
        columns += [(key, pa.string()) for key, _ in file.keys if key not in names]
        return piece, pa.schema(columns)

    def cut(self, files: tuple[File, ...]) -> tuple[list[Piece], list[pa.Schema]]:
        """The files' pieces, and their schemas with few repeats."""
        pieces: list[Piece] = []
        schemas: list[pa.Schema] = []
        sibling = None
        for file in files:
            whole, schema = self._whole(file, sibling)
            if isinstance(whole, CsvPiece):
                sibling = whole.dialect
            elif pieces and pieces[-1].names == whole.names:
                # One copy of the names for thousands of files.
                whole = replace(whole, names=pieces[-1].names)
            if schema not in schemas[-4:]:
                schemas.append(schema)
            if whole.names and (whole.cells or isinstance(whole, CsvPiece)):
                rows = self.formats.partition_rows
                pieces += whole.split(self.piece_cells, rows, self.pieces_per_file)
        return pieces, schemas


def _in_partitions(pieces: Sequence[Piece], cells: int) -> list[FilePartition]:
    """Small files share a partition. A file that was cut was cut to be in several."""
    groups: list[list[Piece]] = [[]]
    total = 0
    for piece in pieces:
        if groups[-1] and (total + piece.weight > cells or groups[-1][-1].file == piece.file):
            groups.append([])
            total = 0
        groups[-1].append(piece)
        total += piece.weight + OPENING_CELLS
    return [FilePartition(tuple(group)) for group in groups]


def learnt_formats(pieces: Sequence[Piece], formats: Formats) -> dict[str, object]:
    def agreed(values: set[str]) -> str | None:
        return values.pop() if len(values) == 1 else None

    dialects = [piece.dialect for piece in pieces if isinstance(piece, CsvPiece)]
    encodings = {dialect.encoding for dialect in dialects}
    marks = {mark for dialect in dialects for mark in dialect.decimals if mark}
    return {
        "header": formats.header,
        "encoding": agreed({name for name in encodings if not name.startswith("utf")}),
        "delimiter": agreed({dialect.delimiter for dialect in dialects}),
        "decimal": formats.decimal or agreed(marks),
        "missing": list(formats.missing),
    }


def _tell_of_guesses(pieces: Sequence[Piece]) -> None:
    """Once for each guess, however many files it was made for."""
    notes: dict[str, str] = {}
    for piece in pieces:
        if not isinstance(piece, CsvPiece):
            continue
        dialect = piece.dialect
        if isinstance(piece.file, Sheet) and piece.file.chosen:
            notes.setdefault(
                piece.file.chosen,
                f"{piece.file.url} is read from its sheet {piece.file.chosen!r}. "
                "For another, pass --sheet.",
            )
        if dialect.guessed_word:
            notes.setdefault(
                dialect.encoding,
                f"{piece.file.url} is not UTF-8, and is read as {dialect.encoding}, in which it "
                f"has {dialect.guessed_word!r}. If that is garbled, pass --encoding.",
            )
        if dialect.second_header:
            notes.setdefault(
                dialect.second_header,
                f"{piece.file.url}: the line {dialect.second_header[:60]!r} is taken for a second "
                "line of names, and left out.",
            )
    for note in notes.values():
        log.warning("%s", note)


def open_files(
    runner: Runner,
    name: str,
    files: Sequence[File],
    formats: Formats,
    *,
    saved: Mapping[str, object],
    expected: Sequence[str],
    most_cells: int,
) -> Table:
    """Workers read each file's header or footer.

    `saved` has a model's formats, if there is one. `expected` are names that a header should have.
    """
    for file in files:
        if not file.size and file.url.endswith(".parquet") and len(files) > 1:
            raise InputError(
                f"{file.url} has no bytes, so its rows are lost. Copy it again, or remove it."
            )
    opening = _Opening(
        formats=formats,
        saved=saved,
        expected=expected,
        piece_cells=most_cells,
        pieces_per_file=math.ceil(runner.threads / len(files)),
    )
    per_task = min(FILES_PER_TASK, math.ceil(len(files) / runner.threads))
    groups = [tuple(files[start : start + per_task]) for start in range(0, len(files), per_task)]
    opened = runner.gather(runner.map(opening.cut, groups))
    pieces = [piece for group, _ in opened for piece in group]
    _tell_of_guesses(pieces)

    cells_per_thread = sum(piece.weight for piece in pieces) // runner.threads + 1
    cells = min(most_cells, max(cells_per_thread, FEWEST_PARTITION_CELLS))
    if formats.partition_rows:
        cells = 0  # each piece is a partition
    partitions = _in_partitions(pieces, cells)
    return Table(
        name=name,
        schema=common_schema([schema for _, schemas in opened for schema in schemas]),
        partitions=partitions,
        formats=formats,
        learnt_formats=learnt_formats(pieces, formats),
        about_rows=sum(piece.cells // len(piece.names) for piece in pieces),
        layout=[[(piece.start, piece.end) for piece in part.pieces] for part in partitions],
        folder_keys=frozenset(key for piece in pieces for key, _ in piece.file.keys),
    )

"""A table is a list of partitions, which workers read as streams of batches."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import pyarrow as pa

from stacking.credentials import without_credentials
from stacking.errors import InputError, suggestion
from stacking.model.schema import Schema
from stacking.runtime.runner import Future, Runner
from stacking.storage.files import File
from stacking.tables.batch import BATCH_BYTES, Batch
from stacking.tables.csv.dialect import Dialect, read_dialect
from stacking.tables.csv.pieces import BYTES_PER_CELL, CsvPiece
from stacking.tables.csv.streams import read_head, refuse_workbook
from stacking.tables.formats import Formats
from stacking.tables.keys import name_key
from stacking.tables.limits import check_width
from stacking.tables.parquet.pieces import ParquetPiece, open_ranges

PARTITION_CELLS = 2**24
BATCH_CELLS = 2**21
SEGMENTED_CELLS = 2**25
FILES_PER_TASK = 200
OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"

Piece = CsvPiece | ParquetPiece


def match_columns(
    wanted: Sequence[str], names: Sequence[str], where: str, remedy: str = ""
) -> dict[str, str]:
    """Find each wanted name exactly, or else apart from case and padding."""
    exact = set(names)
    if exact.issuperset(wanted):
        return {name: name for name in wanted}
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(name_key(name), []).append(name)
    found = {}
    for name in wanted:
        first, *others = [name] if name in exact else alike.get(name_key(name), [""])
        if others:
            raise InputError(
                f"{where} has both {first!r} and {others[0]!r}, and either may be {name!r}. Rename one."
            )
        found[name] = first
    if not names:
        raise InputError(f"{where} is empty.")
    if absent := [name for name, own in found.items() if own not in exact]:
        more = f" (nor {len(absent) - 1} more, such as {absent[1]!r})" if absent[1:] else ""
        taken = set(found.values())
        spare = [name for name in names if name not in taken]
        hint = suggestion(absent[0], spare) if spare else ""
        if remedy and not hint.startswith("Did"):
            hint = ""
        raise InputError(
            " ".join(filter(None, [f"{where} has no column {absent[0]!r}{more}.", hint, remedy]))
        )
    return found


def plain_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if pa.types.is_float16(kind):
        return pa.float32()
    return pa.string() if pa.types.is_string_view(kind) else kind


def _cast(cells: pa.Array, column: pa.Field, url: str) -> pa.Array:
    try:
        return cells.cast(
            column.type, safe=pa.types.is_integer(cells.type)
        )  # a long id must not be rounded
    except pa.ArrowException as error:
        raise InputError(
            f"{url}: column {column.name!r} holds {cells.type}, which does not fit the {column.type} of the table's "
            "other files. Save it with one type in all of them."
        ) from error


class Partition(Protocol):
    """A run of a table's rows, which one task reads."""

    def batches(self, schema: pa.Schema, cells: int = BATCH_CELLS) -> Iterator[Batch]:
        """The columns of `schema`, under its names and in its types, about `cells` at a time."""


@dataclass(frozen=True)
class FilePartition:
    pieces: tuple[Piece, ...]

    def batches(self, schema: pa.Schema, cells: int = BATCH_CELLS) -> Iterator[Batch]:
        """The columns of `schema`, in its types. Small files and blocks are joined into batches of about `cells`."""
        rows = max(cells // max(len(schema), 1), 2048)
        most_bytes = max(BATCH_BYTES, cells * BYTES_PER_CELL)
        waiting: list[Batch] = []
        waiting_rows = waiting_bytes = 0
        for piece in self.pieces:
            for batch in self._read(piece, schema, rows):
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

    @staticmethod
    def _read(piece: Piece, schema: pa.Schema, rows: int) -> Iterator[Batch]:
        keys = dict(piece.file.keys)
        remedy = "The table's other files have it: add it here, or leave it out with --drop."
        columns = match_columns(schema.names, [*keys, *piece.names], piece.file.url, remedy)
        inside = {
            name: own for name, own in columns.items() if own not in keys or own in piece.names
        }
        for batch in piece.read(inside, rows):
            if batch.table.schema != schema:
                arrays = [
                    batch.table[name]
                    if name in inside
                    else pa.repeat(pa.scalar(keys[own], pa.string()), len(batch))
                    for name, own in columns.items()
                ]
                table = pa.table(
                    [
                        _cast(array, column, piece.file.url)
                        for array, column in zip(arrays, schema, strict=True)
                    ],
                    schema=schema,
                )
                batch = replace(batch, table=table)
            yield batch


@dataclass
class Table:
    name: str
    schema: pa.Schema
    partitions: Sequence[Partition | Future[Partition]]  # a frame's are on the workers
    formats: Formats = field(default_factory=Formats)
    files: list[File] = field(default_factory=list)
    learnt_formats: dict[str, Any] = field(default_factory=dict)  # for a model to keep
    about_rows: int = 0  # exact for parquet, and a guess from the size for CSV
    batch_cells: int = BATCH_CELLS
    # Where the partitions were cut. Work on one can be resumed only if this is the same.
    layout: list[list[tuple[int, int]]] = field(default_factory=list)
    folder_keys: frozenset[str] = frozenset()  # the columns that `key=value` folders give

    def has(self, name: str) -> bool:
        return name_key(name) in map(name_key, self.schema.names)

    def find(self, names: Sequence[str], remedy: str = "") -> list[str]:
        """The table's own spelling of each name."""
        found = match_columns(names, self.schema.names, self.name, remedy)
        return [found[name] for name in names]

    def select(self, names: Sequence[str], remedy: str = "") -> pa.Schema:
        """What to pass to `batches`, to get these columns under these names."""
        found = match_columns(names, self.schema.names, self.name, remedy)
        return pa.schema([(name, self.schema.field(own).type) for name, own in found.items()])


def check_names(names: Sequence[str], where: str) -> None:
    check_width(len(names), where)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{where} has two columns named {repeated[0]!r}. Rename one.")


def _open_file(
    file: File, formats: Formats, saved: Mapping[str, Any], sibling: Dialect | None
) -> tuple[Piece, pa.Schema]:
    with open_ranges(file) as stream:
        start = stream.read(4)
    if not start:
        return ParquetPiece(file, (), (), 0, 0), pa.schema([])
    if start == OLD_WORKBOOK:
        raise refuse_workbook(file.url)
    piece: Piece
    if start == b"PAR1" or file.url.endswith(".parquet"):
        piece, schema = ParquetPiece.whole(file)
    else:
        piece = CsvPiece(file, read_dialect(read_head(file), file.url, formats, saved, sibling))
        schema = pa.schema([(name, pa.string()) for name in piece.names])
    check_names(schema.names, file.url)
    keys = [(key, pa.string()) for key, _ in file.keys if key not in schema.names]
    return piece, pa.schema([*((each.name, plain_type(each.type)) for each in schema), *keys])


def _open_files(
    files: tuple[File, ...], formats: Formats, saved: Mapping[str, Any], cells: int, parts: int
) -> tuple[list[Piece], list[pa.Schema]]:
    pieces: list[Piece] = []
    schemas: list[pa.Schema] = []
    sibling = None
    for file in files:
        piece, schema = _open_file(file, formats, saved, sibling)
        if isinstance(piece, CsvPiece):
            sibling = piece.dialect
        if schema not in schemas[-4:]:
            schemas.append(schema)
        if pieces and pieces[-1].names == piece.names and isinstance(piece, ParquetPiece):
            piece = replace(
                piece, names=pieces[-1].names
            )  # one copy of the names for thousands of files
        if piece.names and (piece.cells or isinstance(piece, CsvPiece)):
            pieces += piece.split(cells, formats.partition_rows, parts)
    return pieces, schemas


def common_schema(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """Every column of any file, in a type that holds each file's values: text, if no other does."""
    fields: dict[str, pa.Field] = {}
    for schema in schemas:
        keys = [name_key(name) for name in schema.names]
        for key, each in zip(
            keys if len(set(keys)) == len(keys) else schema.names, schema, strict=True
        ):
            known = fields.setdefault(key, each)
            if known.type != each.type:
                try:
                    pair = [pa.schema([known]), pa.schema([known.with_type(each.type)])]
                    fields[key] = pa.unify_schemas(pair, promote_options="permissive").field(0)
                except pa.ArrowException:
                    fields[key] = known.with_type(pa.string())
    return pa.schema(fields.values())


def _in_partitions(pieces: Sequence[Piece], cells: int) -> list[FilePartition]:
    groups: list[list[Piece]] = [[]]
    total = 0
    for piece in pieces:
        if groups[-1] and (total + piece.weight > cells or groups[-1][-1].file == piece.file):
            groups.append([])
            total = 0
        groups[-1].append(piece)
        total += piece.weight + 2000  # opening a file costs about as much as that
    return [FilePartition(tuple(group)) for group in groups]


def _learnt_formats(pieces: Sequence[Piece], formats: Formats) -> dict[str, Any]:
    def only(values: set[str | None]) -> str | None:
        return values.pop() if len(values) == 1 else None

    dialects = [piece.dialect for piece in pieces if isinstance(piece, CsvPiece)]
    return {
        "header": formats.header,
        "encoding": only(
            {dialect.encoding for dialect in dialects if not dialect.encoding.startswith("utf")}
        ),
        "delimiter": only({dialect.delimiter for dialect in dialects}),
        "decimal": formats.decimal
        or only({mark for dialect in dialects for mark in dialect.decimals if mark}),
        "missing": list(formats.missing),
    }


def open_table(
    name: str,
    files: list[File],
    runner: Runner,
    formats: Formats,
    saved: Mapping[str, Any] | None = None,
    cells: int = PARTITION_CELLS,
) -> Table:
    """Workers read each file's header or footer, and cut it into pieces. `saved` has a model's formats."""
    for file in files:
        if not file.size and file.url.endswith(".parquet") and len(files) > 1:
            raise InputError(
                f"{file.url} has no bytes, so its rows are lost. Copy it again, or remove it."
            )
    size = min(FILES_PER_TASK, -(-len(files) // runner.threads))
    groups = [tuple(files[start : start + size]) for start in range(0, len(files), size)]
    opened = runner.gather(
        runner.map(
            _open_files, groups, formats, saved or {}, cells, -(-runner.threads // len(files))
        )
    )
    pieces = [piece for group, _ in opened for piece in group]
    share = max(
        sum(piece.weight for piece in pieces) // runner.threads + 1, 2**22 // BYTES_PER_CELL
    )
    partitions = _in_partitions(pieces, 0 if formats.partition_rows else min(cells, share))
    schema = common_schema([schema for _, schemas in opened for schema in schemas])
    rows = sum(piece.cells // len(piece.names) for piece in pieces)
    return Table(
        without_credentials(name),
        schema,
        partitions,
        formats,
        files,
        _learnt_formats(pieces, formats),
        rows,
        layout=[[(piece.start, piece.end) for piece in part.pieces] for part in partitions],
        folder_keys=frozenset(key for piece in pieces for key, _ in piece.file.keys),
    )


def open_table_for(
    schema: Schema, name: str, files: list[File], runner: Runner, formats: Formats
) -> Table:
    """A table for a model to score. Each batch costs something for each segment, so segments get large ones."""
    cells = SEGMENTED_CELLS if schema.segment else PARTITION_CELLS
    table = open_table(name, files, runner, formats, schema.formats, cells)
    return replace(table, batch_cells=cells) if schema.segment else table

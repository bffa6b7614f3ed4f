"""A table is a list of partitions, which workers read as streams of batches."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from stacking.errors import InputError, suggestion
from stacking.model.schema import Schema
from stacking.tables.batch import Batch
from stacking.tables.csv_dialect import read_dialect
from stacking.tables.csv_pieces import BYTES_PER_CELL, CsvPiece, read_head, refuse_workbook
from stacking.tables.files import File
from stacking.tables.formats import Formats
from stacking.tables.keys import name_key
from stacking.tables.limits import MOST_COLUMNS
from stacking.tables.parquet_pieces import ParquetPiece
from stacking.tasks import Runner

PARTITION_CELLS = 2**24
BATCH_CELLS = 2**21
SEGMENTED_CELLS = 2**25
FILES_PER_TASK = 200
OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"

Piece = CsvPiece | ParquetPiece


def match_columns(wanted: Sequence[str], names: Sequence[str], where: str, remedy: str = "") -> dict[str, str]:
    """Find each wanted name exactly, or else apart from case and padding."""
    exact = set(names)
    by_key = {} if exact.issuperset(wanted) else {name_key(name): name for name in names}
    found = {name: name if name in exact else by_key.get(name_key(name), "") for name in wanted}
    if absent := [name for name, own in found.items() if own not in exact]:
        others = f" (nor {len(absent) - 1} more, such as {absent[1]!r})" if absent[1:] else ""
        spare = exact - set(found.values())
        hint = suggestion(absent[0], sorted(spare, key=names.index)) if spare else ""
        advice = f"{hint if hint.startswith('Did') else ''} {remedy}" if remedy else hint
        raise InputError(f"{where} has no column {absent[0]!r}{others}. {advice.strip()}".strip())
    return found


def plain_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if pa.types.is_float16(kind):
        return pa.float32()
    return pa.string() if pa.types.is_string_view(kind) else kind


@dataclass(frozen=True)
class Partition:
    pieces: tuple[Piece, ...]

    def batches(self, schema: pa.Schema, cells: int = BATCH_CELLS) -> Iterator[Batch]:
        """The columns of `schema`, in its types. Small files and blocks are joined into batches of about `cells`."""
        rows = max(cells // max(len(schema), 1), 2048)
        waiting: list[Batch] = []
        for piece in self.pieces:
            for batch in self._read(piece, schema, rows):
                if waiting and (batch.decimals != waiting[0].decimals or sum(map(len, waiting)) + len(batch) > rows):
                    yield Batch.concat(waiting)
                    waiting = []
                waiting.append(batch)
                if len(batch) >= rows:
                    yield Batch.concat(waiting)
                    waiting = []
        if waiting:
            yield Batch.concat(waiting)

    @staticmethod
    def _read(piece: Piece, schema: pa.Schema, rows: int) -> Iterator[Batch]:
        keys = dict(piece.file.keys)
        remedy = "The table's other files have it: add it here, or leave it out with --drop."
        columns = match_columns(schema.names, [*keys, *piece.names], piece.file.url, remedy)
        inside = {name: own for name, own in columns.items() if own not in keys or own in piece.names}
        for batch in piece.read(inside, rows):
            if batch.table.schema != schema:
                arrays = [
                    batch.table[name] if name in inside else pa.repeat(pa.scalar(keys[own], pa.string()), len(batch))
                    for name, own in columns.items()
                ]
                batch.table = pa.table(
                    [array.cast(kind, safe=False) for array, kind in zip(arrays, schema.types, strict=True)],
                    schema=schema,
                )
            yield batch


@dataclass
class Table:
    name: str
    schema: pa.Schema
    partitions: list[Any]  # each has `batches`, or is a future of something that has
    formats: Formats = field(default_factory=Formats)
    files: list[File] = field(default_factory=list)
    learnt_formats: dict[str, Any] = field(default_factory=dict)  # for a model to keep
    about_rows: int = 0  # exact for parquet, and a guess from the size for CSV
    batch_cells: int = BATCH_CELLS

    def find(self, names: Sequence[str], remedy: str = "") -> list[str]:
        """The table's own spelling of each name."""
        found = match_columns(names, self.schema.names, self.name, remedy)
        return [found[name] for name in names]

    def select(self, names: Sequence[str], remedy: str = "") -> pa.Schema:
        """What to pass to `batches`, to get these columns under these names."""
        found = match_columns(names, self.schema.names, self.name, remedy)
        return pa.schema([(name, self.schema.field(own).type) for name, own in found.items()])


def check_names(names: Sequence[str], where: str) -> None:
    if len(names) > MOST_COLUMNS:
        raise InputError(f"{where} has {len(names):,} columns, and the limit is {MOST_COLUMNS:,}.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{where} has two columns named {repeated[0]!r}. Rename one.")


def _open_file(file: File, formats: Formats, saved_header: bool | None) -> tuple[Piece, pa.Schema]:
    with file.open() as stream:
        start = stream.read(4)
    if not start:
        return ParquetPiece(file, (), (), 0, 0), pa.schema([])
    if start == OLD_WORKBOOK:
        raise refuse_workbook(file.url)
    piece: Piece
    if start == b"PAR1" or file.url.endswith(".parquet"):
        piece, schema = ParquetPiece.whole(file)
    else:
        piece = CsvPiece(file, read_dialect(read_head(file), file.url, formats, saved_header))
        schema = pa.schema([(name, pa.string()) for name in piece.names])
    check_names(schema.names, file.url)
    keys = [(key, pa.string()) for key, _ in file.keys if key not in schema.names]
    return piece, pa.schema([*((each.name, plain_type(each.type)) for each in schema), *keys])


def _open_files(
    files: tuple[File, ...], formats: Formats, saved_header: bool | None, cells: int, parts: int
) -> tuple[list[Piece], list[pa.Schema]]:
    pieces: list[Piece] = []
    schemas: list[pa.Schema] = []
    for file in files:
        piece, schema = _open_file(file, formats, saved_header)
        if schema not in schemas[-4:]:
            schemas.append(schema)
        if pieces and pieces[-1].names == piece.names and isinstance(piece, ParquetPiece):
            piece = replace(piece, names=pieces[-1].names)  # one copy of the names for thousands of files
        if piece.names and piece.cells + isinstance(piece, CsvPiece):
            pieces += piece.split(cells, formats.partition_rows, parts)
    return pieces, schemas


def common_schema(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """Every column of any file, in a type that holds each file's values: text, if no other does."""
    fields: dict[str, pa.Field] = {}
    for schema in schemas:
        keys = [name_key(name) for name in schema.names]
        for key, each in zip(keys if len(set(keys)) == len(keys) else schema.names, schema, strict=True):
            known = fields.setdefault(key, each)
            if known.type != each.type:
                try:
                    pair = [pa.schema([known]), pa.schema([known.with_type(each.type)])]
                    fields[key] = pa.unify_schemas(pair, promote_options="permissive").field(0)
                except pa.ArrowException:
                    fields[key] = known.with_type(pa.string())
    return pa.schema(fields.values())


def _in_partitions(pieces: Sequence[Piece], cells: int) -> list[Partition]:
    groups: list[list[Piece]] = [[]]
    total = 0
    for piece in pieces:
        if groups[-1] and (total + piece.cells > cells or groups[-1][-1].file == piece.file):
            groups.append([])
            total = 0
        groups[-1].append(piece)
        total += piece.cells + 2000  # opening a file costs about as much as that
    return [Partition(tuple(group)) for group in groups]


def open_table(
    name: str,
    files: list[File],
    runner: Runner,
    formats: Formats,
    saved_header: bool | None = None,
    cells: int = PARTITION_CELLS,
) -> Table:
    """Workers read each file's header or footer, and cut it into pieces."""
    size = min(FILES_PER_TASK, -(-len(files) // runner.threads))
    groups = [tuple(files[start : start + size]) for start in range(0, len(files), size)]
    opened = runner.gather(
        runner.map(_open_files, groups, formats, saved_header, cells, -(-runner.threads // len(files)))
    )
    pieces = [piece for group, _ in opened for piece in group]
    share = max(sum(piece.cells for piece in pieces) // runner.threads + 1, 2**22 // BYTES_PER_CELL)
    partitions = _in_partitions(pieces, 0 if formats.partition_rows else min(cells, share))
    dialects = [piece.dialect for piece in pieces if isinstance(piece, CsvPiece)]
    marks = {mark for dialect in dialects for mark in dialect.decimals if mark}
    learnt = {
        "header": False if any(not dialect.has_header for dialect in dialects) else None,
        "decimal": marks.pop() if len(marks) == 1 else None,
        "missing": list(formats.missing),
    }
    schema = common_schema([schema for _, schemas in opened for schema in schemas])
    rows = sum(piece.cells // len(piece.names) for piece in pieces)
    return Table(name, schema, partitions, formats, files, learnt, rows)


def open_table_for(schema: Schema, name: str, files: list[File], runner: Runner, formats: Formats) -> Table:
    """A table for a model to score. Each batch costs something for each segment, so segments get large ones."""
    cells = SEGMENTED_CELLS if schema.segment else PARTITION_CELLS
    table = open_table(name, files, runner, formats, schema.formats.get("header"), cells)
    return replace(table, batch_cells=cells) if schema.segment else table

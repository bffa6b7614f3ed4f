"""A table is a list of partitions, which workers read as streams of batches."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import pyarrow as pa

from stacking.errors import InputError, suggestion
from stacking.model.schema import Schema
from stacking.runtime.runner import Future
from stacking.tables.batch import Batch
from stacking.tables.formats import Formats
from stacking.tables.keys import name_key
from stacking.tables.limits import check_width

PARTITION_CELLS = 2**24
BATCH_CELLS = 2**21
SEGMENTED_CELLS = 2**25
FEWEST_BATCH_ROWS = 2048


class Partition(Protocol):
    """A run of a table's rows, which one task reads."""

    def batches(self, schema: pa.Schema, cells: int = BATCH_CELLS) -> Iterator[Batch]:
        """The columns of `schema`, under its names and in its types, about `cells` at a time."""


class WrapsPartition:
    """For a class that holds a partition, which may hold cells or features of history.

    Dask spills results by their stated size, and a worker that holds more is killed.
    """

    partition: Partition

    def __sizeof__(self) -> int:
        return sys.getsizeof(self.partition)


@dataclass
class Table:
    name: str
    schema: pa.Schema
    partitions: Sequence[Partition | Future[Partition]]  # a frame's are on the workers
    formats: Formats = field(default_factory=Formats)
    learnt_formats: dict[str, object] = field(default_factory=dict)  # for a model to keep
    about_rows: int = 0  # exact for parquet, and a guess from the size for CSV
    batch_cells: int = BATCH_CELLS
    # Where the partitions were cut. Work on one can be resumed only if this is the same.
    layout: list[list[tuple[int, int | None]]] = field(default_factory=list)
    folder_keys: frozenset[str] = frozenset()  # the columns that `key=value` folders give

    def has(self, name: str) -> bool:
        return name_key(name) in map(name_key, self.schema.names)

    def find(self, names: Sequence[str], remedy: str = "") -> list[str]:
        """The table's own spelling of each name."""
        spellings = match_columns(names, self.schema.names, self.name, remedy)
        return [spellings[name] for name in names]

    def select(self, names: Sequence[str], remedy: str = "") -> pa.Schema:
        """What to pass to `batches`, to get these columns under these names."""
        spellings = match_columns(names, self.schema.names, self.name, remedy)
        return pa.schema(
            [(name, self.schema.field(spelling).type) for name, spelling in spellings.items()]
        )


def batch_cells_for(schema: Schema | None) -> int:
    """Each batch costs something for each of a model's segments, so segments get large ones."""
    return SEGMENTED_CELLS if schema and schema.segment else BATCH_CELLS


def batch_rows(cells: int, columns: int) -> int:
    return max(cells // max(columns, 1), FEWEST_BATCH_ROWS)


def _no_such_column(absent: list[str], spare: list[str], where: str, remedy: str) -> InputError:
    """`spare` are the table's columns that nothing asked for, of which one may be meant."""
    more = ""
    if len(absent) > 1:
        more = f" (nor {len(absent) - 1} more, such as {absent[1]!r})"
    hint = suggestion(absent[0], spare) if spare else ""
    if remedy and not hint.startswith("Did"):
        hint = ""
    sentences = [f"{where} has no column {absent[0]!r}{more}.", hint, remedy]
    return InputError(" ".join(filter(None, sentences)))


def match_columns(
    wanted: Sequence[str], names: Sequence[str], where: str, remedy: str = ""
) -> dict[str, str]:
    """Each wanted name's spelling in `names`: the same, or the same but for case and padding."""
    exact = set(names)
    if exact.issuperset(wanted):
        return {name: name for name in wanted}
    if not names:
        raise InputError(f"{where} is empty.")
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(name_key(name), []).append(name)
    spellings = {}
    absent = []
    for name in dict.fromkeys(wanted):
        matches = [name] if name in exact else alike.get(name_key(name), [])
        if len(matches) > 1:
            raise InputError(
                f"{where} has both {matches[0]!r} and {matches[1]!r}, "
                f"and either may be {name!r}. Rename one."
            )
        if matches:
            spellings[name] = matches[0]
        else:
            absent.append(name)
    if absent:
        taken = set(spellings.values())
        raise _no_such_column(absent, [name for name in names if name not in taken], where, remedy)
    return spellings


def check_names(names: Sequence[str], where: str) -> None:
    check_width(len(names), where)
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"{where} has two columns named {repeated[0]!r}. Rename one.")


def is_binary(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_binary(kind)
        or pa.types.is_large_binary(kind)
        or pa.types.is_fixed_size_binary(kind)
    )


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type without the encodings that the readers of cells do not take."""
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if pa.types.is_float16(kind):
        return pa.float32()
    if pa.types.is_string_view(kind):
        return pa.string()
    if pa.types.is_binary_view(kind):
        return pa.binary()
    return kind


def _widened(column: pa.Field, other_type: pa.DataType) -> pa.Field:
    both = [pa.schema([column]), pa.schema([column.with_type(other_type)])]
    try:
        widened = pa.unify_schemas(both, promote_options="permissive").field(0)
    except pa.ArrowException:
        return column.with_type(pa.string())
    are_times = pa.types.is_timestamp(column.type) and pa.types.is_timestamp(other_type)
    if are_times and widened.type.unit == "ns":  # which would wrap the other part's far dates
        return widened.with_type(pa.timestamp("us", widened.type.tz))
    return widened


def common_schema(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """Every column of any part, in a type that holds each part's values: text, if no other does."""
    columns: dict[str, pa.Field] = {}
    for schema in schemas:
        keys = [name_key(name) for name in schema.names]
        if len(set(keys)) < len(keys):  # case alone tells two of its columns apart
            keys = schema.names
        for key, column in zip(keys, schema, strict=True):
            known = columns.setdefault(key, column)
            if known.type != column.type:
                columns[key] = _widened(known, column.type)
    return pa.schema(columns.values())

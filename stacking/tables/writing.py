"""Write tables as parquet or CSV, and join the parts that workers wrote."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from stacking.errors import InputError
from stacking.storage.locations import filesystem
from stacking.storage.parts import whole_file
from stacking.tables.parsing.numbers import is_text

FORMULA_START = r"(\s*[=+\-@＝＋－＠]|[\t\r])"
# What a spreadsheet would take for a number or a date, and change: leading zeros, a phone's plus,
# twelve digits or more, and codes such as 12E3 and 3-4.
FRAGILE = r"(-?0[0-9]+|\+[0-9]+|-?[0-9]{12,}(\.0*)?|[0-9]+[eE][0-9]+|[0-9]{1,4}[-/][0-9]{1,4})"
BINARY_NOISE = re.compile(r"-?[0-9]+\.[0-9]*(0{8}|9{8})[0-9]{1,3}")  # as in 386.45000000000005
BYTE_ORDER_MARK = "\ufeff"  # without it, Excel reads UTF-8 as a code page


def write_parquet(url: str, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    repetitive = [
        field.name
        for field in schema
        if is_text(field.type) or field.name in ("prediction", "fold")
    ]
    with (
        whole_file(url) as stream,
        pq.ParquetWriter(stream, schema, use_dictionary=repetitive) as writer,
    ):
        for table in tables:
            writer.write_table(table)


def _read_parts(urls: Sequence[str]) -> Iterator[pa.Table]:
    for url in urls:
        system, path = filesystem(url)
        with system.open(path, "rb") as stream:
            parquet = pq.ParquetFile(stream)
            yield from (
                parquet.read_row_group(index, use_threads=False)
                for index in range(parquet.num_row_groups)
            )


def count_rows(urls: Sequence[str]) -> int:
    return sum(
        pq.read_metadata(path, filesystem=system).num_rows for system, path in map(filesystem, urls)
    )


def join_parquet(urls: Sequence[str], schema: pa.Schema, url: str) -> None:
    write_parquet(url, schema, _read_parts(urls))


def _inert(cells: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    Plain numbers stay.
    """
    is_number = pc.match_substring_regex(cells, r"^[+-]?[0-9.,]+([eE][+-]?[0-9]+)?$")
    return pc.if_else(
        is_number, cells, pc.replace_substring_regex(cells, f"^{FORMULA_START}", r"'\1")
    )


def as_written(names: Sequence[str]) -> list[str]:
    """Column names as `join_csv` writes them."""
    return list(_inert(pa.array(names)).to_pylist())


def from_csv_text(table: pa.Table) -> pa.Table:
    """Take the apostrophes that `join_csv` added off the names and the cells."""

    def plain(cells: pa.Array) -> pa.Array:
        return pc.replace_substring_regex(cells, f"^'{FORMULA_START}", r"\1")

    return pa.table(
        [plain(cells) for cells in table.columns], plain(pa.array(table.column_names)).to_pylist()
    )


def join_csv(urls: Sequence[str], schema: pa.Schema, url: str) -> None:
    for field in schema:
        if pa.types.is_nested(field.type) or "binary" in str(field.type):
            raise InputError(
                f"A CSV file cannot hold column {field.name!r}, of {field.type}. Score to a folder."
            )
    names = as_written(schema.names)
    with whole_file(url) as stream:
        stream.write(BYTE_ORDER_MARK.encode())
        with pyarrow.csv.CSVWriter(
            stream, pa.schema(zip(names, schema.types, strict=True))
        ) as writer:
            for table in _read_parts(urls):
                columns = [
                    _inert(cells)
                    if is_text(cells.type) and cells.null_count < len(cells)
                    else cells
                    for cells in table.columns
                ]
                writer.write_table(pa.table(columns, names))


def _as_text(value: object) -> str:
    if value is None or value != value:  # NaN
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        return str(int(value))  # pandas makes floats of ids that have gaps
    text = str(value)
    return f"{float(text):.15g}" if BINARY_NOISE.fullmatch(text) else text


def _guarded(values: Sequence[object]) -> list[str]:
    cells = _inert(pa.array(map(_as_text, values), pa.string()))
    return list(pc.replace_substring_regex(cells, rf"^( *{FRAGILE} *)$", r"'\1").to_pylist())


def unguarded(cells: pa.Array) -> pa.Array:
    """Without the apostrophes of `spreadsheet_csv`, whose cells people copy into their lists."""
    if not is_text(cells.type):
        return cells
    return pc.replace_substring_regex(cells, f"^'({FORMULA_START}| *{FRAGILE} *$)", r"\1")


def spreadsheet_csv(table: pa.Table) -> bytes:
    """For people. A cell that a spreadsheet would run or change gets an apostrophe in front."""
    text = io.StringIO()
    text.write(BYTE_ORDER_MARK)
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)  # some spreadsheets also split at semicolons
    writer.writerow(_guarded(table.column_names))
    for batch in table.to_batches(max_chunksize=10_000):
        writer.writerows(
            zip(*(_guarded(cells.to_pylist()) for cells in batch.columns), strict=True)
        )
    return text.getvalue().encode()

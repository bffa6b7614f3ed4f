"""Write tables as parquet or CSV, and join the parts that workers wrote."""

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
        stream.write("\ufeff".encode())  # without it, Excel reads UTF-8 as a code page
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

"""Write files that appear whole, and join the parts that workers wrote."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from stacking.errors import InputError
from stacking.tables.access import Access
from stacking.tables.locations import as_os_errors, filesystem, is_local
from stacking.tables.numbers import is_text
from stacking.tables.versions import hash_content

FORMULA_START = r"(\s*[=+\-@＝＋－＠]|[\t\r])"
OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def whole_file(url: str, access: Access | None = None) -> Iterator[IO[bytes]]:
    """Appears under its name only once it is complete and on disk. Two tasks may write one file at once.

    A local file gets `access`, or else that of the file that it replaces.
    """
    system, path = filesystem(url)
    if not is_local(system):
        stream = system.open(path, "wb", autocommit=False)
        try:
            with stream:
                yield stream
        except BaseException:
            with suppress(OSError):
                stream.discard()
            raise
        stream.commit()
        return
    draft = f"{path}.{uuid.uuid4().hex}.draft"
    access = access or Access.of(path)
    mode = 0o600 if access else 0o666
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT, mode), "wb") as stream:
            if access:
                access.give_to(draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(draft, path)
    except OSError as error:
        if error.errno in OUT_OF_ROOM:
            error.filename = path  # a failed write does not say where
        raise
    finally:
        with suppress(FileNotFoundError):
            os.remove(draft)


def write_bytes(url: str, data: bytes, access: Access | None = None) -> None:
    system, path = filesystem(url)
    if not is_local(system):
        system.pipe_file(path, data)  # one request, where a stream takes three
        return
    with whole_file(url, access) as stream:
        stream.write(data)


def set_access(path: str, access: Access | None) -> None:
    """Only its owner can change a file, so one that a worker wrote as another user is copied."""
    if access is None:
        return
    if os.geteuid() in (0, os.stat(path).st_uid):
        access.give_to(path)
    elif access != Access.of(path):
        with open(path, "rb") as original, whole_file(path, access) as copy:
            shutil.copyfileobj(original, copy)


def read_bytes(url: str) -> bytes:
    system, path = filesystem(url)
    with as_os_errors():
        return bytes(system.cat_file(path))


def content_hash(url: str) -> str:
    return hash_content(*filesystem(url)).version


def write_parquet(url: str, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    repetitive = [field.name for field in schema if is_text(field.type) or field.name in ("prediction", "fold")]
    with whole_file(url) as stream, pq.ParquetWriter(stream, schema, use_dictionary=repetitive) as writer:
        for table in tables:
            writer.write_table(table)


def _read_parts(urls: Sequence[str]) -> Iterator[pa.Table]:
    for url in urls:
        system, path = filesystem(url)
        with system.open(path, "rb") as stream:
            parquet = pq.ParquetFile(stream)
            yield from (parquet.read_row_group(index, use_threads=False) for index in range(parquet.num_row_groups))


def count_rows(urls: Sequence[str]) -> int:
    return sum(pq.read_metadata(path, filesystem=system).num_rows for system, path in map(filesystem, urls))


def join_parquet(urls: Sequence[str], schema: pa.Schema, url: str) -> None:
    write_parquet(url, schema, _read_parts(urls))


def _inert(cells: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Plain numbers stay."""
    is_number = pc.match_substring_regex(cells, r"^[+-]?[0-9.,]+([eE][+-]?[0-9]+)?$")
    return pc.if_else(is_number, cells, pc.replace_substring_regex(cells, f"^{FORMULA_START}", r"'\1"))


def as_written(names: Sequence[str]) -> list[str]:
    """Column names as `join_csv` writes them."""
    return list(_inert(pa.array(names)).to_pylist())


def from_csv_text(table: pa.Table) -> pa.Table:
    """Take the apostrophes that `join_csv` added off the names and the cells."""

    def plain(cells: pa.Array) -> pa.Array:
        return pc.replace_substring_regex(cells, f"^'{FORMULA_START}", r"\1")

    return pa.table([plain(cells) for cells in table.columns], plain(pa.array(table.column_names)).to_pylist())


def join_csv(urls: Sequence[str], schema: pa.Schema, url: str) -> None:
    for field in schema:
        if pa.types.is_nested(field.type) or "binary" in str(field.type):
            raise InputError(f"A CSV file cannot hold column {field.name!r}, of {field.type}. Score to a folder.")
    names = as_written(schema.names)
    with whole_file(url) as stream:
        stream.write("\ufeff".encode())  # without it, Excel reads UTF-8 as a code page
        with pyarrow.csv.CSVWriter(stream, pa.schema(zip(names, schema.types, strict=True))) as writer:
            for table in _read_parts(urls):
                columns = [
                    _inert(cells) if is_text(cells.type) and cells.null_count < len(cells) else cells
                    for cells in table.columns
                ]
                writer.write_table(pa.table(columns, names))

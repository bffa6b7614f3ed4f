"""Cut a table, once, into a file for each day: what a nightly job would have been given.

A day's file depends on that day's rows alone, so its version says whether they have changed.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from stacking.errors import InputError
from stacking.features.history.coverage import Coverage
from stacking.features.reader import CellReader
from stacking.model.records import digest
from stacking.model.schema import Schema
from stacking.runtime.runner import Runner
from stacking.storage.access import close_work_folder
from stacking.storage.files import File, filesystem, is_local, list_files
from stacking.storage.outputs.manifests import Manifest
from stacking.storage.parts import whole_file
from stacking.storage.publishing import Output
from stacking.tables.batch import Batch, refuse_broken_rows
from stacking.tables.column_types import type_columns
from stacking.tables.formats import Formats
from stacking.tables.keys import name_key
from stacking.tables.parsing.dates import DAY
from stacking.tables.sources import FileSource, Source
from stacking.tables.table import BATCH_CELLS, Partition, Table, batch_rows
from stacking.tables.writing import write_parquet
from stacking.version import __version__

EPOCH = date(1970, 1, 1)
ROW_ID = "backtest_row"  # stands in for the id of a table that has none
IDS_PER_DAY = 10**10


@dataclass
class DayFiles(FileSource):
    """Some of the days' files, as one table."""

    def has_changed(self) -> bool:
        return False  # the backtest holds their lock


@dataclass(frozen=True, kw_only=True)
class Days:
    folder: str
    files: dict[date, File]  # in order; a day with no rows has none
    undated_rows: int  # left out: they have no time, or a stray one such as 1970
    spelling: dict[str, str]  # formats that the whole table settles, and one day may not

    @property
    def template(self) -> str:
        return f"{self.folder}/{{date}}.parquet"

    def only(self, days: Sequence[date]) -> DayFiles:
        """Of days that have rows, in order."""
        span = f"of {days[0]}" if len(days) == 1 else f"from {days[0]} to {days[-1]}"
        return DayFiles(f"{self.folder} {span}", [self.files[day] for day in days])

    def between(self, first: date, last: date) -> DayFiles | None:
        """Both days count. None if they have no rows."""
        days = [day for day in self.files if first <= day <= last]
        return self.only(days) if days else None

    def before(self, day: date) -> DayFiles | None:
        return self.between(min(self.files), day - timedelta(1))


@dataclass(frozen=True, kw_only=True)
class Cutting:
    """How a table is to be cut."""

    time: str
    formats: Formats
    needed: Sequence[str]  # columns that the table must have
    unused: Sequence[str]  # these columns are not read, and are left blank
    adds_id: bool


@dataclass(frozen=True, kw_only=True)
class _Sorting:
    cells: CellReader
    time: str
    columns: pa.Schema  # those that are read


@dataclass
class _Sorted:
    """A partition in a file, in which each row group has rows of one day."""

    url: str
    groups: dict[int, list[int]]  # by the day's number since 1970
    rows: Counter[int]  # likewise
    undated_rows: int = 0


def _refuse_unsettled_numbers(batch: Batch, cells: CellReader) -> None:
    """A CSV file has a decimal mark for each column, and the days have one for all."""
    if cells.formats.decimal:
        return
    for name in batch.table.column_names:
        mark = batch.decimals.get(name, ".")
        if mark == ",":
            raise InputError(
                f"Column {name!r} of {batch.origins[0].file} has decimal commas, and others have "
                "points. Save the table with one decimal mark, or as parquet."
            )
        if mark is None:
            cells.numbers(batch, name)  # which refuses a number that may be read in two ways


def _sort_partition(partition: Partition, url: str, sorting: _Sorting) -> _Sorted:
    result = _Sorted(url, {}, Counter())
    group = 0
    with whole_file(url) as stream, pq.ParquetWriter(stream, sorting.columns) as writer:
        for batch in partition.batches(sorting.columns):
            refuse_broken_rows(batch)
            _refuse_unsettled_numbers(batch, sorting.cells)
            days = sorting.cells.strictly(batch, sorting.time, "date") // DAY
            dated = np.flatnonzero(np.isfinite(days))
            result.undated_rows += len(batch) - len(dated)
            order = dated[np.argsort(days[dated], kind="stable")]
            rows = batch.table.take(order)
            runs = np.unique(days[order].astype(int), return_index=True, return_counts=True)
            for day, start, count in np.transpose(runs).tolist():
                writer.write_table(rows.slice(start, count), row_group_size=count)
                result.groups.setdefault(day, []).append(group)
                result.rows[day] += count
                group += 1
    return result


def _read_groups(groups_by_url: dict[str, list[int]]) -> Iterator[pa.Table]:
    for url, groups in groups_by_url.items():
        system, path = filesystem(url)
        with system.open(path, "rb") as stream:
            parquet = pq.ParquetFile(stream)
            for group in groups:
                yield parquet.read_row_group(group, use_threads=False)


def _in_even_groups(tables: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    """So that a file's bytes do not depend on where the partitions were cut."""
    waiting = None
    for table in tables:
        waiting = table if waiting is None else pa.concat_tables([waiting, table])
        while len(waiting) > rows:
            yield waiting.slice(0, rows).combine_chunks()
            waiting = waiting.slice(rows)
    if waiting is not None:
        yield waiting.combine_chunks()


@dataclass(frozen=True, kw_only=True)
class _DayFile:
    url: str
    day: int
    groups_by_url: dict[str, list[int]]
    schema: pa.Schema
    adds_id: bool

    def _tables(self) -> Iterator[pa.Table]:
        next_id = self.day * IDS_PER_DAY
        size = batch_rows(BATCH_CELLS, len(self.schema))
        for rows in _in_even_groups(_read_groups(self.groups_by_url), size):
            columns = dict(zip(rows.column_names, rows.columns, strict=True))
            if self.adds_id:
                columns[ROW_ID] = pa.array(next_id + np.arange(len(rows)))
                next_id += len(rows)
            for field in self.schema:
                columns.setdefault(field.name, pa.nulls(len(rows), field.type))
            yield pa.table(columns, schema=self.schema)

    def write(self) -> None:
        write_parquet(self.url, self.schema, self._tables())


def _spelling_of(runner: Runner, table: Table, time: str) -> dict[str, str]:
    rows, columns = type_columns(table, runner, [time], time=time)
    if not rows:
        raise InputError(f"{table.name} has no rows.")
    if columns[time].kind != "date":
        raise InputError(
            f"A backtest goes day by day, so --time {time!r} must hold dates. Turn it into dates, "
            "or say how they are written with --date-format."
        )
    spelling = {
        "decimal": table.learnt_formats.get("decimal"),
        "date_order": columns[time].date_order,
    }
    return {name: str(value) for name, value in spelling.items() if value}


def _cut(runner: Runner, source: Source, cutting: Cutting, output: Output, key: str) -> Manifest:
    table = source.expecting([cutting.time]).open(runner, cutting.formats)
    [time] = table.find([cutting.time])
    table.find(cutting.needed)
    spelling = _spelling_of(runner, table, time)
    unused = set(map(name_key, cutting.unused))
    formats = replace(
        cutting.formats, date_order=spelling.get("date_order"), decimal=spelling.get("decimal")
    )
    sorting = _Sorting(
        cells=CellReader(Schema.without_features(time), formats),
        time=time,
        columns=table.select([name for name in table.schema.names if name_key(name) not in unused]),
    )
    folder = output.staging(runner.check_paths)
    shared = runner.share(sorting)
    tasks = [
        runner.submit(_sort_partition, partition, f"{folder}/{number}.sorted", shared)
        for number, partition in enumerate(table.partitions)
    ]
    parts = runner.gather(tasks, "Cutting into days")
    rows = sum((part.rows for part in parts), Counter[int]())
    span = Coverage({str(day): count for day, count in rows.items()}).span_but_for_strays()

    schema = table.schema.remove_metadata()
    adds_id = cutting.adds_id and not table.has(ROW_ID)
    if adds_id:
        schema = schema.append(pa.field(ROW_ID, pa.int64()))
    files = {
        f"{EPOCH + timedelta(day)}.parquet": _DayFile(
            url=f"{folder}/{day}.part",
            day=day,
            groups_by_url={part.url: part.groups[day] for part in parts if day in part.groups},
            schema=schema,
            adds_id=adds_id,
        )
        for day in span
        if day in rows
    }
    runner.wait(runner.map(_DayFile.write, map(runner.share, files.values())))
    output.system.rm([part.url for part in parts])
    if source.has_changed():
        raise InputError(f"{source.name} changed during the run. Run again once it is complete.")
    stray_rows = sum(count for day, count in rows.items() if day not in span)
    undated_rows = stray_rows + sum(part.undated_rows for part in parts)
    return output.publish(
        {name: file.url for name, file in files.items()},
        {"job": key, "spelling": spelling, "undated_rows": undated_rows},
    )


def cut_into_days(runner: Runner, source: Source, cutting: Cutting, output: Output) -> Days:
    """The output must be open. If it is up to date, the table is not read."""
    key = digest([source.fingerprint, repr(cutting), __version__])
    manifest = output.previous()
    if not manifest or manifest["job"] != key:
        with runner.scope():
            manifest = _cut(runner, source, cutting, output, key)
    if is_local(output.system):
        close_work_folder(output.path, output_mode=0o700)  # it is a copy of the table
    files = {
        date.fromisoformat(file.url.rpartition("/")[2].removesuffix(".parquet")): file
        for file in list_files(output.url)
        if file.url.endswith(".parquet")
    }
    return Days(
        folder=output.url,
        files=dict(sorted(files.items())),
        undated_rows=manifest["undated_rows"],
        spelling=manifest["spelling"],
    )

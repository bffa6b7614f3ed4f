"""Labels that come in a table of their own, joined to the rows by id as each batch is read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from stacking.errors import InputError
from stacking.features.reader import CellReader
from stacking.model.records import Array
from stacking.model.schema import Label, Schema
from stacking.runtime.runner import Future, Runner, together
from stacking.tables.batch import Batch, Origin, compacted, refuse_broken_rows
from stacking.tables.formats import Formats
from stacking.tables.keys import as_keys, hash_ids, is_absent, label_codes, name_key
from stacking.tables.parsing.numbers import FALSE_WORDS, TRUE_WORDS
from stacking.tables.sieve import Sieve
from stacking.tables.sources import Source
from stacking.tables.table import BATCH_CELLS, Partition, Table, WrapsPartition

KNOWN_AT = "time of the label"  # the joined column that says when each label became known


@dataclass(frozen=True, kw_only=True)
class LabelColumns:
    """What to look for in a table of labels."""

    ids: list[str]
    target: str
    classes: Sequence[Label] | None  # the model's; None while it is being trained
    time: str | None = None  # when each label became known
    needs_time: bool = True  # or else a table may lack that column
    time_kind: str = "date"
    known_before: float = np.inf  # later labels are left out


@dataclass(frozen=True, kw_only=True)
class LabelIndex:
    ids: Array  # hashes, sorted and distinct
    values: pa.Array  # one for each id, and last the one for a row that is not listed
    times: Array | None  # likewise
    decimals: Mapping[str, str | None]
    positive: Label | None  # if the table lists only these

    def __sizeof__(self) -> int:
        """For Dask's accounts of memory."""
        return 2 * self.ids.nbytes + self.values.nbytes

    @cached_property
    def _sieve(self) -> Sieve:
        return Sieve.of(self.ids)

    def places(self, ids: Array) -> Array:
        """Where each id is, or the last place."""
        places = np.full(len(ids), len(self.ids))
        likely = np.flatnonzero(self._sieve.passes(ids))  # a list of positives has few of the rows
        nearest = np.searchsorted(self.ids, ids[likely])
        is_listed = self.ids.take(nearest, mode="clip") == ids[likely]
        places[likely[is_listed]] = nearest[is_listed]
        return places

    def read(self, cells: CellReader) -> Array:
        """The class index or the value at each place, or NaN."""
        table = pa.table({cells.schema.target: self.values})
        return cells.labels(Batch(table, [Origin("The labels", 0, len(table))], self.decimals))


@dataclass(frozen=True)
class LabelledPartition(WrapsPartition):
    """A partition with the labels as further columns, in place of any that it has by that name."""

    partition: Partition
    index: LabelIndex
    id_columns: pa.Schema
    target: str

    def batches(self, schema: pa.Schema, cells: int = BATCH_CELLS) -> Iterator[Batch]:
        joined = {
            name for name in schema.names if name_key(name) in (name_key(self.target), KNOWN_AT)
        }
        if not joined:
            yield from self.partition.batches(schema, cells)
            return
        fields = {
            field.name: field for field in (*self.id_columns, *schema) if field.name not in joined
        }
        for batch in self.partition.batches(pa.schema(fields.values()), cells):
            places = self.index.places(
                hash_ids([batch.column(name) for name in self.id_columns.names])
            )
            columns = [
                self._joined(name, places) if name in joined else batch.table[name]
                for name in schema.names
            ]
            decimals = {**batch.decimals, **self.index.decimals}
            yield replace(batch, table=pa.table(columns, schema=schema), decimals=decimals)

    def _joined(self, name: str, places: Array) -> pa.Array:
        if name == KNOWN_AT and self.index.times is not None:
            return pa.array(self.index.times[places])
        return self.index.values.take(places)


@dataclass(frozen=True, kw_only=True)
class Labels:
    """A table of labels, on the workers."""

    name: str
    columns: LabelColumns
    index: Future[LabelIndex]
    count: int
    value_type: pa.DataType
    positive: Label | None  # if the table lists only these

    @property
    def lists_positives(self) -> bool:
        return self.positive is not None

    def join(self, runner: Runner, table: Table) -> Table:
        id_columns = table.select(self.columns.ids, f"The labels in {self.name} are joined by it.")
        target = self.columns.target
        added = {target: self.value_type} | ({KNOWN_AT: pa.float64()} if self.columns.time else {})
        kept = [field for field in table.schema if name_key(field.name) not in map(name_key, added)]
        partitions = runner.map(LabelledPartition, table.partitions, self.index, id_columns, target)
        return replace(table, schema=pa.schema([*kept, *added.items()]), partitions=partitions)

    def ids_in(self, runner: Runner, table: Table) -> list[Future[Array]]:
        """For `count_matches`: the listed ids that each partition has."""
        return runner.map(_listed_ids, table.partitions, self.index, table.select(self.columns.ids))

    def count_matches(
        self, runner: Runner, listed_ids: Sequence[Future[Array]], table_name: str
    ) -> int:
        """How many of the labels' ids some row has. None at all is refused."""
        matched = runner.result(runner.submit(len, runner.reduce(distinct_ids, listed_ids)))
        if self.count and not matched:
            raise InputError(
                f"None of the {self.count:,} ids in {self.name} is that of a row of {table_name}. "
                f"Check that {', '.join(self.columns.ids)} is the same in both."
            )
        return matched


def distinct_ids(parts: list[Array]) -> Array:
    return np.unique(np.concatenate([np.empty(0, np.uint64), *parts]))


def listed_among(ids: Array, index: LabelIndex) -> Array:
    return ids[index.places(ids) < len(index.ids)]


def _listed_ids(partition: Partition, index: LabelIndex, id_columns: pa.Schema) -> Array:
    hashes = (
        hash_ids([batch.column(name) for name in id_columns.names])
        for batch in partition.batches(id_columns)
    )
    return distinct_ids([listed_among(ids, index) for ids in hashes])


def _read_entries(
    partition: Partition, stored: pa.Schema, wanted: LabelColumns, formats: Formats
) -> Batch:
    """The hash of each id, with its label and that label's time if the table has those."""
    cells = CellReader(Schema.without_features(wanted.target), formats)
    parts: list[Batch] = []
    for batch in (Batch(stored.empty_table(), []), *partition.batches(stored)):
        refuse_broken_rows(batch)
        entries = {"id": hash_ids([batch.column(name) for name in wanted.ids])}
        if wanted.target in stored.names:
            entries["value"] = batch.column(wanted.target)
        if wanted.time:
            entries["time"] = cells.strictly(batch, wanted.time, wanted.time_kind)
        decimals = {name: mark for name, mark in batch.decimals.items() if name == wanted.target}
        parts.insert(0, Batch(pa.table(entries), [], decimals))
    joined = Batch.concat(parts)
    return replace(joined, table=compacted(joined.table))


def _two_classes(listed: pa.Array | None, wanted: LabelColumns, name: str) -> list[Label]:
    """The negative and the positive label, given the one class that a list has, if it names any."""
    if wanted.classes is None:
        key = "1" if listed is None else as_keys(listed)[0].as_py()
        if key in FALSE_WORDS:
            raise InputError(
                f"{name} has one class, {key!r}. A table of one class must list the positives."
            )
        if key in TRUE_WORDS or listed is None:
            return [0, 1]
        text = str(listed[0].as_py()).strip()
        return [f"not {text}", text]
    if len(wanted.classes) != 2:
        raise InputError(
            f"{name} has no column {wanted.target!r}. Only two classes can be given as a list."
        )
    if listed is not None and label_codes(listed, wanted.classes)[0] != 1:
        raise InputError(
            f"{name} has one class, {listed[0].as_py()!r}, and a table of one class must list the "
            f"positives, {wanted.classes[1]!r}."
        )
    return list(wanted.classes)


def _index(
    parts: list[Batch], wanted: LabelColumns, name: str, missing: Sequence[str]
) -> LabelIndex:
    entries = pa.concat_tables(part.table for part in parts).combine_chunks()
    values = None
    if "value" in entries.column_names:
        entries = entries.filter(~is_absent(as_keys(entries["value"].combine_chunks()), missing))
        values = entries["value"].combine_chunks()
    keys = np.zeros(len(entries), np.uint64) if values is None else hash_ids([as_keys(values)])
    has_one_class = bool((keys == keys[:1]).all())
    may_be_binary = wanted.classes is None or len(wanted.classes) == 2
    lists_positives = values is None or (has_one_class and may_be_binary)

    ids = entries["id"].to_numpy()
    times = entries["time"].to_numpy() if wanted.time else np.full(len(ids), np.nan)
    order = np.lexsort((times, ids))  # of two entries for one id, the earlier counts
    order = order[~(times[order] >= wanted.known_before)]
    is_repeat = np.append(False, ids[order][1:] == ids[order][:-1])[: len(order)]
    if (is_repeat[1:] & (keys[order][1:] != keys[order][:-1])).any():
        raise InputError(f"{name} has two different labels for one id. Keep one row for each id.")
    order = order[~is_repeat]

    positive = None
    if values is None or lists_positives:
        classes = _two_classes(
            values[:1] if values is not None and len(values) else None, wanted, name
        )
        positive = classes[1]
        values = pa.array(classes).take(np.append(np.ones(len(order), np.int8), 0))
    else:
        values = pa.concat_arrays([values.take(order), pa.nulls(1, values.type)])
    return LabelIndex(
        ids=ids[order],
        values=values,
        times=np.append(times[order], np.nan) if wanted.time else None,
        decimals=parts[0].decimals,
        positive=positive,
    )


def _outline(index: LabelIndex) -> tuple[int, pa.DataType, Label | None]:
    return len(index.ids), index.values.type, index.positive


def open_labels(runner: Runner, source: Source, wanted: LabelColumns, formats: Formats) -> Labels:
    """A table with no target column, or with one class only, lists the positives."""
    if not wanted.ids:
        raise InputError(
            "--labels are joined by the id, so the model needs one. Train it with --id."
        )
    # It is seldom saved by the program that saved the table.
    own_formats = replace(formats, delimiter=None, header=None, skip_rows=None)
    table = source.expecting(wanted.ids).open(runner, own_formats)
    if wanted.time and not wanted.needs_time and not table.has(wanted.time):
        wanted = replace(wanted, time=None)
    names = [*wanted.ids, *filter(table.has, [wanted.target]), *filter(None, [wanted.time])]
    stored = table.select(names, "A table of labels needs the id, and any --label-time column.")
    parts = runner.map(_read_entries, table.partitions, stored, wanted, formats)
    index = runner.submit(_index, together(parts), wanted, table.name, formats.missing)
    count, value_type, positive = runner.result(runner.submit(_outline, index))
    return Labels(
        name=table.name,
        columns=wanted,
        index=index,
        count=count,
        value_type=value_type,
        positive=positive,
    )


def labels_for(
    runner: Runner, source: Source | None, schema: Schema, formats: Formats
) -> Labels | None:
    """For a model that is trained already."""
    if source is None:
        return None
    wanted = LabelColumns(
        ids=schema.ids,
        target=schema.target,
        classes=schema.classes,
        time=schema.label_time if schema.history else None,
        time_kind=schema.history.time_kind if schema.history else "date",
    )
    return open_labels(runner, source, wanted, formats.or_saved(schema.formats))

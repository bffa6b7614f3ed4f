"""The `history` of `fit`, with its labels in the form that `y` has in the training table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from stacking.errors import InputError
from stacking.features.background_tables import optional_history, optional_source
from stacking.features.labels import LabelColumns, open_labels
from stacking.features.reader import CellReader
from stacking.model.schema import Label, Schema
from stacking.recipes.recipe import Recipe
from stacking.runtime.runner import Runner
from stacking.tables.batch import Batch
from stacking.tables.formats import Formats
from stacking.tables.memory import Frame
from stacking.tables.sources import Source, Version
from stacking.tables.table import BATCH_CELLS, Partition, Table, WrapsPartition


@dataclass(frozen=True)
class _CodedPartition(WrapsPartition):
    """Its target holds indices into the classes."""

    partition: Partition
    cells: CellReader  # with the user's own classes
    stored_type: pa.DataType

    def batches(self, schema: pa.Schema, cells: int = BATCH_CELLS) -> Iterator[Batch]:
        target = self.cells.schema.target
        if target not in schema.names:
            yield from self.partition.batches(schema, cells)
            return
        place = schema.get_field_index(target)
        stored = schema.set(place, pa.field(target, self.stored_type))
        for batch in self.partition.batches(stored, cells):
            codes = self.cells.labels(batch)
            column = pa.array(codes, mask=np.isnan(codes)).cast(pa.int64())
            yield replace(batch, table=batch.table.set_column(place, target, column))


@dataclass(frozen=True, kw_only=True)
class LabelledHistory(Source):
    """An estimator's table holds indices into its classes, so its history must hold them too."""

    rows: Source
    labels: Source | None  # in place of the rows' own target column
    classes: Sequence[Label]  # none in a regression

    @property
    def name(self) -> str:
        return self.rows.name

    @property
    def fingerprint(self) -> list[Version]:
        return [*self.rows.fingerprint, *(self.labels.fingerprint if self.labels else [])]

    def has_changed(self) -> bool:
        return any(source.has_changed() for source in (self.rows, self.labels) if source)

    def open(self, runner: Runner, formats: Formats, schema: Schema | None = None) -> Table:
        assert schema is not None and schema.history is not None
        table = self.rows.open(runner, formats, schema)
        if not schema.history.uses_labels:
            return table
        schema = replace(schema, classes=list(self.classes))
        if self.labels:
            wanted = LabelColumns(ids=schema.ids, target=schema.target, classes=schema.classes)
            labels = open_labels(runner, self.labels, wanted, formats)
            labels.count_matches(runner, labels.ids_in(runner, table), table.name)
            table = labels.join(runner, table)
        remedy = (
            "Its labels are looked for under the name of y. "
            "Give y as a series with that column's name, or pass --labels."
        )
        [target] = table.select([schema.target], remedy)
        if not self.classes:
            return table
        [spelling] = table.find([schema.target])
        coded = table.schema.set(
            table.schema.get_field_index(spelling), target.with_type(pa.int64())
        )
        cells = runner.share(CellReader(schema, table.formats))
        partitions = runner.map(_CodedPartition, table.partitions, cells, target.type)
        return replace(table, schema=coded, partitions=partitions)


def history_source(
    recipe: Recipe, history: Frame | None, labels: Frame | None, classes: Sequence[Label]
) -> Source | None:
    """The arguments of `fit` win over the recipe's paths."""
    rows = optional_history(recipe.history if history is None else history)
    listed = optional_source(recipe.labels if labels is None else labels, "labels")
    if rows is None:
        if listed:
            raise InputError("In fit, --labels are those of --history. The labels of X are y.")
        return None
    if not recipe.entity:
        raise InputError("--history feeds the features of an --entity. Name one.")
    if listed and recipe.label_time:
        raise InputError(
            "With --label-time, fit takes no --labels. "
            "Give the history the labels and their times as columns."
        )
    return LabelledHistory(rows=rows, labels=listed, classes=classes)

"""Score a labelled table with models, and tally the results over its partitions."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from stacking.errors import InputError
from stacking.metrics.learners import tally_levels
from stacking.metrics.paired import Paired
from stacking.metrics.tally import Tallies, Tally, add_tallies, is_coarse
from stacking.model.records import Array
from stacking.model.schema import Schema
from stacking.model.stack import Stack
from stacking.tables.batch import Batch
from stacking.tables.cells import CellReader
from stacking.tables.formats import Formats
from stacking.tables.keys import key_of, uniform
from stacking.tables.survey import add_up
from stacking.tables.table import Table
from stacking.tasks import Future, Runner


def refuse_other_targets(schemas: Sequence[Schema]) -> None:
    if len({(schema.task, *map(key_of, schema.classes)) for schema in schemas}) > 1:
        raise InputError("The two sides predict different classes, so they cannot be compared.")


def needed_columns(table: Table, schemas: Sequence[Schema], target: str, more: Sequence[str] = ()) -> pa.Schema:
    names = dict.fromkeys([target, *(name for schema in schemas for name in schema.columns), *more])
    return table.select(list(names), "Evaluation needs the label, the features of a model, and the id of scores.")


def level_outputs(batch: Batch, stacks: Sequence[Stack], readers: Sequence[CellReader]) -> Iterator[list[Array]]:
    for stack, cells in zip(stacks, readers, strict=True):
        encoded = cells.all_features(batch)
        yield stack.outputs(encoded.x, encoded.segments)


def pair_up(predictions: Array, y: Array, classes: int) -> Paired:
    """Rows are drawn by their content, so that the partitions do not matter."""
    return Paired.of(predictions, y, classes, None, uniform(predictions.sum(axis=(0, 1)).round(6).view(np.uint64), 5))


def _evaluate_partition(
    partition: Any, stacks: list[Stack], formats: Formats, columns: pa.Schema, coarse: bool, cells: int
) -> tuple[Tallies, list[Paired]]:
    readers, classes = [CellReader(stack.schema, formats) for stack in stacks], len(stacks[0].schema.classes)
    tallies: Tallies = {}
    paired: list[Paired] = []
    for batch in partition.batches(columns, cells):
        y, outputs = readers[0].labels(batch), list(level_outputs(batch, stacks, readers))
        labelled = ~np.isnan(y)
        predictions = np.array([own[-1][:, labelled] for own in outputs])
        rivals = {
            f"/{index}": Tally.of(own, y[labelled], classes, coarse=coarse) for index, own in enumerate(predictions[1:])
        }
        tallies = add_tallies([tallies, tally_levels(stacks[0].levels, outputs[0], y, coarse) | rivals])
        paired = [add_up([*paired, pair_up(predictions, y[labelled], classes)])] if rivals else []
    return tallies, paired


def _merge(parts: list[tuple[Tallies, list[Paired]]]) -> tuple[Tallies, list[Paired]]:
    paired = [each for _, own in parts for each in own]
    return add_tallies([tallies for tallies, _ in parts]), [add_up(paired)] if paired else []


def evaluate_models(
    runner: Runner, stacks: list[Future], schemas: Sequence[Schema], table: Table
) -> tuple[Tallies, list[Tally], list[dict[str, Any]]]:
    """The tallies of the first model and its learners; that of each other model; and how each one differs."""
    refuse_other_targets(schemas)
    columns, coarse = (
        needed_columns(table, schemas, schemas[0].target),
        is_coarse(table.about_rows, len(schemas[0].classes)),
    )
    arguments = stacks, table.formats, columns, coarse, table.batch_cells
    tallies, paired = runner.map_reduce(_evaluate_partition, _merge, table.partitions, *arguments, label="Evaluating")
    if not tallies or not tallies["stack"].rows:
        raise InputError(f"Column {schemas[0].target!r} of {table.name} has no labels.")
    rivals = [tallies.pop(f"/{index}") for index in range(len(stacks) - 1)]
    return tallies, rivals, paired[0].differences() if paired else []

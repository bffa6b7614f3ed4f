"""Score the test table: its meta set and, if it has labels, its figures."""

from dataclasses import dataclass

import numpy as np

from stacking.errors import InputError
from stacking.evaluation.job import describe_outcome
from stacking.evaluation.labelled import LabelReader
from stacking.evaluation.outcome import UnfitLabels, settle
from stacking.evaluation.sides import ModelSide
from stacking.evaluation.sums import Measures, Sums
from stacking.features.stage import FeatureReader
from stacking.metrics.learners import meta_set
from stacking.metrics.tally import is_coarse
from stacking.model.stack import Stack
from stacking.runtime.runner import Runner, add_up
from stacking.tables.table import Partition
from stacking.training.inputs import HeldOutTable
from stacking.training.sinks import Sink, StoredSet
from stacking.training.train import TrainedStack

Figures = dict[str, object]


@dataclass(frozen=True, kw_only=True)
class _TestPass:
    features: FeatureReader
    labels: LabelReader | None  # if the table has them
    measures: Measures
    sink: Sink


@dataclass
class _TestPart:
    stored: StoredSet
    sums: list[Sums]  # one, if there are labels

    def __add__(self, later: "_TestPart") -> "_TestPart":
        return _TestPart(self.stored + later.stored, _summed(self.sums + later.sums))


def _summed(sums: list[Sums]) -> list[Sums]:
    return [add_up(sums)] if sums else []


def _test_part(partition: Partition, index: int, stack: Stack, test_pass: _TestPass) -> _TestPart:
    schema = stack.schema
    tables = []
    sums: list[Sums] = []
    for batch in test_pass.features.batches(partition):
        y = None
        if test_pass.labels:
            rows, outputs = test_pass.labels.read(batch.raw, 0, [stack], with_learners=True)
            sums = _summed([*sums, Sums.of(rows, test_pass.measures)])
            y = np.where(rows.unripe, np.nan, rows.y)
        else:
            outputs = stack.outputs(batch.x, batch.segments)
        ids = {name: batch.raw.column(name) for name in schema.ids}
        tables.append(meta_set(schema, ids, y, stack.levels, outputs))
    return _TestPart(test_pass.sink.store(f"test-{index}", tables, []), sums)


def make_meta_test_set(
    runner: Runner, trained: TrainedStack, held_out: HeldOutTable, sink: Sink
) -> tuple[StoredSet, Figures | None]:
    schema = trained.plan.schema
    side = ModelSide.on_workers(runner, trained.stack)
    labels = None
    features = held_out.features
    table = features.table
    if table.has(schema.target):
        labels = LabelReader.of(table, schema, [schema], side.periods, cutoffs=held_out.cutoffs)
    classes = len(schema.classes)
    test_pass = _TestPass(
        features=features.reader,
        labels=labels,
        measures=Measures(classes, is_coarse(table.about_rows, classes)),
        sink=sink,
    )
    shared = runner.share(test_pass)
    parts = [
        runner.submit(_test_part, partition, index, trained.stack, shared)
        for index, partition in enumerate(table.partitions)
    ]
    test = runner.total(parts, "Scoring the test table")
    if test.stored.schema is None:
        raise InputError(f"{table.name} has no rows. Leave out --test, or name another table.")
    if not test.sums or not test.sums[0].labelled:
        return test.stored, None
    return test.stored, _figures(test.sums[0], side, trained, table.name)


def _figures(sums: Sums, side: ModelSide, trained: TrainedStack, table_name: str) -> Figures | None:
    note = trained.plan.journal.note
    try:
        outcome = settle(sums, [side], table_name)
    except UnfitLabels as error:  # the model and the meta test set are still good
        note(f"There are no test figures. {error}")
        return None
    if outcome.fitted:
        note(
            f"The test figures leave out {outcome.fitted:,} rows that the model was fitted on, "
            "or that lie in its training period."
        )
    if outcome.unripe:
        note(
            f"The test figures leave out {outcome.unripe:,} rows that are younger than the gap, "
            "so their labels are unripe."
        )
    return dict(describe_outcome(outcome, side))

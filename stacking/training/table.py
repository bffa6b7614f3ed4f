"""The training table once it is counted. Every pass gives a row the same number and fold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from stacking.runtime.runner import Future, Runner
from stacking.tables.table import Partition, Table, WrapsPartition
from stacking.training.census import Census, RowOffsets
from stacking.training.folds.base import Folds
from stacking.training.rows import BatchRows, RowReader


@dataclass(frozen=True)
class NumberedPartition(WrapsPartition):
    partition: Partition
    offsets: RowOffsets


@dataclass(frozen=True)
class NumberingReader:
    """Kept apart from the partitions, or each that moved would take a copy of every category."""

    reader: RowReader
    folds: Folds

    def read(
        self, numbered: NumberedPartition, *, features: bool, also: Sequence[str] = ()
    ) -> Iterator[BatchRows]:
        earlier = numbered.offsets.usable.copy()
        for read in self.reader.read(numbered.partition, features=features, also=also):
            rows = read.rows
            rows.numbers = earlier.sum() + np.arange(len(rows))
            rows.folds = self.folds.assign(rows, earlier)
            np.add.at(earlier, (rows.segments, rows.strata), 1)
            yield read


@dataclass(frozen=True)
class TrainingTable:
    source: Table
    reader: Future[RowReader]
    census: Census
    offsets: list[RowOffsets]
    folds: Folds

    @property
    def name(self) -> str:
        return self.source.name

    def numbering_reader(self, runner: Runner) -> Future[NumberingReader]:
        return runner.submit(NumberingReader, self.reader, runner.share(self.folds))

    def partitions(self, runner: Runner) -> list[Future[NumberedPartition]]:
        # Each waits for the pass to want it. Made ahead, it would be spilled as a second copy.
        return [
            runner.submit(NumberedPartition, partition, offsets, priority=-1)
            for partition, offsets in zip(self.source.partitions, self.offsets, strict=True)
        ]

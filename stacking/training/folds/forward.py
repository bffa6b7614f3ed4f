"""Folds forward in time: each block of rows is predicted from those that end a gap before it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from stacking.model.records import Array
from stacking.runtime.runner import Future, Runner
from stacking.tables.quantiles import exact_quantiles
from stacking.tables.table import Partition, Table
from stacking.training.folds.base import NO_FOLD, REFIT, Folds, LevelNeeds, Split
from stacking.training.rows import RowReader, Rows

LEAST_PREDICTED_SHARE = 0.25  # of the rows: if the gap would leave fewer, the folds do without it
FEWEST_FIRST_ROWS = 10  # of the rare class, for the first fit in time


@dataclass(frozen=True, kw_only=True, eq=False)
class ForwardFolds(Folds):
    kind: ClassVar = "forward"
    first_time: float
    starts: Sequence[float]  # of the folds' blocks; earlier rows are only fitted

    @property
    def predicts_every_row(self) -> bool:
        return False

    def _deal(self, rows: Rows, earlier: Array) -> list[Array]:
        assert rows.times is not None
        started_blocks = np.searchsorted(self.starts, rows.times, "right")
        folds = np.where(started_blocks > 0, started_blocks - 1, NO_FOLD)
        return [folds] * self.repeats

    def splits(self, level: LevelNeeds) -> list[Split]:
        """A level has rows only from the first block that the one below predicted.

        The refit serves.
        """
        earliest = self.first_time
        if level.below:
            earliest = self.starts[min(split.fold for split in level.below if split.holds_out)]
        splits = []
        for repeat in range(level.repeats):
            for fold, start in enumerate(self.starts):
                before = start - level.gap
                if before > earliest:
                    splits.append(
                        Split(repeat=repeat, scheme=repeat, fold=fold, serves=False, before=before)
                    )
            splits.append(Split(repeat=repeat, scheme=repeat, fold=REFIT, serves=True))
        return splits

    def inner_places(self, rows: Rows, seed: int) -> Array:
        assert rows.times is not None
        return np.searchsorted(np.sort(rows.times), rows.times) / len(rows)


def _times(
    partition: Partition, reader: RowReader, *, after: float, label: int | None
) -> Iterator[list[Array]]:
    for read in reader.read(partition, features=False):
        rows = read.rows
        assert rows.times is not None
        is_counted = rows.times > after
        if label is not None:
            is_counted &= rows.y == label
        yield [rows.times[is_counted]]


def block_starts(
    runner: Runner,
    table: Table,
    reader: Future[RowReader],
    *,
    class_totals: Array,
    folds: int,
    gap: float,
) -> tuple[list[float], float]:
    """Where the blocks start, and the gap that they can keep.

    The first block has its share of the rows, some of the rare class, and then the gap. The rest
    are equal.
    """

    def quantiles(
        shares: Sequence[float], after: float = -np.inf, label: int | None = None
    ) -> Array:
        times = partial(_times, after=after, label=label)
        return exact_quantiles(runner, table.partitions, times, reader, 1, shares)[0]

    first_share = 1 / (folds + 1)
    first_end, latest_start = quantiles([first_share, 1 - LEAST_PREDICTED_SHARE])
    if len(class_totals) == 2 and class_totals.min():
        rare_share = min(FEWEST_FIRST_ROWS / class_totals.min(), first_share)
        first_end = max(first_end, quantiles([rare_share], label=int(class_totals.argmin()))[0])
    if first_end + gap > latest_start:
        gap = 0
    starts = quantiles([fold / folds for fold in range(folds)], after=first_end + gap)
    return np.unique(starts[np.isfinite(starts)]).tolist(), gap

"""Join past scores to the labels by id, in buckets, so that neither table need fit in memory."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from stacking.errors import InputError
from stacking.evaluation.budgets import NO_DAY
from stacking.evaluation.labelled import LabelReader
from stacking.evaluation.past_scores import PastScores, ScoreReader
from stacking.evaluation.rows import LabelledRows, Scores
from stacking.evaluation.sums import JoinCounts, Measures, Sums
from stacking.model.fitted_rows import NO_TWIN
from stacking.model.per_row import PerRow
from stacking.model.records import Array
from stacking.model.stack import Stack
from stacking.runtime.runner import Future, Runner, add_up, together
from stacking.runtime.shuffle import in_buckets, shuffled
from stacking.tables.keys import hash_ids
from stacking.tables.table import Partition, Table

IDS_PER_BUCKET = 8_000_000
MOST_BUCKETS_IN_PARTITION = 8


def _refuse_repeated_ids(keys: Array, name: str) -> None:
    ordered = np.sort(keys)
    if (ordered[1:] == ordered[:-1]).any():
        raise InputError(
            f"{name} has several rows with one id, so the join with the labels is ambiguous. "
            "Keep one row for each id. Numbers match by value, so if 007 and 7 are different ids, "
            "put a letter before each id in both tables."
        )


@dataclass
class Join:
    labels: LabelReader
    table_name: str
    past: dict[int, PastScores]  # by their place among the sides
    measures: Measures

    def _in_training_period(self, rows: LabelledRows, scores: Scores, past: PastScores) -> Array:
        """Each night is held against the period of the model that scored it."""
        is_inside = np.zeros(len(rows), bool)
        for period in {night.period for night in past.nights if night.period}:
            has_period = np.array([night.period == period for night in past.nights])
            times = self.labels.times_of(rows, period)
            if times is None:
                has_day = np.array([period.has_day(night.day) for night in past.nights])
                is_inside |= (has_period & has_day)[scores.nights]
            else:
                is_inside |= has_period[scores.nights] & period.has_times(times)
        return is_inside

    def with_side(self, rows: LabelledRows, side: int, scores: Scores) -> LabelledRows:
        past = self.past[side]
        _refuse_repeated_ids(scores.keys, past.source.name)
        _, ours, theirs = np.intersect1d(
            rows.keys, scores.keys, assume_unique=True, return_indices=True
        )
        rows = rows.take(ours)
        scores = scores.take(theirs)
        rows.scores = np.insert(rows.scores, side, scores.scores, axis=0)
        rows.alerted = np.insert(rows.alerted, side, scores.alerted, axis=0)
        rows.twins = np.insert(rows.twins, side, NO_TWIN, axis=0)
        rows.fitted |= scores.fitted | self._in_training_period(rows, scores, past)
        if not self.labels.has_dates:
            ends = np.array([night.end for night in past.nights])
            rows.unripe |= ends[scores.nights] > self.labels.cutoffs.ripe_before
        days = np.array([night.day for night in past.nights], np.int32)[scores.nights]
        rows.days = np.where(days == NO_DAY, rows.days, days)
        if side == 0:
            rows.places = scores.places
            rows.reviewable = scores.reviewable
            if scores.owners is not None:
                rows.owners = scores.owners
            if scores.amounts is not None:
                rows.amounts = scores.amounts
            rows.groups = rows.groups + scores.groups
        return rows


def _numbered(index: int, partition: Partition) -> tuple[int, Partition]:
    """A task, since a frame's partition is on a worker, and runners do not look inside a tuple."""
    return index, partition


def _split_labels(
    numbered: tuple[int, Partition], reader: LabelReader, stacks: list[Stack], buckets: int
) -> list[LabelledRows]:
    index, partition = numbered
    rows = LabelledRows.concat(list(reader.batches(partition, index, stacks, with_learners=False)))
    rows = rows.where(~np.isnan(rows.y))
    return in_buckets(rows, rows.keys, buckets)


def _split_scores(
    numbered: tuple[int, Partition], reader: ScoreReader, buckets: int
) -> list[Scores]:
    index, partition = numbered
    rows = reader.read(partition, index)
    return in_buckets(rows, rows.keys, buckets)


def _sum_bucket(labels: list[LabelledRows], scores: list[list[Scores]], join: Join) -> Sums:
    """`labels`, and each side's `scores`, have a block from each partition."""
    rows = LabelledRows.concat(labels)
    _refuse_repeated_ids(rows.keys, join.table_name)
    by_side = {side: Scores.concat(parts) for side, parts in zip(join.past, scores, strict=True)}
    scored = len(by_side.get(0, rows))
    labelled = len(rows)
    first_scores = next(iter(by_side.values()))
    has_label = np.isin(first_scores.keys, rows.keys)
    for side, side_scores in by_side.items():
        rows = join.with_side(rows, side, side_scores)
    sums = Sums.of(rows, join.measures, no_label=scored - len(rows))
    sums.join = JoinCounts(
        matched=len(rows),
        labels_without_score=labelled - len(rows),
        scores_without_label=int(np.count_nonzero(~has_label)),
    )
    return sums


@dataclass(eq=False)
class _Ids(PerRow):
    keys: Array


def _split_ids(partition: Partition, columns: pa.Schema, buckets: int) -> list[_Ids]:
    hashes = [hash_ids(batch.table.columns) for batch in partition.batches(columns)]
    keys = np.concatenate([np.empty(0, np.uint64), *hashes])
    return in_buckets(_Ids(keys), keys, buckets)


def _check_ids(blocks: list[_Ids], name: str) -> None:
    _refuse_repeated_ids(_Ids.concat(blocks).keys, name)


def _sum_in_place(
    numbered: tuple[int, Partition],
    scores: Partition,
    reader: ScoreReader,
    join: Join,
    buckets: int,
) -> Sums:
    index, _ = numbered
    label_blocks = _split_labels(numbered, join.labels, [], buckets)
    score_blocks = _split_scores((index, scores), reader, buckets)
    pairs = zip(label_blocks, score_blocks, strict=True)
    return add_up(_sum_bucket([labelled], [[scored]], join) for labelled, scored in pairs)


def sum_in_place(
    runner: Runner, join: Join, *, labels: Table, scores: Table, reader: ScoreReader, buckets: int
) -> Sums:
    """For `labels` that are the scored rows themselves, so that partitions pair off.

    Only the ids travel, to find any that repeats.
    """
    ids = labels.select(join.labels.join_ids)
    id_buckets = scores.about_rows // IDS_PER_BUCKET + 1
    shuffle = shuffled(runner, _split_ids, labels.partitions, ids, id_buckets, buckets=id_buckets)
    with shuffle as ids_in:
        checks = [
            runner.submit(_check_ids, together(ids_in(bucket)), labels.name)
            for bucket in range(id_buckets)
        ]
        runner.wait(checks)
    buckets = min(buckets, MOST_BUCKETS_IN_PARTITION)
    shared_reader = runner.share(reader)
    shared_join = runner.share(join)
    numbered = [runner.submit(_numbered, *pair) for pair in enumerate(labels.partitions)]
    sums = [
        runner.submit(_sum_in_place, labelled, scored, shared_reader, shared_join, buckets)
        for labelled, scored in zip(numbered, scores.partitions, strict=True)
    ]
    return runner.total(sums, "Evaluating")


def sum_joined(
    runner: Runner,
    join: Join,
    *,
    labels: Table,
    stacks: Sequence[Future[Stack]],
    scores: Mapping[int, tuple[Table, ScoreReader]],
    buckets: int,
) -> Sums:
    """`stacks` are the sides that are models, and `scores` has the others, by their places."""
    with ExitStack() as shuffles:
        label_shuffle = shuffled(
            runner,
            _split_labels,
            [runner.submit(_numbered, *pair) for pair in enumerate(labels.partitions)],
            runner.share(join.labels),
            together(stacks),
            buckets,
            buckets=buckets,
        )
        labels_in = shuffles.enter_context(label_shuffle)
        scores_in = []
        for table, reader in scores.values():
            score_shuffle = shuffled(
                runner,
                _split_scores,
                enumerate(table.partitions),
                runner.share(reader),
                buckets,
                buckets=buckets,
            )
            scores_in.append(shuffles.enter_context(score_shuffle))
        shared_join = runner.share(join)
        sums = []
        for bucket in range(buckets):
            label_blocks = together(labels_in(bucket))
            score_blocks = together(together(side_in(bucket)) for side_in in scores_in)
            sums.append(runner.submit(_sum_bucket, label_blocks, score_blocks, shared_join))
        return runner.total(sums, "Evaluating")

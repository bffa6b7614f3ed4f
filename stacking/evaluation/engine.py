"""Judge some sides by one table of labels, on the rows that all of them scored and none was fitted on."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from stacking.errors import InputError
from stacking.evaluation.budgets import NO_DAY
from stacking.evaluation.labelled import LabelReader
from stacking.evaluation.outcome import Outcome, settle
from stacking.evaluation.past_scores import PastScores, ScoreReader
from stacking.evaluation.rows import LabelledRows, Period, Scores
from stacking.evaluation.sums import Measures, Sums
from stacking.metrics.learners import predictor_names
from stacking.metrics.tally import is_coarse
from stacking.model.records import Array
from stacking.model.schema import Schema
from stacking.model.stack import Stack
from stacking.runtime.runner import Future, Runner, add_up
from stacking.runtime.shuffle import in_buckets, shuffled
from stacking.scoring.alerts import ROW_BITS
from stacking.tables.batch import Batch
from stacking.tables.keys import key_of
from stacking.tables.table import Partition, Table

ROWS_PER_BUCKET = 1_000_000


@dataclass
class ModelSide:
    """A model on the workers, and the little that the driver needs to know of it."""

    schema: Schema
    period: Period | None
    twin_share: float
    learners: list[str]  # with their plain mean
    stack: Future = None

    @classmethod
    def on_workers(cls, runner: Runner, stack: Future) -> "ModelSide":
        return replace(runner.call(cls.describe, stack), stack=stack)

    @classmethod
    def describe(cls, stack: Stack) -> "ModelSide":
        twin_share = stack.fitted_rows.twin_share if stack.fitted_rows else 0.0
        learners = predictor_names(stack.levels)[:-1]
        return cls(stack.schema, Period.of(stack.training_period), twin_share, learners)


Side = ModelSide | PastScores


@dataclass(frozen=True)
class Budget:
    alerts: int
    per: str | None
    uses_list: list[
        bool
    ]  # for each night of the first side: whether its published alerts are the reviews


def _batches(
    numbered: tuple[int, Partition], reader: LabelReader, stacks: list[Stack], with_learners: bool
) -> Iterator[LabelledRows]:
    index, partition = numbered
    place = index << ROW_BITS
    yield reader.read(Batch(reader.columns.empty_table(), []), place, stacks, with_learners)[0]
    for batch in partition.batches(reader.columns, reader.batch_cells):
        yield reader.read(batch, place, stacks, with_learners)[0]
        place += len(batch)


def _sum_partition(
    numbered: tuple[int, Partition], reader: LabelReader, stacks: list[Stack], measures: Measures
) -> Sums:
    return add_up(
        Sums.of(rows, measures) for rows in _batches(numbered, reader, stacks, with_learners=True)
    )


def _split_labels(
    numbered: tuple[int, Partition], reader: LabelReader, stacks: list[Stack], buckets: int
) -> list[LabelledRows]:
    rows = LabelledRows.concat(list(_batches(numbered, reader, stacks, with_learners=False)))
    rows = rows.where(~np.isnan(rows.y))
    return in_buckets(rows, rows.keys, buckets)


def _split_scores(
    numbered: tuple[int, Partition], reader: ScoreReader, buckets: int
) -> list[Scores]:
    index, partition = numbered
    rows = reader.read(partition, index)
    return in_buckets(rows, rows.keys, buckets)


def _refuse_repeated_ids(keys: Array, name: str) -> None:
    ordered = np.sort(keys)
    if (ordered[1:] == ordered[:-1]).any():
        raise InputError(
            f"{name} has several rows with one id, so the join with the labels is ambiguous. Keep one row for each id."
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
            times = self.labels.times_of(rows, period)
            if times is None:
                nights = [
                    night.period == period and period.has_day(night.day) for night in past.nights
                ]
                is_inside |= np.array(nights)[scores.nights]
            else:
                nights = [night.period == period for night in past.nights]
                is_inside |= np.array(nights)[scores.nights] & period.has_times(times)
        return is_inside

    def with_side(self, rows: LabelledRows, side: int, scores: Scores) -> LabelledRows:
        past = self.past[side]
        _refuse_repeated_ids(scores.keys, past.location)
        _, ours, theirs = np.intersect1d(
            rows.keys, scores.keys, assume_unique=True, return_indices=True
        )
        rows = rows.take(ours)
        scores = scores.take(theirs)
        rows.scores = np.insert(rows.scores, side, scores.scores, axis=0)
        rows.alerted = np.insert(rows.alerted, side, scores.alerted, axis=0)
        rows.twins = np.insert(rows.twins, side, False, axis=0)
        rows.fitted |= scores.fitted | self._in_training_period(rows, scores, past)
        days = np.array([night.day for night in past.nights], np.int32)[scores.nights]
        rows.days = np.where(days == NO_DAY, rows.days, days)
        if side == 0:
            rows.places = scores.places
            rows.reviewable = scores.reviewable
            if scores.owners is not None:
                rows.owners = scores.owners
        return rows


def _sum_bucket(labels: list[LabelledRows], scores: list[list[Scores]], join: Join) -> Sums:
    rows = LabelledRows.concat(labels)
    _refuse_repeated_ids(rows.keys, join.table_name)
    by_side = {side: Scores.concat(parts) for side, parts in zip(join.past, scores, strict=True)}
    scored = len(by_side.get(0, rows))
    for side, own in by_side.items():
        rows = join.with_side(rows, side, own)
    return Sums.of(rows, join.measures, no_label=scored - len(rows))


def _refuse_other_targets(sides: Sequence[Side]) -> None:
    if len({(side.schema.task, *map(key_of, side.schema.classes)) for side in sides}) > 1:
        raise InputError("The two sides predict different classes, so they cannot be compared.")
    if len({tuple(side.schema.ids) for side in sides if isinstance(side, PastScores)}) > 1:
        raise InputError(
            "The two sets of scores have different id columns, so they cannot be joined."
        )


def _periods(side: Side) -> list[Period]:
    periods = (
        [side.period] if isinstance(side, ModelSide) else [night.period for night in side.nights]
    )
    return [period for period in periods if period]


def judge(
    runner: Runner, sides: Sequence[Side], table: Table, budget: Budget | None = None
) -> Outcome:
    """Models score the table partition by partition. Past scores are joined to it by id, in buckets."""
    _refuse_other_targets(sides)
    schema = sides[0].schema
    models = [side for side in sides if isinstance(side, ModelSide)]
    past = {place: side for place, side in enumerate(sides) if isinstance(side, PastScores)}
    score_tables = {place: side.open(runner) for place, side in past.items()}
    per = budget.per if budget else None
    # Scores have the card if every night was scored with it.
    per_in_scores = (
        0 in past and per is not None and all(night.has(per) for night in past[0].nights)
    )
    reader = LabelReader.of(
        table,
        schema,
        [model.schema for model in models],
        [period for side in sides for period in _periods(side)],
        join_ids=next((side.schema.ids for side in past.values()), []),
        per=None if per_in_scores else per,
    )
    size = max(each.about_rows for each in (table, *score_tables.values()))
    measures = Measures(
        classes=len(schema.classes),
        coarse=is_coarse(size, len(schema.classes)),
        budget=budget.alerts if budget else None,
        is_published=bool(budget and any(budget.uses_list)),
    )
    common = runner.share(reader), [model.stack for model in models]
    with ExitStack() as shuffles:
        if past:
            buckets = size // ROWS_PER_BUCKET + 1
            labels_of = shuffles.enter_context(
                shuffled(
                    runner,
                    _split_labels,
                    enumerate(table.partitions),
                    *common,
                    buckets,
                    buckets=buckets,
                )
            )
            scores_of = []
            for place, side in past.items():
                is_first = place == 0
                uses_list = budget.uses_list if budget and is_first else [False] * len(side.nights)
                scores = score_tables[place]
                own = runner.share(
                    ScoreReader.of(
                        side, scores, per if per_in_scores and is_first else None, uses_list
                    )
                )
                scores_of.append(
                    shuffles.enter_context(
                        shuffled(
                            runner,
                            _split_scores,
                            enumerate(scores.partitions),
                            own,
                            buckets,
                            buckets=buckets,
                        )
                    )
                )
            join = runner.share(Join(reader, table.name, past, measures))
            parts = [
                runner.submit(
                    _sum_bucket, labels_of(bucket), [blocks(bucket) for blocks in scores_of], join
                )
                for bucket in range(buckets)
            ]
        else:
            parts = runner.map(_sum_partition, enumerate(table.partitions), *common, measures)
        sums = runner.results([runner.reduce(add_up, parts, "Evaluating")])[0]
    twin_shares = [side.twin_share if isinstance(side, ModelSide) else 0.0 for side in sides]
    return settle(sums, twin_shares, schema, table.name)

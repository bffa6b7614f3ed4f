"""Judge some sides by a table of labels, on the rows that all scored and none was fitted on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from stacking.errors import InputError
from stacking.evaluation.budgets import Budget
from stacking.evaluation.details import NO_DETAILS, Details
from stacking.evaluation.inputs import OpenEvaluation
from stacking.evaluation.join import Join, sum_in_place, sum_joined
from stacking.evaluation.labelled import REMEDY, LabelReader
from stacking.evaluation.outcome import Outcome, settle
from stacking.evaluation.past_scores import PastScores, ScoreReader
from stacking.evaluation.sides import ModelSide, Side
from stacking.evaluation.sums import Measures, Sums
from stacking.features.stage import features_of
from stacking.metrics.tally import is_coarse
from stacking.model.stack import Stack
from stacking.runtime.runner import Runner, add_up, together
from stacking.tables.keys import key_of
from stacking.tables.table import Partition, Table

ROWS_PER_BUCKET = 1_000_000


def _sum_partition(
    partition: Partition, index: int, reader: LabelReader, stacks: list[Stack], measures: Measures
) -> Sums:
    batches = reader.batches(partition, index, stacks, with_learners=True)
    return add_up(Sums.of(rows, measures) for rows in batches)


def _refuse_other_targets(sides: Sequence[Side]) -> None:
    if len({(side.schema.task, *map(key_of, side.schema.classes)) for side in sides}) > 1:
        raise InputError("The two sides predict different classes, so they cannot be compared.")
    if len({tuple(side.schema.ids) for side in sides if isinstance(side, PastScores)}) > 1:
        raise InputError(
            "The two sets of scores have different id columns, so they cannot be joined."
        )


def _with_features(runner: Runner, table: Table, model: ModelSide) -> Table:
    """Models that define their history alike share its columns."""
    schema = model.schema
    if schema.history and all(map(table.has, map(schema.stored_column, schema.features))):
        return table
    return features_of(runner, table, schema, background=model.background, remedy=REMEDY).table


def _open_scores(
    runner: Runner, past: Mapping[int, PastScores], budget: Budget | None, details: Details
) -> dict[int, tuple[Table, ScoreReader]]:
    """Only the first side is reviewed, so only it needs its alerts and its details."""
    opened = {}
    for place, side in past.items():
        table = side.open(runner)
        if place == 0 and budget:
            reader = ScoreReader.of(side, table, details=details, uses_list=budget.uses_list)
        else:
            no_lists = [False] * len(side.nights)
            reader = ScoreReader.of(side, table, details=NO_DETAILS, uses_list=no_lists)
        opened[place] = table, reader
    return opened


def judge(
    runner: Runner, opened: OpenEvaluation, budget: Budget | None = None, metric: str | None = None
) -> Outcome:
    """Models score the table partition by partition. Past scores are joined to it by id."""
    sides = opened.sides
    table = opened.table
    _refuse_other_targets(sides)
    schema = sides[0].schema
    models = [side for side in sides if isinstance(side, ModelSide)]
    stacks = [model.stack for model in models]
    past = {place: side for place, side in enumerate(sides) if isinstance(side, PastScores)}

    kept = opened.kept_in_scores
    in_scores = opened.details.renamed(lambda name: name if name in kept else None)
    in_table = opened.details.renamed(lambda name: None if name in kept else name)
    scores = _open_scores(runner, past, budget, replace(in_scores, cells=opened.score_cells))
    for model in models:
        table = _with_features(runner, table, model)
    if opened.labels:
        table = opened.labels.join(runner, table)
    reader = LabelReader.of(
        table,
        schema,
        models=[model.schema for model in models],
        periods=[period for side in sides for period in side.periods],
        join_ids=next((side.schema.ids for side in past.values()), []),
        details=in_table,
        day_of_file=opened.day_of_file,
        cutoffs=opened.cutoffs,
    )
    most_rows = max([table.about_rows, *(scored.about_rows for scored, _ in scores.values())])
    measures = Measures(
        classes=len(schema.classes),
        coarse=is_coarse(most_rows, len(schema.classes)),
        budget=budget,
        metric=metric,
    )

    if past:
        join = Join(labels=reader, table_name=table.name, past=past, measures=measures)
        buckets = most_rows // ROWS_PER_BUCKET + 1
        if opened.table_is_scores and len(sides) == 1:
            scored, score_reader = scores[0]
            sums = sum_in_place(
                runner, join, labels=table, scores=scored, reader=score_reader, buckets=buckets
            )
        else:
            sums = sum_joined(
                runner, join, labels=table, stacks=stacks, scores=scores, buckets=buckets
            )
    else:
        shared = runner.share(reader)
        tasks = [
            runner.submit(_sum_partition, partition, index, shared, together(stacks), measures)
            for index, partition in enumerate(table.partitions)
        ]
        sums = runner.total(tasks, "Evaluating")
    return settle(sums, sides, table.name)

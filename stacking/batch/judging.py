"""Judge past scores or models against labels: by day, at a budget, and against a champion."""

import operator
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from stacking.batch.budgets import NO_DAY, Queues, merge_queues, queues_of, work_through
from stacking.batch.models import LoadedModel
from stacking.batch.sides import (
    Keyed,
    LabelSide,
    PastScores,
    join_keyed,
    read_labels,
    read_scores,
    score_columns,
    take_keyed,
)
from stacking.errors import InputError
from stacking.metrics.evaluation import needed_columns, pair_up, refuse_other_targets
from stacking.metrics.paired import Paired
from stacking.metrics.tally import Tallies, Tally, add_tallies, is_coarse
from stacking.tables.cells import CellReader
from stacking.tables.dates import DAY
from stacking.tables.formats import Formats
from stacking.tables.keys import name_key
from stacking.tables.survey import add_up
from stacking.tables.table import Table, open_table
from stacking.tasks import Future, Runner

ROWS_PER_BUCKET = 2_000_000
DEFAULT_BUDGET = 100
MOST_BLOCKED = 100_000  # cards caught on earlier days that a day's queue has room to skip

Side = LoadedModel | PastScores


@dataclass
class Rules:
    names: list[str]  # of the sides, then of the label table
    is_model: list[bool]
    classes: int
    coarse: bool
    budget: int
    trained_days: list[tuple[int, int]]  # for labels that have no time of their own


@dataclass
class Judged:
    counts: Counter[str]
    tallies: Tallies = field(default_factory=dict)
    paired: list[Paired] = field(default_factory=list)
    rows: Queues = field(default_factory=dict)
    owners: Queues = field(default_factory=dict)


def _sorted_once_each(rows: Keyed, name: str) -> Keyed:
    rows = take_keyed(rows, np.argsort(rows["key"]))
    if (rows["key"][1:] == rows["key"][:-1]).any():
        raise InputError(
            f"{name} has several rows with one id, so the join with the labels is ambiguous. Keep one row for each id."
        )
    return rows


def _judge_bucket(labels: list[Keyed], scored: list[list[Keyed]], rules: Rules) -> Judged:
    rows, others = join_keyed(labels), [join_keyed(parts) for parts in scored]
    counts = Counter(scored=len((others[0] if others and not rules.is_model[0] else rows).get("key", ())))
    if not rows or not all(others):
        return Judged(counts)
    rows = _sorted_once_each(rows, rules.names[-1])
    for side, is_model in reversed(
        list(enumerate(rules.is_model))
    ):  # the first side comes last, so its days and order win
        if is_model:
            own = {name: rows[f"{name} {sum(rules.is_model[:side])}"] for name in ("scores", "alerted")}
        else:
            own = _sorted_once_each(others.pop(), rules.names[side])
            _, ours, theirs = np.intersect1d(rows["key"], own["key"], assume_unique=True, return_indices=True)
            rows, own = take_keyed(rows, ours), take_keyed(own, theirs)
        rows |= {f"{name}/{side}" if name in ("scores", "alerted") else name: values for name, values in own.items()}
    for first, last in rules.trained_days:
        rows["trained"] |= (rows["day"] >= first) & (rows["day"] <= last)
    counts.update(labelled=len(rows["y"]), in_training_period=int(rows["trained"].sum()))
    rows = take_keyed(rows, ~rows["trained"])
    judged, y, sides = Judged(counts), rows["y"], range(len(rules.is_model))
    for side in sides:
        judged.tallies[f"scores/{side}"] = Tally.of(rows[f"scores/{side}"], y, rules.classes, coarse=rules.coarse)
        if rules.classes == 2:  # each day's own threshold has already decided
            judged.tallies[f"alerted/{side}"] = Tally.of(rows[f"alerted/{side}"][None].astype(float), y, 2)
    if len(sides) > 1:
        judged.paired = [pair_up(np.array([rows["scores/1"], rows["scores/0"]]), y, rules.classes)]
    if rules.classes == 2:
        judged.rows = queues_of(rows["day"], rows["key"], rows["scores/0"][0], rows["place"], y, rules.budget)
        if "owner" in rows:
            judged.owners = queues_of(
                rows["day"], rows["owner"], rows["scores/0"][0], rows["place"], y, rules.budget + MOST_BLOCKED
            )
    return judged


def _merge(parts: list[Judged], budget: int) -> Judged:
    paired = [each for part in parts for each in part.paired]
    return Judged(
        add_up([part.counts for part in parts]),
        add_tallies([part.tallies for part in parts]),
        [add_up(paired)] if paired else [],
        merge_queues([part.rows for part in parts], budget),
        merge_queues([part.owners for part in parts], budget + MOST_BLOCKED),
    )


def _has(table: Table, name: str | None) -> bool:
    return name is not None and name_key(name) in map(name_key, table.schema.names)


def _periods(sides: list[Side]) -> list[dict[str, Any]]:
    found = [
        each
        for side in sides
        for each in (
            [side.stack.about["period"]]
            if isinstance(side, LoadedModel)
            else [own["training_period"] for own in side.manifests]
        )
    ]
    return [period for index, period in enumerate(found) if period and period not in found[:index]]


def judge(runner: Runner, sides: list[Side], table: Table, budget: int | None, per: str | None) -> dict[str, Any]:
    """The first side is judged, and compared with the second if there is one."""
    schemas = [side.stack.schema if isinstance(side, LoadedModel) else side.schema for side in sides]
    refuse_other_targets(schemas)
    schema, past = schemas[0], [side for side in sides if isinstance(side, PastScores)]
    stacks = [side.stack for side in sides if isinstance(side, LoadedModel)]
    if any(side.schema.ids != past[0].schema.ids for side in past):
        raise InputError("The two sets of scores have different id columns, so they cannot be joined.")
    saved = past[0].manifests[-1]["options"] if past else {}
    budget, per = budget or saved.get("alerts") or DEFAULT_BUDGET, per or saved.get("per")
    tables = [open_table(side.location, side.files, runner, Formats()) for side in past]
    if per and not any(_has(each, per) for each in (table, *tables[:1])):
        table.find([per])
    periods, ids = _periods(sides), past[0].schema.ids if past else []
    timed = [period for period in periods if _has(table, period["column"])]
    day = next((period["column"] for period in timed if period["kind"] == "date"), None)
    more = [*ids, *(period["column"] for period in timed), *([per] if per and _has(table, per) else [])]
    columns = needed_columns(table, [stack.schema for stack in stacks], schema.target, more)
    readers = [CellReader(stack.schema, table.formats) for stack in stacks]
    side = LabelSide(
        CellReader(schema, table.formats), columns, ids, per, timed if past else [], day, table.batch_cells, readers
    )
    size = max(each.about_rows for each in (table, *tables))
    buckets = size // ROWS_PER_BUCKET + 1

    common = runner.share(side), [runner.share(stack) for stack in stacks], buckets
    labels = [runner.submit(read_labels, partition, index, *common) for index, partition in enumerate(table.partitions)]
    scored: list[list[Future]] = []
    for own, scores in zip(past, tables, strict=True):
        names = [
            *(name for names in score_columns(own.schema) for name in names),
            *(name for name in ("date", per) if name and _has(scores, name)),
        ]
        arguments = own.schema, scores.select(list(dict.fromkeys(names))), per, buckets
        scored.append(
            [
                runner.submit(read_scores, partition, index, *arguments)
                for index, partition in enumerate(scores.partitions)
            ]
        )
    days = [
        (int(each["start"] // DAY), int(each["end"] // DAY))
        for each in periods
        if past and each not in timed and each["kind"] == "date"
    ]
    names = [*(each.url if isinstance(each, LoadedModel) else each.location for each in sides), table.name]
    classes = len(schema.classes)
    rules = Rules(
        names, [isinstance(each, LoadedModel) for each in sides], classes, is_coarse(size, classes), budget, days
    )
    tasks = [
        runner.submit(
            _judge_bucket,
            runner.map(operator.getitem, labels, bucket),
            [runner.map(operator.getitem, own, bucket) for own in scored],
            rules,
        )
        for bucket in range(buckets)
    ]
    judged = runner.results([runner.reduce(partial(_merge, budget=budget), tasks, "Evaluating")])[0]
    return {"task": schema.task, "classes": schema.classes, **_describe(judged, rules, per)}


def _describe(judged: Judged, rules: Rules, per: str | None) -> dict[str, Any]:
    counts, tallies = judged.counts, judged.tallies
    if counts["labelled"] == counts["in_training_period"]:
        cause = "outside the model's training period" if counts["labelled"] else "with the id of a scored row"
        raise InputError(f"{rules.names[-1]} has no labelled row {cause}, so there is nothing to evaluate.")

    def side(index: int) -> dict[str, Any]:
        scores = tallies[f"scores/{index}"]
        return {
            "scores": {"stack": scores.metrics()},
            "decisions": tallies.get(f"alerted/{index}", scores).decisions(0.5),
        }

    left_out = {"no_label": counts["scored"] - counts["labelled"], "in_training_period": counts["in_training_period"]}
    found = {"rows": tallies["scores/0"].rows, "left_out": left_out, **side(0)}
    if judged.rows:
        found["budget"] = {
            "alerts": rules.budget,
            "dated": NO_DAY not in judged.rows,
            "rows": work_through(judged.rows, rules.budget),
        }
        if judged.owners:
            found["budget"] |= {"per": per, "owners": work_through(judged.owners, rules.budget)}
    if judged.paired:
        found["against"] = side(1) | {"differences": judged.paired[0].differences()[0]}
    return found

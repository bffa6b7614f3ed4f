"""Find the alerts with the whole stack, if they reach down to rows that a screen held back."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from stacking.model.stack import Stack
from stacking.progress import log
from stacking.runtime.runner import Future, Runner
from stacking.scoring.alert_rows import AlertRows
from stacking.scoring.alerts import ROW_BITS, Candidates
from stacking.scoring.exclusions import ExclusionList
from stacking.scoring.plan import ScoringPlan
from stacking.tables.keys import hash_ids
from stacking.tables.table import Partition


def may_miss_alerts(stack: Stack, best: Candidates) -> bool:
    """Whether a row that the screen held back could outrank the lowest of these."""
    return stack.screen is not None and bool((best.scores <= stack.screen.ceiling).any())


def _best_of_partition(
    partition: Partition,
    number: int,
    stack: Stack,
    plan: ScoringPlan,
    excluded: ExclusionList | None,
) -> Candidates:
    """Their cells are staged in place of those that the first pass kept."""
    rule = plan.alerts
    assert rule is not None
    best = Candidates.none()
    alert_rows = AlertRows(plan.reader.columns.empty_table())
    first_place = number << ROW_BITS
    for batch in plan.reader.batches(partition):
        rows = np.delete(np.arange(len(batch)), list(batch.unreadable))
        if excluded is not None:
            hashes = hash_ids([batch.raw.column(name) for name in rule.excluded_by])
            rows = rows[~excluded.has(hashes[rows])]
        scores = stack.exact().scores(batch.x.take(rows, axis=1))[0]
        best = rule.add(best, batch.raw, rows=rows, scores=scores, first_place=first_place)
        alert_rows.update(batch.raw, first_place, best.places)
        first_place += len(batch)
    alert_rows.save(plan.staged(number, "alerts"))
    return best


def _best_of_all(candidates: list[Candidates], count: int) -> Candidates:
    return reduce(lambda best, other: best.best_with(other, count), candidates)


def exact_alerts(
    runner: Runner,
    partitions: Sequence[Partition | Future[Partition]],
    stack: Future[Stack],
    plan: ScoringPlan,
    exclusions: Future[ExclusionList] | None,
) -> Candidates:
    """A second pass, which writes no scores."""
    assert plan.alerts is not None
    log.info(
        "The alerts reach down to scores that a screened row could have, so the whole stack finds "
        "them in a second pass. With --exact, one pass does both."
    )
    shared_plan = runner.share(plan)
    tasks = [
        runner.submit(_best_of_partition, partition, number, stack, shared_plan, exclusions)
        for number, partition in enumerate(partitions)
    ]
    runner.wait(tasks, "Finding alerts")
    return runner.result(runner.reduce(partial(_best_of_all, count=plan.alerts.count), tasks))

"""The evaluate job: choose the budget, judge, and describe the outcome."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from stacking.evaluation.budgets import NO_DAY, work_through
from stacking.evaluation.engine import Budget, judge
from stacking.evaluation.inputs import EvaluationInput, OpenEvaluation
from stacking.evaluation.outcome import Outcome
from stacking.evaluation.past_scores import PastScores
from stacking.evaluation.sides import ModelSide, Side
from stacking.evaluation.sums import Judged
from stacking.features.labels import Labels
from stacking.metrics.summaries import describe_tallies
from stacking.metrics.tally import HEADLINES
from stacking.runtime.runner import Runner
from stacking.tables.keys import name_key
from stacking.tables.parsing.dates import iso

DEFAULT_BUDGET = 100


def _choose_budget(sides: Sequence[Side], alerts: int | None, per: str | None) -> Budget | None:
    """A night's published alerts are its reviews, unless the user asks about others."""
    first = sides[0]
    if not isinstance(first, PastScores):
        if alerts or per or len(sides) > 1:
            return Budget(alerts or DEFAULT_BUDGET, per, uses_list=[])
        return None
    per = per or first.nights[-1].per
    uses_list = [
        night.alerts is not None
        and night.alerts >= (alerts or 0)
        and name_key(night.per or "") == name_key(per or "")
        for night in first.nights
    ]
    published = max(night.alerts or 0 for night in first.nights)
    return Budget(alerts or published or DEFAULT_BUDGET, per, uses_list)


def describe_side(judged: Judged, side: int) -> dict[str, Any]:
    # Each model's or night's own threshold has already decided.
    decided = judged.alerted or judged.sides
    return {
        "scores": {"stack": judged.sides[side].metrics()},
        "decisions": decided[side].decisions(0.5),
    }


def describe_outcome(outcome: Outcome, first: Side) -> dict[str, Any]:
    """The figures of the first side, with those of its learners if it is a model."""
    judged = outcome.judged
    names = first.learners if isinstance(first, ModelSide) and judged.learners else []
    tallies = dict(zip(names, judged.learners, strict=True)) | {"stack": judged.sides[0]}
    left_out = {"no_label": outcome.no_label, "in_training_period": outcome.fitted}
    if outcome.unripe:
        left_out["unripe"] = outcome.unripe
    return describe_tallies(tallies, 0.5) | {
        "decisions": describe_side(judged, 0)["decisions"],
        "left_out": left_out,
    }


def _describe_budget(judged: Judged, budget: Budget) -> dict[str, Any]:
    assert judged.row_queues is not None
    is_published = any(budget.uses_list)
    described = {
        "alerts": budget.alerts,
        "published": is_published,
        "dated": NO_DAY not in judged.row_queues.by_day,
        "rows": work_through(judged.row_queues, budget.alerts, blocks_caught=False),
    }
    if judged.owner_queues:
        described["per"] = budget.per
        described["owners"] = work_through(
            judged.owner_queues, budget.alerts, blocks_caught=not is_published
        )
    return described


def _describe_labels(runner: Runner, labels: Labels, opened: OpenEvaluation) -> dict[str, Any]:
    table = opened.table
    matched = labels.count_matches(runner, labels.ids_in(runner, table), table.name)
    ripe_before = opened.cutoffs.ripe_before
    return {
        "listed": labels.count,
        "unmatched": labels.count - matched,
        "lists_positives": labels.lists_positives,
        "ripe_before": iso(ripe_before) if ripe_before < math.inf else None,
    }


def evaluate_sides(
    runner: Runner, opened: OpenEvaluation, alerts: int | None, per: str | None
) -> dict[str, Any]:
    """The first side is judged, and compared with the second if there is one."""
    sides = opened.sides
    schema = sides[0].schema
    labels = _describe_labels(runner, opened.labels, opened) if opened.labels else None
    budget = _choose_budget(sides, alerts, per)
    outcome = judge(runner, opened, budget)
    judged = outcome.judged
    result = {"task": schema.task, "classes": schema.classes, **describe_outcome(outcome, sides[0])}
    result.pop("curves", None)
    if labels:
        result["labels"] = labels
    if outcome.join:
        result["join"] = asdict(outcome.join)
        if labels:
            result["join"]["labels_without_score"] += labels["unmatched"]
    if budget and judged.row_queues:
        result["budget"] = _describe_budget(judged, budget)
    if judged.paired:
        metric = HEADLINES[schema.task]
        differences = judged.paired.among([1, 0]).differences()[0]
        result["against"] = describe_side(judged, 1) | {
            "differences": differences,
            "metric": metric,
            "beaten": differences[metric]["verdict"] == "better",
        }
    return result


def review(
    runner: Runner, inputs: EvaluationInput, alerts: int | None = None, per: str | None = None
) -> dict[str, Any]:
    """What `evaluate` returns, and what `review_page` shows."""
    return evaluate_sides(runner, inputs.open(runner), alerts, per)

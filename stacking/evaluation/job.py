"""The evaluate job: choose the budget, judge, and describe the outcome."""

import math
from collections.abc import Sequence

from stacking.errors import InputError
from stacking.evaluation.budgets import (
    NO_DAY,
    Budget,
    Queues,
    Reviews,
    describe_reviews,
    work_through,
)
from stacking.evaluation.engine import judge
from stacking.evaluation.gate import BUDGET_METRICS, choose_metric, compare_sides
from stacking.evaluation.grouping import MISSING, ByBin
from stacking.evaluation.inputs import EvaluationInput, OpenEvaluation
from stacking.evaluation.nights import describe_nights
from stacking.evaluation.outcome import Outcome
from stacking.evaluation.past_scores import PastScores
from stacking.evaluation.result import (
    AmountUse,
    Breakdown,
    BudgetOutcome,
    Champion,
    Evaluation,
    Figures,
    HeldOutFigures,
    JoinOutcome,
    LabelsUse,
    LeftOut,
    Subgroup,
)
from stacking.evaluation.sides import ModelSide, Side
from stacking.evaluation.sums import Judged
from stacking.features.labels import Labels
from stacking.metrics.ranking import describe_ranking
from stacking.metrics.summaries import describe_tallies
from stacking.runtime.runner import Runner
from stacking.tables.keys import name_key
from stacking.tables.parsing.dates import iso

DEFAULT_BUDGET = 100


def _choose_budget(
    inputs: EvaluationInput, alerts: int | None, per: str | None, is_contest: bool
) -> Budget:
    """A night's published alerts are its reviews, unless the user asks about others."""
    if alerts is not None and alerts < 1:
        raise InputError(f"--alerts is the reviews a day, so it must be 1 or more, not {alerts}.")
    first = inputs.contenders[0]
    if not isinstance(first, PastScores):
        return Budget(alerts=alerts or DEFAULT_BUDGET, per=per, is_contest=is_contest)
    per = per or first.nights[-1].per
    uses_list = [
        not is_contest
        and night.alerts is not None
        and night.alerts >= (alerts or 0)
        and name_key(night.per or "") == name_key(per or "")
        for night in first.nights
    ]
    published = max(night.alerts or 0 for night in first.nights)
    is_dated = all(night.day != NO_DAY for night in first.nights)
    return Budget(
        alerts=alerts or published or DEFAULT_BUDGET,
        per=per,
        uses_list=uses_list,
        is_contest=is_contest,
        days=len(first.nights) if is_dated else None,
    )


def describe_side(judged: Judged, side: int) -> Figures:
    return Figures(scores={"stack": judged.sides[side].metrics()}, decisions=judged.decisions(side))


def describe_outcome(outcome: Outcome, first: Side) -> HeldOutFigures:
    """The figures of the first side, with those of its learners if it is a model."""
    judged = outcome.judged
    names = first.learners if isinstance(first, ModelSide) and judged.learners else []
    tallies = dict(zip(names, judged.learners, strict=True)) | {"stack": judged.sides[0]}
    left_out = LeftOut(no_label=outcome.no_label, in_training_period=outcome.fitted)
    if outcome.unripe:
        left_out["unripe"] = outcome.unripe
    performance = describe_tallies(tallies, 0.5)
    performance["decisions"] = judged.decisions(0)
    return {**performance, "left_out": left_out}


def _describe_budget(judged: Judged, budget: Budget, with_amounts: bool) -> BudgetOutcome:
    def reviews(queues: Queues, blocks_caught: bool) -> Reviews:
        days = list(work_through(queues, budget.alerts, blocks_caught))
        return describe_reviews(days, with_amounts)

    described = BudgetOutcome(
        alerts=budget.alerts,
        published=budget.is_published,
        dated=NO_DAY not in judged.row_queues[0].by_day,
        rows=reviews(judged.row_queues[0], blocks_caught=False),
    )
    if budget.per:
        described["per"] = budget.per
        described["owners"] = reviews(judged.owner_queues[0], budget.blocks_caught)
        described["blocks_caught"] = budget.blocks_caught
    return described


def _describe_labels(runner: Runner, labels: Labels, opened: OpenEvaluation) -> LabelsUse:
    table = opened.table
    matched = labels.count_matches(runner, labels.ids_in(runner, table), table.name)
    ripe_before = opened.cutoffs.ripe_before
    return LabelsUse(
        listed=labels.count,
        unmatched=labels.count - matched,
        lists_positives=labels.lists_positives,
        ripe_before=iso(ripe_before) if ripe_before < math.inf else None,
    )


def _describe_breakdowns(judged: Judged, opened: OpenEvaluation) -> Sequence[Breakdown]:
    details = opened.details
    breakdowns = []
    for column, grouping, sums in zip(details.by, details.groupings, judged.by, strict=True):
        assert column is not None
        groups: list[Subgroup] = [
            {"name": grouping.names[code], **group.figures()}
            for code, group in sorted(sums.by_code.items())
        ]
        positives_only = column in opened.known_of_positives
        if positives_only:  # no negative has a value, so any figure that counts them would mislead
            groups = [group for group in groups if group["positives"] or group["name"] != MISSING]
            for group in groups:
                group["rate"] = group["roc_auc"] = None
                group["precision"] = group["false_positive_rate"] = None
        breakdown = Breakdown(
            column=column,
            binned=isinstance(grouping, ByBin),
            positives_only=positives_only,
            groups=groups,
        )
        breakdowns.append(breakdown)
    return breakdowns


def _describe_champion(judged: Judged, metric: str, budget: Budget) -> Champion:
    values, differences = compare_sides(judged, metric, budget)
    return {
        **describe_side(judged, 1),
        "values": values,
        "differences": differences,
        "metric": metric,
        "beaten": differences[metric]["verdict"] == "better",
    }


def review(
    runner: Runner, inputs: EvaluationInput, alerts: int | None = None, per: str | None = None
) -> Evaluation:
    """Judge the first contender, and compare it with the second if there is one.

    The result is what `evaluate` returns, and what `review_page` shows.
    """
    schema = inputs.schema
    metric = choose_metric(inputs.metric, schema.task, has_amount=bool(inputs.amount))
    budget = _choose_budget(inputs, alerts, per, is_contest=metric in BUDGET_METRICS)
    opened = inputs.open(runner, budget.per)
    labels = _describe_labels(runner, opened.labels, opened) if opened.labels else None
    outcome = judge(runner, opened, budget, metric)
    judged = outcome.judged
    result: Evaluation = {
        "target": schema.target,
        "task": schema.task,
        "classes": schema.classes,
        **describe_outcome(outcome, opened.sides[0]),
        "nights": describe_nights(outcome, opened),
    }
    result.pop("curves", None)
    if labels:
        result["labels"] = labels
    if join := outcome.join:
        result["join"] = JoinOutcome(
            matched=join.matched,
            labels_without_score=join.labels_without_score + (labels["unmatched"] if labels else 0),
            scores_without_label=join.scores_without_label,
        )
    if schema.task == "binary":
        result["ranking"] = describe_ranking(judged.sides[0].curves[0], bool(inputs.amount))
        result["budget"] = _describe_budget(judged, budget, bool(inputs.amount))
    if inputs.amount:
        result["amount"] = AmountUse(column=inputs.amount, positives_without=judged.without_amount)
    if inputs.by:
        result["by"] = list(_describe_breakdowns(judged, opened))
    if judged.paired:
        result["against"] = _describe_champion(judged, metric, budget)
    return result

"""Compare a challenger with the champion, on the metric that decides between them."""

import numpy as np

from stacking.errors import InputError
from stacking.evaluation.budgets import Budget, Positives, work_through
from stacking.evaluation.sums import Judged
from stacking.metrics.contests import DECISION_METRICS, ERROR_METRICS, catch_gap, ks_gap
from stacking.metrics.paired import Gap, gap_between
from stacking.metrics.ranking import describe_ranking
from stacking.metrics.tally import HEADLINES

BUDGET_METRICS = ("precision_at_budget", "recall_at_budget", "amount_caught")
RANKING_METRICS = ("average_precision", "roc_auc", "gini", "ks")
METRICS = {
    "binary": (*RANKING_METRICS, "log_loss", *DECISION_METRICS, *BUDGET_METRICS),
    "multiclass": ("log_loss", *DECISION_METRICS),
    "regression": ("rmse", *ERROR_METRICS),
}


def choose_metric(name: str | None, task: str, has_amount: bool) -> str:
    if name is None:
        return HEADLINES[task]
    metric = str(name).strip().lower().replace("-", "_").replace(" ", "_")
    if metric not in METRICS[task]:
        raise InputError(
            f"--metric {name!r} cannot decide between {task} models. "
            f"Choose one of: {', '.join(METRICS[task])}."
        )
    if metric == "amount_caught" and not has_amount:
        raise InputError("--metric amount_caught needs the amounts. Name their column: --amount.")
    return metric


def _at_budget(judged: Judged, metric: str, budget: Budget) -> tuple[list[float], Gap]:
    keys = []
    gains = []
    for queues in judged.owner_queues or judged.row_queues:
        days = list(work_through(queues, budget.alerts, blocks_caught=False))
        caught = Positives.concat([day.caught for day in days])
        keys.append(caught.keys)
        if metric == "amount_caught":
            gains.append(caught.amounts)
            continue
        total = sum(day.reviewed for day in days)
        if metric == "recall_at_budget":
            total = len(caught) + sum(day.missed for day in days)
        gains.append(np.ones(len(caught)) / total)
    gap = catch_gap(metric, np.concatenate(keys), np.append(gains[0], -gains[1]))
    return [float(side.sum()) for side in gains], gap


def _figures(judged: Judged, side: int) -> dict[str, object]:
    tally = judged.sides[side]
    figures: dict[str, object] = {**tally.metrics(), **judged.decisions(side)}
    if tally.classes == 2:
        figures |= describe_ranking(tally.curves[0], with_amounts=False)
    return figures


def compare_sides(
    judged: Judged, metric: str, budget: Budget
) -> tuple[dict[str, list[float]], dict[str, Gap]]:
    """For the usual metrics and the chosen one: both sides' values, and their difference."""
    assert judged.paired is not None
    gaps = judged.paired.among([1, 0]).differences()[0]
    figures = [_figures(judged, side) for side in (0, 1)]

    def values_of(name: str) -> list[float]:
        # R² is unknown if the target is constant.
        return [value if isinstance(value := side[name], float) else 0.0 for side in figures]

    values = {name: values_of(name) for name in gaps}
    if metric in BUDGET_METRICS:
        values[metric], gaps[metric] = _at_budget(judged, metric, budget)
        return values, gaps
    values[metric] = values_of(metric)
    if metric == "gini":
        area = gaps["roc_auc"]
        gaps[metric] = gap_between(
            metric, 2 * area["difference"], 2 * area["low"], 2 * area["high"]
        )
    elif metric == "ks":
        gaps[metric] = ks_gap(judged.paired, values[metric][0] - values[metric][1])
    elif judged.lot_sums:
        gaps[metric] = judged.lot_sums.gap(metric)
    return values, gaps

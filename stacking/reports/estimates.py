"""Figures with their 95% intervals, and sums of money, as text."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stacking.reports.wording import METRIC_NAMES, figure, percent

if TYPE_CHECKING:
    from stacking.metrics.paired import Gap
    from stacking.metrics.subgroups import Estimate

REVIEW_METRIC_NAMES = METRIC_NAMES | {
    "gini": "Gini",
    "ks": "KS",
    "precision_at_budget": "precision at the budget",
    "recall_at_budget": "recall at the budget",
    "amount_caught": "amount caught",
}


def money(amount: float) -> str:
    return f"{amount:,.0f}" if abs(amount) >= 100 or not amount else f"{amount:.2f}"


def gap_text(gap: Gap | None) -> str:
    if not gap:
        return ""

    def signed(value: float, digits: int) -> str:
        return f"{value:+,.0f}" if abs(value) >= 100 else f"{value:+.{digits}g}"

    interval = f"{signed(gap['low'], 3)} to {signed(gap['high'], 3)}"
    return f"{signed(gap['difference'], 4)} ({interval}): {gap['verdict']}"


def share_text(share: float | None, interval: list[float] | None) -> str:
    if share is None or interval is None:
        return ""
    return f"{percent(share)} ({percent(interval[0])} to {percent(interval[1])})"


def share_estimate(estimate: Estimate | None) -> str:
    return share_text(estimate["value"], estimate["interval"]) if estimate else ""


def number_estimate(estimate: Estimate | None) -> str:
    if not estimate:
        return ""
    ends = [estimate["value"], *(estimate["interval"] or [])]
    is_like_a_share = 0.01 <= max(map(abs, ends)) < 10
    value, *interval = (f"{end:.3f}" if is_like_a_share else figure(end) for end in ends)
    return f"{value} ({' to '.join(interval)})" if interval else value

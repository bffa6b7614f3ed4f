"""An evaluation, as the command shows it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from stacking.reports import review_sentences as sentences
from stacking.reports import review_tables as tables
from stacking.reports.estimates import number_estimate
from stacking.reports.printing import print_table, say
from stacking.reports.wording import number

if TYPE_CHECKING:
    from stacking.evaluation.budgets import Reviews
    from stacking.evaluation.result import BudgetOutcome, Evaluation
    from stacking.metrics.ranking import Ranking

MOST_DAYS = 100


def _show(rows: Sequence[tables.Row], first_title: str | None = None) -> None:
    if not rows:
        return
    titles = tables.titles(rows)
    cells = [[row.get(title, "") for title in titles] for row in rows]
    print_table([first_title or titles[0], *titles[1:]], cells)


def _show_reviews(title: str, reviews: Reviews) -> None:
    dated = [review for review in reviews["days"] if review["day"]]
    if len(dated) > MOST_DAYS:
        say(f"These are the last {MOST_DAYS} of {len(dated):,} days. --json and --out have all.")
    rows = [
        {title: review["day"] or "all", **tables.review_cells(review)}
        for review in [*dated[-MOST_DAYS:], reviews["all"]]
    ]
    _show(rows)


def _show_budget(budget: BudgetOutcome) -> None:
    title = f"top {budget['alerts']}"
    if budget["dated"]:
        title += " a day"
    if budget["published"]:
        title = f"published, {title}"
    _show_reviews(title, budget["rows"])
    if "owners" in budget:
        _show_reviews(f"{title}, per {budget['per']}", budget["owners"])


def _show_ranking(ranking: Ranking) -> None:
    _show(tables.decile_rows(ranking))
    gini = number_estimate({"value": ranking["gini"], "interval": ranking["gini_interval"]})
    say(f"Gini {gini}, KS {ranking['ks']:.3f} at a score of {number(ranking['ks_score'])}")


def show_evaluation(result: Evaluation) -> None:
    _show(tables.learner_rows(result))
    _show(tables.confusion_rows(result))
    if result["decisions"]:
        say(sentences.decisions(result))
    if "ranking" in result:
        _show_ranking(result["ranking"])
    for breakdown in result.get("by", []):
        for rows in tables.breakdown_tables(breakdown):
            _show(rows, breakdown["column"])
    if "budget" in result:
        _show_budget(result["budget"])
    for sentence in (*sentences.rows_accounted_for(result), *sentences.nights_left_out(result)):
        say(sentence)
    say(" ".join(sentences.opening(result)))
    if "against" in result:
        _show(tables.champion_rows(result["against"]))
        say(sentences.verdict(result["against"]))
    if "out" in result:
        say(f"Review: {result['out']}")

"""What a review says in words, on the terminal and on the page."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date
from itertools import groupby
from typing import TYPE_CHECKING

from stacking.reports.estimates import REVIEW_METRIC_NAMES, money
from stacking.reports.wording import counted, figure, number, percent

if TYPE_CHECKING:
    from stacking.evaluation.budgets import Money, Reviews
    from stacking.evaluation.result import BudgetOutcome, Champion, Evaluation, LabelsUse

ABSENCES = {
    "unripe": "the labels are not final yet",
    "in_training_period": "a judged model was trained on that time",
    "no_label": "no row has a label",
    "no_rows": "there are no rows or scores",
}


def leading_reviews(budget: BudgetOutcome) -> Reviews:
    """Where cards are reviewed, it is they that count."""
    return budget.get("owners", budget["rows"])


def _money_sentences(amount: Money, per: str | None) -> list[str]:
    share = f" ({percent(amount['share_caught'])} by value)" if amount["share_caught"] else ""
    sentences = [
        f"What was caught is worth {money(amount['caught'])}{share}, "
        f"and what was missed is worth {money(amount['missed'])}."
    ]
    if amount["blocked"]:
        sentences.append(
            f"A further {money(amount['blocked'])} came on later days from a {per} "
            "that was already caught, and counts as neither."
        )
    return sentences


def _budget_sentences(budget: BudgetOutcome, target: str) -> list[str]:
    total = leading_reviews(budget)["all"]
    pace = counted(budget["alerts"], "review")
    if budget["dated"]:
        pace += " a day"
    verb = "caught" if budget["published"] else "would have caught"
    sentences = [
        f"At {pace}, we {verb} {percent(total['recall'])} of the {target} cases: "
        f"{total['caught']:,} of {total['positives']:,}."
    ]
    if "amount" in total:
        sentences += _money_sentences(total["amount"], budget.get("per"))
    if total["reviewed"]:
        sentences.append(
            f"Of {counted(total['reviewed'], 'review')} in all, "
            f"{percent(total['precision'])} found a case."
        )
    return sentences


def opening(result: Evaluation) -> list[str]:
    """The first sentence is the answer."""
    if "budget" in result:
        return _budget_sentences(result["budget"], result["target"])
    metrics = result["scores"]["stack"]
    rows = counted(result["rows"], "row")
    if result["classes"]:
        return [f"The model chose the right class for {percent(metrics['accuracy'])} of {rows}."]
    sentences = [f"Over {rows}, the prediction was off by {figure(metrics['mae'])} on average."]
    if (explained := metrics["r2"]) is not None and explained > 0:
        sentences.append(f"It explains {percent(explained)} of the variance of {result['target']}.")
    elif explained is not None:
        sentences.append("It did no better than the mean of these rows would have done.")
    return sentences


def _spans(days: Sequence[str]) -> str:
    """Days in a row are named by the first and the last."""

    def run_of(numbered: tuple[int, str]) -> int:
        place, day = numbered
        return date.fromisoformat(day).toordinal() - place

    runs = [[day for _, day in run] for _, run in groupby(enumerate(days), run_of)]
    return ", ".join(f"{run[0]} to {run[-1]}" if run[1:] else run[0] for run in runs)


def nights_left_out(result: Evaluation) -> list[str]:
    sentences = []
    for absence, reason in ABSENCES.items():
        days = [night["day"] for night in result["nights"] if night["left_out"] == absence]
        if days:
            nights = counted(len(days), "night")
            sentences.append(f"Left out, as {reason}: {_spans(days)} ({nights}).")
    partly = [night["day"] for night in result["nights"] if night["figures"] and night["unripe"]]
    if partly:
        sentences.append(f"Judged only in part, as {ABSENCES['unripe']}: {_spans(partly)}.")
    return sentences


def _label_sentences(labels: LabelsUse, unripe: int) -> list[str]:
    sentences = []
    if labels["unmatched"]:
        sentences.append(
            f"{labels['unmatched']:,} of the {labels['listed']:,} listed ids match no row."
        )
    if unripe:
        sentences.append(
            f"Left out: {unripe:,} rows that may be from {labels['ripe_before']} or later, "
            "so their labels are not final."
        )
    if labels["lists_positives"] and not labels["ripe_before"]:
        sentences.append("No gap is on record, so every row that is not listed counts as negative.")
    return sentences


def rows_accounted_for(result: Evaluation) -> list[str]:
    sentences = []
    if join := result.get("join"):
        sentences.append(
            f"Joined by id: {join['matched']:,} labels matched a score, "
            f"{join['labels_without_score']:,} matched none, "
            f"and {join['scores_without_label']:,} scores have no label."
        )
    left_out = result["left_out"]
    if "labels" in result:
        sentences += _label_sentences(result["labels"], left_out.get("unripe", 0))
    if left_out["no_label"] or left_out["in_training_period"]:
        sentences.append(
            f"Left out: {left_out['no_label']:,} rows with no label, "
            f"{left_out['in_training_period']:,} that a model was fitted on, "
            "or from its training period."
        )
    if (amount := result.get("amount")) and amount["positives_without"]:
        sentences.append(
            f"There is no {amount['column']} for {counted(amount['positives_without'], 'positive')}"
            ", which the sums take as 0."
        )
    return sentences


def decisions(result: Evaluation) -> str:
    return ", ".join(
        f"{REVIEW_METRIC_NAMES[name]} {number(value)}"
        for name, value in result["decisions"].items()
        if isinstance(value, float)
    )


def verdict(champion: Champion) -> str:
    verb = "beats" if champion["beaten"] else "does not beat"
    return f"The challenger {verb} the champion on {REVIEW_METRIC_NAMES[champion['metric']]}."

"""The tables of a review, which the terminal and the page both show."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from stacking.reports.estimates import (
    REVIEW_METRIC_NAMES,
    gap_text,
    money,
    number_estimate,
    share_estimate,
    share_text,
)
from stacking.reports.wording import number, percent

if TYPE_CHECKING:
    from stacking.evaluation.budgets import Review
    from stacking.evaluation.result import Breakdown, Champion, Evaluation, Scoring
    from stacking.metrics.ranking import Ranking
    from stacking.metrics.subgroups import GroupFigures

Row = dict[str, str]  # the cells by their columns' titles
MOST_CLASSES = 12  # in a confusion matrix
HASH_LETTERS = 8
AT_THRESHOLD = ("flagged", "precision", "recall", "false alarm rate", "amount flagged")


def titles(rows: Sequence[Row]) -> list[str]:
    """Of the columns that have some text."""
    all_titles = dict.fromkeys(title for row in rows for title in row)
    return [title for title in all_titles if any(row.get(title) for row in rows)]


def review_cells(review: Review) -> Row:
    cells = {
        "reviewed": f"{review['reviewed']:,}",
        "caught": f"{review['caught']:,}",
        "positives": f"{review['positives']:,}",
        "precision (95%)": share_text(review["precision"], review["precision_interval"]),
        "recall (95%)": share_text(review["recall"], review["recall_interval"]),
    }
    if amount := review.get("amount"):
        cells["amount caught"] = money(amount["caught"])
        cells["amount missed"] = money(amount["missed"])
    return cells


def group_cells(figures: GroupFigures) -> Row:
    cells = {"rows": f"{figures['rows']:,}"}
    if "positives" in figures:
        cells |= {
            "positives": f"{figures['positives']:,}",
            "rate": share_estimate(figures["rate"]),
            "mean score": percent(figures["mean_score"]),
            "ROC AUC": number_estimate(figures["roc_auc"]),
            "flagged": f"{figures['alerts']:,}",
            "precision": share_estimate(figures["precision"]),
            "recall": share_estimate(figures["recall"]),
            "false alarm rate": share_estimate(figures["false_positive_rate"]),
        }
    if "amount" in figures:
        cells["amount of positives"] = money(figures["amount"])
        cells["amount flagged"] = money(figures["amount_alerted"])
    return cells | {
        "accuracy": share_estimate(figures.get("accuracy")),
        "log loss": number_estimate(figures.get("log_loss")),
        "RMSE": number_estimate(figures.get("rmse")),
        "MAE": number_estimate(figures.get("mae")),
        "mean error": number_estimate(figures.get("bias")),
    }


def scoring_cells(scoring: Scoring) -> Row:
    cells = {"rows scored": f"{scoring['scored']:,}"}
    cells["set aside"] = f"{scoring['rejected']:,}" if scoring["rejected"] else ""
    drift = scoring["drift"]
    cells["score drift"] = f"{drift['score_psi']:.2f}" if drift else ""
    cells["feature that moved most"] = ""
    if drift and drift["feature"]:
        cells["feature that moved most"] = f"{drift['feature']}: {drift['feature_psi']:.2f}"
    cells["model"] = scoring["model_hash"][:HASH_LETTERS]
    cells["accepted checks"] = ", ".join(scoring["accepted"])
    return cells


def breakdown_tables(breakdown: Breakdown) -> list[list[Row]]:
    """One table would be too wide, so what depends on the threshold has its own."""
    rows = [{"group": group["name"], **group_cells(group)} for group in breakdown["groups"]]
    if breakdown["positives_only"]:
        return [[row | {"rows": "", "mean score": ""} for row in rows]]
    if "recall" not in rows[0]:
        return [rows]
    of_scores = [row | dict.fromkeys(AT_THRESHOLD, "") for row in rows]
    at_threshold = [
        {title: row.get(title, "") for title in ("group", *AT_THRESHOLD)} for row in rows
    ]
    return [of_scores, at_threshold]


def decile_rows(ranking: Ranking) -> list[Row]:
    return [
        {
            "decile": str(decile["decile"]),
            "lowest score": number(decile["lowest_score"]),
            "rows": f"{decile['rows']:,.0f}",
            "positives": f"{decile['positives']:,.0f}",
            "rate": percent(decile["rate"]),
            "lift": f"{decile['lift']:.2f}",
            "gain": percent(decile["gain"]),
            "lift so far": f"{decile['cumulative_lift']:.2f}",
            "amount": money(decile["amount"]) if "amount" in decile else "",
            "amount so far": percent(decile.get("amount_gain")),
        }
        for decile in ranking["deciles"]
    ]


def learner_rows(result: Evaluation) -> list[Row]:
    rows = []
    for learner, metrics in result["scores"].items():
        row = {f"{result['rows']:,} rows": learner}
        for name, value in metrics.items():
            row[REVIEW_METRIC_NAMES[name]] = number(value if isinstance(value, float) else None)
        rows.append(row)
    return rows


def confusion_rows(result: Evaluation) -> list[Row]:
    classes = result["classes"]
    if not 0 < len(classes) <= MOST_CLASSES:
        return []
    rows = []
    for label, counts in zip(classes, result["decisions"]["confusion"], strict=True):
        pairs = zip(classes, counts, strict=True)
        cells = {f"predicted {predicted}": f"{count:,.0f}" for predicted, count in pairs}
        rows.append({"": f"true {label}", **cells})
    return rows


def champion_rows(champion: Champion) -> list[Row]:
    return [
        {
            "": REVIEW_METRIC_NAMES[name],
            "challenger": number(champion["values"][name][0]),
            "champion": number(champion["values"][name][1]),
            "difference (95%)": gap_text(gap),
        }
        for name, gap in champion["differences"].items()
    ]

"""Choose and arrange what the pages show of a result."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from stacking.metrics.tally import HEADLINES, LOWER_IS_BETTER
from stacking.reports import charts
from stacking.reports.wording import counted, figure, shortened
from stacking.scoring.reasons import reasons_of

Result = dict[str, Any]
MOST_CLASSES = 12
MOST_DRIFTING = 20
MOST_COLUMNS = 400
LARGE_PSI = 0.25
FEWEST_FOR_DRIFT = 200  # rows: with fewer, chance alone gives a large PSI
LARGE_RISE = 0.05  # in the share of missing or unseen cells


def headline(task: str) -> str:
    return HEADLINES[task]


def best(scores: Result, metric: str) -> float | None:
    values = [own[metric] for own in scores.values() if own[metric] is not None]
    return (min if metric in LOWER_IS_BETTER else max)(values, default=None)


def _points(curves: Result, across: str, up: str) -> list[tuple[float, float]]:
    return list(zip(curves[across], curves[up], strict=True))


def binary_charts(parts: dict[str, Result], threshold: float) -> dict[str, Markup]:
    """A test table that has one class has no curve to draw."""
    drawn = {
        colour: part
        for colour, part in enumerate(parts.values())
        if part["scores"]["stack"]["roc_auc"] is not None
    }
    roc, precision, calibration = [], [], []
    for colour, part in drawn.items():
        curves = part["curves"]
        roc.append((colour, [(0.0, 0.0), *_points(curves, "false_positive_rate", "recall")]))
        precision.append(
            (colour, [(0.0, curves["precision"][0]), *_points(curves, "recall", "precision")])
        )
        calibration.append(
            (colour, [(each["score"], each["observed"]) for each in part["calibration"]])
        )
    highest = max((max(point) for _, points in calibration for point in points), default=1)
    held_out = parts["out of fold"]["curves"]
    by_threshold = [
        (2, _points(held_out, "threshold", "precision")),
        (3, _points(held_out, "threshold", "recall")),
    ]
    return {
        "roc": charts.lines(
            roc, "false-positive rate", "true-positive rate (recall)", diagonal=True
        ),
        "precision": charts.lines(precision, "recall", "precision"),
        "threshold": charts.lines(
            by_threshold, "threshold", "precision and recall", threshold=threshold
        ),
        "calibration": charts.lines(
            calibration,
            "mean score",
            "share that is positive",
            min(1.1 * highest, 1),
            diagonal=True,
            dots=True,
        ),
    }


def confusion(matrix: list[list[float]], classes: Sequence[Any]) -> list[Result]:
    """A row for each of the largest classes."""
    shown = sorted(
        sorted(range(len(classes)), key=lambda index: -sum(matrix[index]))[:MOST_CLASSES]
    )
    return [
        {
            "label": classes[row],
            "counts": [matrix[row][column] for column in shown],
            "total": sum(matrix[row]),
        }
        for row in shown
    ]


def alert_keys(alert: Result, task: str) -> list[str]:
    """The columns that say which row an alert is."""
    own = ("rank", "prediction", *["score"] * (task != "regression"))
    return [name for name in alert if name not in own and not name.startswith("reason_")]


def reasons(alert: Result) -> list[Result]:
    """Long fractions are rounded. Whole numbers stay as they are, since they may be codes."""
    found = reasons_of(alert)
    for each in found:
        if re.fullmatch(r"-?\d+\.\d{5,}", each["value"] or ""):
            each["value"] = figure(float(each["value"]))
        elif each["value"]:
            each["value"] = re.sub(r"(:\d\d:\d\d)\.0+\b", r"\1", each["value"])
    return found


def _marked(features: Result) -> list[Result]:
    return [
        own
        | {
            "name": name,
            "has_moved": own["psi"] >= LARGE_PSI and not own["follows_calendar"],
            "has_gaps": own["missing"] - own["missing_in_training"] >= LARGE_RISE,
            "has_unseen": own["unseen"] >= LARGE_RISE,
        }
        for name, own in features.items()
    ]


def drifting(features: Result) -> list[Result]:
    """Those that moved most. Missing values are a bin of PSI, and unseen categories are not."""
    rows = _marked(features)
    return sorted(rows, key=lambda row: -max(row["psi"], row["unseen"] * LARGE_PSI / LARGE_RISE))[
        :MOST_DRIFTING
    ]


def concerns(rows: dict[str, int], drift: Result) -> list[str]:
    """What stops no night, and still needs a look. Calendar columns move on every healthy one."""
    notes = []
    if rows["rejected"]:
        notes.append(
            f"{counted(rows['rejected'], 'row')} could not be read. _rejected.parquet has each with its reason."
        )
    if rows["duplicate_ids"]:
        notes.append(f"The table has {counted(rows['duplicate_ids'], 'repeated id')}.")
    if rows["scored"] < FEWEST_FOR_DRIFT:
        return notes
    if drift["score"]["psi"] >= LARGE_PSI:
        notes.append(f"The model's output has moved: its PSI is {drift['score']['psi']:.2f}.")
    for feature in _marked(drift["features"]):
        name = shortened(feature["name"], 80)
        if feature["has_gaps"]:
            notes.append(f"{name} is missing in {feature['missing']:.0%} of the rows.")
        elif feature["has_unseen"]:
            notes.append(f"{name} has an unseen category in {feature['unseen']:.0%} of the rows.")
        elif feature["has_moved"]:
            notes.append(f"{name} has moved: its PSI is {feature['psi']:.2f}.")
    return notes


def score_chart(score: Result) -> Markup:
    edges = [
        np.format_float_positional(edge, 2, fractional=False) if 1e-7 < edge < 0.1 else figure(edge)
        for edge in score["edges"]
    ]
    labels = [*(f"≤ {edge}" for edge in edges), f"> {edges[-1]}"]
    then, now = score["shares_in_training"], score["shares"]
    used = [
        index for index in range(len(labels)) if then[index] or now[index]
    ]  # tied edges leave empty bins
    series = [
        (colour, [shares[index] for index in used]) for colour, shares in ((9, then), (0, now))
    ]
    return charts.grouped_bars("Share of rows by score", [labels[index] for index in used], series)


def listed_columns(columns: list[Result], findings: list[Result]) -> list[Result]:
    """In the table's order. Of a wide table, those that the profile says most about."""
    noted = {each["column"] for each in findings}
    ranked = sorted(
        columns,
        key=lambda each: ("groups" not in each, "quantiles" not in each, each["name"] not in noted),
    )
    kept = {each["name"] for each in ranked[:MOST_COLUMNS]}
    return [each for each in columns if each["name"] in kept]

"""Choose and arrange what the pages show of a result."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from stacking.metrics.tally import HEADLINES, LOWER_IS_BETTER
from stacking.reports import charts, wording
from stacking.reports.wording import counted, figure, shortened
from stacking.scoring.reasons import reasons_of

Result = dict[str, Any]  # part of a summary, a manifest or a profile, as its JSON file has it
MOST_CLASSES = 12
MOST_DRIFTING = 20
MOST_COLUMNS = 400
LARGE_PSI = 0.25
FEWEST_FOR_DRIFT = 200  # rows: with fewer, chance alone gives a large PSI
FEWEST_FOR_RATE = 30  # rows in a bin of a profile
LARGE_RISE = 0.05  # in the share of missing or unseen cells

# Colours, as page.css numbers them.
TONIGHT = 0
PRECISION = 2
RECALL = 3
TRAINING = 9


def headline(task: str) -> str:
    return HEADLINES[task]


def best(scores: Result, metric: str) -> float | None:
    """The best value of a metric among the learners and the stack."""
    values = [metrics[metric] for metrics in scores.values() if metrics[metric] is not None]
    if metric in LOWER_IS_BETTER:
        return min(values, default=None)
    return max(values, default=None)


def _points(curves: Result, across: str, up: str) -> list[tuple[float, float]]:
    return list(zip(curves[across], curves[up], strict=True))


def binary_charts(parts: dict[str, Result], threshold: float) -> dict[str, Markup]:
    """`parts` are the figures out of fold and, if there is one, on the test table."""
    roc = []
    precision = []
    calibration = []
    for colour, part in enumerate(parts.values()):
        if part["scores"]["stack"]["roc_auc"] is None:
            continue  # a test table that has one class has no curve to draw
        curves = part["curves"]
        roc.append((colour, [(0.0, 0.0), *_points(curves, "false_positive_rate", "recall")]))
        start = (0.0, curves["precision"][0])
        precision.append((colour, [start, *_points(curves, "recall", "precision")]))
        bands = [(band["score"], band["observed"]) for band in part["calibration"]]
        calibration.append((colour, bands))
    highest = max((max(point) for _, points in calibration for point in points), default=1)
    out_of_fold = parts["out of fold"]["curves"]
    by_threshold = [
        (PRECISION, _points(out_of_fold, "threshold", "precision")),
        (RECALL, _points(out_of_fold, "threshold", "recall")),
    ]
    return {
        "roc": charts.lines(
            roc, x_title="false-positive rate", y_title="true-positive rate (recall)", diagonal=True
        ),
        "precision": charts.lines(precision, x_title="recall", y_title="precision"),
        "threshold": charts.lines(
            by_threshold, x_title="threshold", y_title="precision and recall", threshold=threshold
        ),
        "calibration": charts.lines(
            calibration,
            x_title="mean score",
            y_title="share that is positive",
            high=min(1.1 * highest, 1),
            diagonal=True,
            dots=True,
        ),
    }


def confusion(matrix: list[list[float]], classes: Sequence[object]) -> list[Result]:
    """A row for each of the largest classes."""
    largest_first = sorted(range(len(classes)), key=lambda index: -sum(matrix[index]))
    shown = sorted(largest_first[:MOST_CLASSES])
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
    outputs = {"rank", "prediction"}
    if task != "regression":
        outputs.add("score")
    return [name for name in alert if name not in outputs and not name.startswith("reason_")]


def alert_cell(value: object, is_key: bool) -> str:
    """An id or a card is never rounded."""
    if value is None or value != value:  # NaN
        return ""
    return str(value) if is_key else wording.cell(value)


def alert_score(value: float, task: str) -> str:
    return wording.number(value) if task == "regression" else wording.score(value)


def reasons(alert: Result) -> list[Result]:
    return [
        {**reason, "value": wording.cell(reason["value"] or "missing")}
        for reason in reasons_of(alert)
    ]


def _marked(features: Result) -> list[Result]:
    """Each feature's drift, with its name and the ways in which it is large."""
    return [
        {
            **drift,
            "name": name,
            "has_moved": drift["psi"] >= LARGE_PSI and not drift["follows_calendar"],
            "has_gaps": drift["missing"] - drift["missing_in_training"] >= LARGE_RISE,
            "has_unseen": drift["unseen"] >= LARGE_RISE,
        }
        for name, drift in features.items()
    ]


def _movement(drift: Result) -> float:
    """On the scale of PSI, which counts only for a feature that should keep still."""
    rise = max(drift["unseen"], drift["missing"] - drift["missing_in_training"])
    psi = 0 if drift["follows_calendar"] else drift["psi"]
    return max(psi, rise * LARGE_PSI / LARGE_RISE)


def drifting(features: Result) -> list[Result]:
    """Those that moved most. One that follows the calendar is listed only if it has lost values."""
    listed = [
        drift
        for drift in _marked(features)
        if not drift["follows_calendar"] or drift["has_gaps"] or drift["has_unseen"]
    ]
    return sorted(listed, key=_movement, reverse=True)[:MOST_DRIFTING]


def calendar_features(features: Result) -> list[str]:
    return [name for name, drift in features.items() if drift["follows_calendar"]]


def concerns(rows: dict[str, int], drift: Result) -> list[str]:
    """What stops no night, and still needs a look. Calendar columns move on every healthy one."""
    notes = []
    if rows["rejected"]:
        notes.append(
            f"{counted(rows['rejected'], 'row')} could not be read. "
            "_rejected.parquet has each with its reason."
        )
    if rows["duplicate_ids"]:
        notes.append(f"The table has {counted(rows['duplicate_ids'], 'repeated id')}.")
    if rows.get("merged_spellings"):
        notes.append(
            f"The --per column has {counted(rows['merged_spellings'], 'further spelling')} of its "
            "values, as 007 is of 7. Each value counts once, however it is spelt."
        )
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


def _edge_label(edge: float) -> str:
    if 1e-7 < edge < 0.1:  # two digits, and no exponent
        return np.format_float_positional(edge, 2, fractional=False)
    if 0.999 < edge < 1:
        return wording.score(edge)
    return figure(edge)


def score_chart(score: Result) -> Markup:
    edges = [_edge_label(edge) for edge in score["edges"]]
    labels = [f"≤ {edge}" for edge in edges] + [f"> {edges[-1]}"]
    in_training = score["shares_in_training"]
    tonight = score["shares"]
    # Tied edges leave empty bins.
    used = [index for index in range(len(labels)) if in_training[index] or tonight[index]]
    series = [
        (TRAINING, [in_training[index] for index in used]),
        (TONIGHT, [tonight[index] for index in used]),
    ]
    return charts.grouped_bars("Share of rows by score", [labels[index] for index in used], series)


def bin_label(rate_bin: Result) -> str:
    if rate_bin["low"] is None:
        return "missing"
    ends = rate_bin["low"], rate_bin["high"]
    if rate_bin["is_code"]:
        return f"{ends[0]:.15g} (code)"
    low, high = map(figure, ends)
    if low == high:
        low, high = map(wording.rounded, ends)
    return low if low == high else f"{low} to {high}"


def highest_rate(bins: list[Result]) -> float:
    """The length of a full bar. A few rows must not shrink the bars of all the others."""
    large = [rate_bin for rate_bin in bins if rate_bin["rows"] >= FEWEST_FOR_RATE]
    return max(abs(rate_bin["rates"][-1]) for rate_bin in large or bins)


def listed_columns(columns: list[Result], findings: list[Result]) -> list[Result]:
    """In the table's order. Of a wide table, those that the profile says most about."""
    noted = {finding["column"] for finding in findings}

    def interest(column: Result) -> tuple[bool, ...]:
        return "groups" in column, "quantiles" in column, column["name"] in noted

    ranked = sorted(columns, key=interest, reverse=True)
    kept = {column["name"] for column in ranked[:MOST_COLUMNS]}
    return [column for column in columns if column["name"] in kept]

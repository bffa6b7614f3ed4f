"""Tallies as the JSON that commands print and reports draw."""

from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict

from stacking.metrics.curve import CalibrationBin, CurvePoints
from stacking.metrics.tally import Decisions, Metrics, Tallies

COMBINED_PREDICTORS = ("mean", "stack")  # they are listed after the learners


class Performance(TypedDict):
    """How well each predictor did on some rows. All but `scores` is about the stack."""

    rows: int
    scores: dict[str, Metrics]  # by predictor
    decisions: Decisions
    curves: NotRequired[CurvePoints]  # only a binary target has these two
    calibration: NotRequired[list[CalibrationBin]]


def describe_tallies(tallies: Tallies, threshold: float) -> Performance:
    stack = tallies["stack"]
    learners = [name for name in tallies if name not in COMBINED_PREDICTORS]
    combined = [name for name in COMBINED_PREDICTORS if name in tallies]
    performance = Performance(
        rows=stack.rows,
        scores={name: tallies[name].metrics() for name in learners + combined},
        decisions=stack.decisions(threshold),
    )
    if stack.classes == 2:
        [curve] = stack.curves
        performance["curves"] = curve.points()
        performance["calibration"] = curve.calibration()
    return performance


def without_plots(summary: Mapping[str, Any]) -> dict[str, Any]:
    """A job's summary or a `Performance`, less the curves' points, which only a report needs."""
    kept = {key: value for key, value in summary.items() if key != "curves"}
    for key in ("out_of_fold", "test"):
        if kept.get(key):
            kept[key] = without_plots(kept[key])
    return kept

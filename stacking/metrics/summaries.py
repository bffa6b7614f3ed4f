"""Tallies as the JSON that commands print and reports draw."""

from typing import Any

from stacking.metrics.tally import Tallies


def describe_tallies(tallies: Tallies, threshold: float) -> dict[str, Any]:
    stack = tallies["stack"]
    names = [
        *(name for name in tallies if name not in ("mean", "stack")),
        *(name for name in ("mean", "stack") if name in tallies),
    ]
    found = {
        "rows": stack.rows,
        "scores": {name: tallies[name].metrics() for name in names},
        "decisions": stack.decisions(threshold),
    }
    if stack.classes == 2:
        found |= {"curves": stack.curves[0].points(), "calibration": stack.curves[0].calibration()}
    return found


def without_plots(summary: dict[str, Any]) -> dict[str, Any]:
    """Only a report needs the points of the curves."""
    return {
        key: without_plots(value) if key in ("out_of_fold", "test") and value else value
        for key, value in summary.items()
        if key != "curves"
    }

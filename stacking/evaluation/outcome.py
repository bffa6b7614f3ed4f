"""Decide which rows count, and refuse an evaluation that has no honest figure."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stacking.errors import InputError
from stacking.evaluation.sides import Side
from stacking.evaluation.sums import DaysLeftOut, JoinCounts, Judged, Sums
from stacking.model.fitted_rows import CHANCE_DEVIATIONS, NEARLY_ALL, is_far_beyond_chance
from stacking.model.records import Array
from stacking.runtime.runner import add_up

CHANCE_SLACK = 0.25  # a model's share of twins is itself an estimate
LOPSIDED = 0.8  # a share of positives that no table of a rare class has by itself
ALL_LABELS = (
    "Give the labels of the other rows too, or give a list of the positives alone with --labels."
)


class UnfitLabels(InputError):
    """The rows are fresh, but their labels support no figure."""


@dataclass
class Outcome:
    judged: Judged
    fitted: int  # rows that were left out, because a judged model was fitted on them
    unripe: int
    no_label: int
    days: DaysLeftOut
    join: JoinCounts | None

    @property
    def rows(self) -> int:
        return self.judged.rows


def _are_chance(twins: Array, shares: Array, rows: int) -> bool:
    """Whether each side has no more twins than fresh rows would have."""
    variance = rows * shares * (1 - shares)
    most = rows * shares + CHANCE_DEVIATIONS * np.sqrt(variance) + CHANCE_SLACK * variance
    return bool(np.all(twins <= most))


def _without_copies(sums: Sums, sides: Sequence[Side]) -> list[Judged]:
    """Fresh rows, and those twins of fitted rows that chance explains."""
    inexact = sums.fresh.rows + sums.near_twins.rows
    if any(
        is_far_beyond_chance(twins, inexact, side.twin_shares.near)
        for twins, side in zip(sums.near_twins_by_side, sides, strict=True)
    ):
        return [] if sums.near_twins.rows > NEARLY_ALL * inexact else [sums.fresh]
    shares = np.array([side.twin_shares.exact for side in sides])
    if _are_chance(sums.twins_by_side, shares, inexact + sums.twins.rows):
        return [sums.fresh, sums.near_twins, sums.twins]
    return [sums.fresh, sums.near_twins]


def settle(sums: Sums, sides: Sequence[Side], table_name: str) -> Outcome:
    kept = _without_copies(sums, sides)
    rows = sum(judged.rows for judged in kept)
    fitted = sums.labelled - sums.unripe - rows
    if not rows:
        raise _nothing_left(sums, fitted, sides[0].schema.target, table_name)
    outcome = Outcome(add_up(kept), fitted, sums.unripe, sums.no_label, sums.days, sums.join)
    _refuse_one_sided(outcome, sides[0], table_name)
    return outcome


def _nothing_left(sums: Sums, fitted: int, target: str, table_name: str) -> InputError:
    if sums.unripe:
        undated = ""
        if sums.join:
            undated = " If only some scored rows are that young, name the table that was scored."
        return UnfitLabels(
            f"The {sums.unripe:,} fresh rows of {table_name} are younger than the model's gap, so "
            f"their labels are not final. Judge them later, or pass a later --as-of.{undated}"
        )
    if fitted:
        return InputError(
            f"All {fitted:,} labelled rows of {table_name} are rows that a judged model "
            "was fitted on, or lie in its training period, so no honest figure is left. "
            "Judge it on later or held-out rows."
        )
    if sums.join and sums.join.labels_without_score:
        return InputError(
            f"{table_name} has no label for any scored row: none of its "
            f"{sums.join.labels_without_score:,} labelled ids is among the scores. Check that they "
            "are of the same days, and that no spreadsheet has rounded the ids (1.23E+15)."
        )
    return InputError(
        f"Column {target!r} of {table_name} has no label for any scored row, so there "
        "is nothing to evaluate. Check the labels and the ids."
    )


def _refuse_one_sided(outcome: Outcome, side: Side, table_name: str) -> None:
    schema = side.schema
    counts = outcome.judged.class_counts
    present = np.flatnonzero(counts)
    if len(present) == 1:
        fitted = ""
        if outcome.fitted:
            fitted = f", apart from {outcome.fitted:,} that a model was fitted on,"
        raise UnfitLabels(
            f"All {outcome.rows:,} labelled rows of {table_name}{fitted} have one class, "
            f"{schema.classes[present[0]]!r}, so precision and recall would mean nothing. "
            f"{ALL_LABELS if present[0] else 'Give the labels of the other rows too.'}"
        )
    if len(counts) == 2 and side.expects_few_positives and counts[1] > LOPSIDED * outcome.rows:
        raise UnfitLabels(
            f"{counts[1]:,} of the {outcome.rows:,} labelled rows of {table_name} have the class "
            f"{schema.classes[1]!r}, which the model takes for the rarer one. With the other class "
            f"mostly missing, precision would mean nothing. {ALL_LABELS}"
        )

"""Decide which rows count, and refuse an evaluation that has no honest figure."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stacking.errors import InputError
from stacking.evaluation.sums import JoinCounts, Judged, Sums
from stacking.model.records import Array
from stacking.model.schema import Schema

CHANCE_DEVIATIONS = 4
CHANCE_SLACK = 0.25  # a model's share of twins is itself an estimate


class OneClass(InputError):
    pass


@dataclass
class Outcome:
    judged: Judged
    fitted: int  # rows that were left out, because a judged model was fitted on them
    no_label: int
    join: JoinCounts | None

    @property
    def rows(self) -> int:
        return self.judged.sides[0].rows


def _are_chance(twins: Array, shares: Array, rows: int) -> bool:
    """Whether each side has no more twins than fresh rows would have."""
    variance = rows * shares * (1 - shares)
    most = rows * shares + CHANCE_DEVIATIONS * np.sqrt(variance) + CHANCE_SLACK * variance
    return bool(np.all(twins <= most))


def settle(sums: Sums, twin_shares: Sequence[float], schema: Schema, table_name: str) -> Outcome:
    """`twin_shares` has, for each side, how often a fresh row equals one that it was fitted on."""
    twins = sums.twins.sides[0].rows
    if _are_chance(sums.twins_by_side, np.array(twin_shares), sums.fresh.sides[0].rows + twins):
        outcome = Outcome(sums.fresh + sums.twins, sums.fitted, sums.no_label, sums.join)
    else:
        outcome = Outcome(sums.fresh, sums.fitted + twins, sums.no_label, sums.join)
    if outcome.fitted and not outcome.rows:
        raise InputError(
            f"All {outcome.fitted:,} labelled rows of {table_name} are rows that a judged model "
            "was fitted on, or lie in its training period, so no honest figure is left. "
            "Judge it on later or held-out rows."
        )
    if not outcome.rows and sums.join and sums.join.labels_without_score:
        raise InputError(
            f"{table_name} has no label for any scored row: none of its "
            f"{sums.join.labels_without_score:,} labelled ids is among the scores. Check that they "
            "are of the same days, and that no spreadsheet has rounded the ids (1.23E+15)."
        )
    if not outcome.rows:
        raise InputError(
            f"Column {schema.target!r} of {table_name} has no label for any scored row, so there "
            "is nothing to evaluate. Check the labels and the ids."
        )
    present = np.flatnonzero(outcome.judged.class_counts)
    if len(present) == 1:
        fitted = ""
        if outcome.fitted:
            fitted = f", apart from {outcome.fitted:,} that a model was fitted on,"
        raise OneClass(
            f"All {outcome.rows:,} labelled rows of {table_name}{fitted} have one class, "
            f"{schema.classes[present[0]]!r}, so precision and recall would mean nothing. "
            "Give the labels of the other rows too."
        )
    return outcome

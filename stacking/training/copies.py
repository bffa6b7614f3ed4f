"""Tell copies of rows from rows that are alike by nature.

A copy in another fold gives its row's label away, so copies must share a fold. Natural repeats must
not: new rows repeat the training rows just as often, and folds that hid this would be pessimistic.
Copies show in two ways. Their labels always agree, and their values are too rare to meet by chance.
"""

from dataclasses import dataclass

import numpy as np

from stacking.model.records import Array
from stacking.runtime.runner import Runner
from stacking.training.plan import TrainingPlan
from stacking.training.rows import Rows
from stacking.training.sample import Sample
from stacking.training.shard import Shard

LEAST_COPIED_SHARE = 0.02  # of a class; fewer copies move no figure
FEWEST_COPIED_ROWS = 10
FEWEST_DISTINCT_ROWS = 50
MOST_ROWS_PER_DISTINCT = 20  # past this, the columns have few values between them
NATURAL_AGREEMENT = 3  # rows that are alike may agree so many times more often than any two rows
LEAST_MULTIPLIED_SHARE = 0.25  # below it, copies are lost among the natural repeats
NEGLIGIBLE_TWINS = 1e-3


@dataclass
class Repeats:
    """A row's twins are the other rows with all its features.

    Each array has the shape (classes,).
    """

    rows: Array
    agreeing: Array  # rows with twins, all of the same label
    disagreeing: Array  # rows with a twin of another label
    by_chance: Array  # rows that would have a twin if the columns were independent
    distinct: int
    # If no row is alone, the rows with the fewest twins: what lone rows become in a doubled table.
    multiplied: int

    def __add__(self, other: "Repeats") -> "Repeats":
        return Repeats(
            rows=self.rows + other.rows,
            agreeing=self.agreeing + other.agreeing,
            disagreeing=self.disagreeing + other.disagreeing,
            by_chance=self.by_chance + other.by_chance,
            distinct=self.distinct + other.distinct,
            multiplied=self.multiplied + other.multiplied,
        )

    @property
    def are_copies(self) -> bool:
        total = self.rows.sum()
        if self.distinct < max(FEWEST_DISTINCT_ROWS, total / MOST_ROWS_PER_DISTINCT):
            return False
        if self.multiplied >= LEAST_MULTIPLIED_SHARE * total:
            return True
        odds = np.ones(1)  # that a twin has the same label
        if len(self.rows) > 1:
            odds = self.rows / np.maximum(total - self.rows, 1)
        natural = self.disagreeing * np.maximum(NATURAL_AGREEMENT * odds, 1)
        unexplained = self.agreeing - np.maximum(natural, self.by_chance)
        return bool(
            (unexplained >= np.maximum(LEAST_COPIED_SHARE * self.rows, FEWEST_COPIED_ROWS)).any()
        )


def _chances_of_a_twin(rows: Rows) -> Array:
    expected_twins = np.full(len(rows), float(len(rows)))
    for values in (rows.segments, *rows.x):
        _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        expected_twins *= counts[places] / len(rows)
        if expected_twins.mean() < NEGLIGIBLE_TWINS:
            break
    return -np.expm1(-expected_twins)


def _count_repeats(shard: Shard) -> Repeats:
    """Only a twin that is fitted can give a label away, so the sample has all that matter."""
    rows = shard.rows
    _, firsts, places, sizes = np.unique(
        rows.content_hashes(), return_index=True, return_inverse=True, return_counts=True
    )
    disagrees = np.bincount(places, rows.y != rows.y[firsts][places])[places] > 0
    agrees = (sizes[places] > 1) & ~disagrees
    chances = _chances_of_a_twin(rows) if agrees.any() else np.zeros(len(rows))
    has_fewest_twins = sizes[places] == sizes.min(initial=len(rows))

    def by_class(values: Array) -> Array:
        return np.bincount(rows.strata, values, minlength=shard.totals.shape[1])

    return Repeats(
        rows=by_class(np.ones(len(rows))),
        agreeing=by_class(agrees),
        disagreeing=by_class(disagrees),
        by_chance=by_class(chances),
        distinct=len(sizes),
        multiplied=int(has_fewest_twins.sum()) if agrees[has_fewest_twins].all() else 0,
    )


def has_copies(runner: Runner, plan: TrainingPlan, sample: Sample) -> bool:
    if plan.roles.group or plan.schema.time:  # a copy has its row's group and time, and so its fold
        return False
    return runner.total(runner.map(_count_repeats, sample.shards)).are_copies

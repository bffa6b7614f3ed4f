"""What an evaluation takes from some rows. These sums add up over partitions."""

from dataclasses import dataclass

import numpy as np

from stacking.evaluation.budgets import Queues, Ranked
from stacking.evaluation.rows import LabelledRows
from stacking.metrics.paired import Paired
from stacking.metrics.tally import Tally
from stacking.model.fitted_rows import EXACT_TWIN, NEAR_TWIN, NO_TWIN
from stacking.model.records import Array
from stacking.runtime.runner import AddsByField, S
from stacking.tables.keys import uniform

MOST_BLOCKED = 100_000  # cards caught on earlier days that a day's queue has room to skip
PAIRING_STREAM = 5


@dataclass(frozen=True)
class Measures:
    classes: int
    coarse: bool
    budget: int | None = None  # reviews a day, if they are to be counted
    is_published: bool = False  # the reviews are the alerts that were published


def _add_each(first: list[Tally], second: list[Tally]) -> list[Tally]:
    return [one + other for one, other in zip(first, second, strict=True)]


def _add_if_kept(first: S | None, second: S | None) -> S | None:
    if first is None or second is None:
        return None
    return first + second


@dataclass
class Judged:
    sides: list[Tally]
    alerted: list[Tally]  # of each side's own decisions, if there are two classes
    learners: list[Tally]  # inside the first side
    class_counts: Array
    paired: Paired | None
    row_queues: Queues | None
    owner_queues: Queues | None

    @classmethod
    def of(cls, rows: LabelledRows, measures: Measures) -> "Judged":
        classes = measures.classes

        def tally(predictions: Array) -> Tally:
            return Tally.of(predictions, rows.y, classes, coarse=measures.coarse)

        def queues(keys: Array | None, spare: int) -> Queues | None:
            if keys is None or classes != 2 or not measures.budget:
                return None
            ranked = Ranked(keys, rows.scores[0, 0], rows.places)
            return Queues.of(rows.days, ranked, rows.y, rows.reviewable, measures.budget + spare)

        paired = None
        if len(rows.scores) > 1:
            # Rows are drawn by their content, so that the partitions do not matter.
            content = (rows.scores.sum(axis=(0, 1)) + rows.y).round(6).view(np.uint64)
            paired = Paired.of(rows.scores, rows.y, classes, None, uniform(content, PAIRING_STREAM))
        alerted = []
        if classes == 2:
            alerted = [tally(decisions[None].astype(float)) for decisions in rows.alerted]
        class_counts = np.zeros(0, int)
        if classes:
            class_counts = np.bincount(rows.y.astype(np.intp), minlength=classes)
        return cls(
            sides=[tally(scores) for scores in rows.scores],
            alerted=alerted,
            learners=[] if rows.learners is None else [tally(scores) for scores in rows.learners],
            class_counts=class_counts,
            paired=paired,
            row_queues=queues(rows.keys, 0),
            owner_queues=queues(rows.owners, 0 if measures.is_published else MOST_BLOCKED),
        )

    @property
    def rows(self) -> int:
        return self.sides[0].rows

    def __add__(self, other: "Judged") -> "Judged":
        return Judged(
            sides=_add_each(self.sides, other.sides),
            alerted=_add_each(self.alerted, other.alerted),
            learners=_add_each(self.learners, other.learners),
            class_counts=self.class_counts + other.class_counts,
            paired=_add_if_kept(self.paired, other.paired),
            row_queues=_add_if_kept(self.row_queues, other.row_queues),
            owner_queues=_add_if_kept(self.owner_queues, other.owner_queues),
        )


@dataclass(frozen=True)
class JoinCounts(AddsByField):
    """Of the join of past scores with labels."""

    matched: int = 0
    labels_without_score: int = 0
    scores_without_label: int = 0


@dataclass
class Sums:
    """Twins are summed apart, since only the whole table shows whether they are chance."""

    fresh: Judged
    twins: Judged
    twins_by_side: Array
    near_twins: Judged
    near_twins_by_side: Array
    fitted: int
    unripe: int
    no_label: int
    join: JoinCounts | None = None

    @classmethod
    def of(cls, rows: LabelledRows, measures: Measures, no_label: int = 0) -> "Sums":
        labelled = rows.where(~np.isnan(rows.y))
        unfitted = labelled.where(~labelled.fitted)
        ripe = unfitted.where(~unfitted.unripe)
        likeness = ripe.twins.max(axis=0)
        near_twins = ripe.where(likeness == NEAR_TWIN)
        return cls(
            fresh=Judged.of(ripe.where(likeness == NO_TWIN), measures),
            twins=Judged.of(ripe.where(likeness == EXACT_TWIN), measures),
            twins_by_side=(ripe.twins == EXACT_TWIN).sum(axis=1),
            near_twins=Judged.of(near_twins, measures),
            near_twins_by_side=(near_twins.twins == NEAR_TWIN).sum(axis=1),
            fitted=len(labelled) - len(unfitted),
            unripe=len(unfitted) - len(ripe),
            no_label=no_label + len(rows) - len(labelled),
        )

    @property
    def labelled(self) -> int:
        return self.fresh.rows + self.twins.rows + self.near_twins.rows + self.fitted + self.unripe

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            fresh=self.fresh + other.fresh,
            twins=self.twins + other.twins,
            twins_by_side=self.twins_by_side + other.twins_by_side,
            near_twins=self.near_twins + other.near_twins,
            near_twins_by_side=self.near_twins_by_side + other.near_twins_by_side,
            fitted=self.fitted + other.fitted,
            unripe=self.unripe + other.unripe,
            no_label=self.no_label + other.no_label,
            join=_add_if_kept(self.join, other.join),
        )

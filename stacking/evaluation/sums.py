"""What an evaluation takes from some rows. These sums add up over partitions."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from stacking.evaluation.budgets import Budget, Queues, Ranked
from stacking.evaluation.rows import LabelledRows
from stacking.metrics.contests import DECISION_METRICS, ERROR_METRICS, LotSums
from stacking.metrics.paired import Paired
from stacking.metrics.subgroups import Subgroups, Terms
from stacking.metrics.tally import Decisions, Tally
from stacking.model.fitted_rows import EXACT_TWIN, NEAR_TWIN, NO_TWIN
from stacking.model.records import Array
from stacking.runtime.runner import AddsByField, S
from stacking.tables.keys import uniform

PAIRING_STREAM = 5


@dataclass(frozen=True)
class Measures:
    classes: int
    coarse: bool
    budget: Budget | None = None  # in a review, which also has figures by day and by subgroup
    metric: str | None = None  # that decides between two sides


def _add_each(first: list[S], second: list[S]) -> list[S]:
    return [one + other for one, other in zip(first, second, strict=True)]


def _add_if_kept(first: S | None, second: S | None) -> S | None:
    if first is None or second is None:
        return None
    return first + second


def _queues(
    rows: LabelledRows, measures: Measures, amounts: Array | None, of_rows: bool
) -> list[Queues]:
    """For each side that is reviewed."""
    budget = measures.budget
    keys = rows.keys if of_rows else rows.owners
    if keys is None or measures.classes != 2 or not budget:
        return []
    reviewed_sides = rows.scores if budget.is_contest else rows.scores[:1]
    return [
        Queues.of(
            rows.days,
            Ranked(keys, scores[0], rows.places),
            rows.y,
            amounts=np.zeros(len(rows)) if amounts is None else amounts,
            is_reviewable=rows.reviewable,
            depth=budget.alerts if of_rows else budget.owner_depth,
            of_rows=of_rows,
        )
        for scores in reviewed_sides
    ]


def _terms(rows: LabelledRows, measures: Measures, amounts: Array | None) -> Terms:
    if measures.classes != 2:
        return Terms.of_losses(rows.scores[0], rows.y, measures.classes)
    return Terms.of_two_classes(
        rows.scores[0, 0], rows.y, alerted=rows.alerted[0], amounts=amounts, coarse=measures.coarse
    )


def _paired(rows: LabelledRows, classes: int) -> Paired | None:
    if len(rows.scores) < 2:
        return None
    # Rows are drawn by their content, so that the partitions do not matter.
    content = (rows.scores.sum(axis=(0, 1)) + rows.y).round(6).view(np.uint64)
    return Paired.of(rows.scores, rows.y, classes, None, uniform(content, PAIRING_STREAM))


def _lot_sums(rows: LabelledRows, measures: Measures) -> LotSums | None:
    if measures.metric in ERROR_METRICS:
        return LotSums.of_errors(rows.scores[:, 0], rows.y, rows.keys)
    if measures.metric not in DECISION_METRICS:
        return None
    decided = rows.alerted if measures.classes == 2 else rows.scores.argmax(axis=1)
    return LotSums.of_decisions(decided.astype(np.intp), rows.y, measures.classes, rows.keys)


@dataclass
class Judged:
    sides: list[Tally]
    alerted: list[Tally]  # of each side's own decisions, if there are two classes
    learners: list[Tally]  # inside the first side
    class_counts: Array
    paired: Paired | None
    lot_sums: LotSums | None
    row_queues: list[Queues]
    owner_queues: list[Queues]
    by_day: Subgroups | None  # of the first side, like the next
    by: list[Subgroups]
    without_amount: int  # positives

    @classmethod
    def of(cls, rows: LabelledRows, measures: Measures) -> "Judged":
        classes = measures.classes
        amounts = None
        without_amount = 0
        if rows.amounts is not None:
            amounts = np.nan_to_num(rows.amounts)
            without_amount = int(rows.y @ np.isnan(rows.amounts))

        def tally(predictions: Array) -> Tally:
            return Tally.of(predictions, rows.y, classes, amounts=amounts, coarse=measures.coarse)

        alerted = []
        if classes == 2:
            alerted = [tally(decisions[None].astype(float)) for decisions in rows.alerted]
        class_counts = np.zeros(0, int)
        if classes:
            class_counts = np.bincount(rows.y.astype(np.intp), minlength=classes)
        by_day = None
        by = []
        if measures.budget:
            terms = _terms(rows, measures, amounts)
            by_day = terms.grouped(rows.days)
            by = [terms.grouped(codes) for codes in rows.groups]
        return cls(
            sides=[tally(scores) for scores in rows.scores],
            alerted=alerted,
            learners=[] if rows.learners is None else [tally(scores) for scores in rows.learners],
            class_counts=class_counts,
            paired=_paired(rows, classes),
            lot_sums=_lot_sums(rows, measures),
            row_queues=_queues(rows, measures, amounts, of_rows=True),
            owner_queues=_queues(rows, measures, amounts, of_rows=False),
            by_day=by_day,
            by=by,
            without_amount=without_amount,
        )

    @property
    def rows(self) -> int:
        return self.sides[0].rows

    def decisions(self, side: int) -> Decisions:
        """Each model's or night's own threshold has already decided."""
        return (self.alerted or self.sides)[side].decisions(0.5)

    def __add__(self, other: "Judged") -> "Judged":
        return Judged(
            sides=_add_each(self.sides, other.sides),
            alerted=_add_each(self.alerted, other.alerted),
            learners=_add_each(self.learners, other.learners),
            class_counts=self.class_counts + other.class_counts,
            paired=_add_if_kept(self.paired, other.paired),
            lot_sums=_add_if_kept(self.lot_sums, other.lot_sums),
            row_queues=_add_each(self.row_queues, other.row_queues),
            owner_queues=_add_each(self.owner_queues, other.owner_queues),
            by_day=_add_if_kept(self.by_day, other.by_day),
            by=_add_each(self.by, other.by),
            without_amount=self.without_amount + other.without_amount,
        )


def _by_day(days: Array) -> Counter[int]:
    distinct, counts = np.unique(days, return_counts=True)
    return Counter(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))


@dataclass(frozen=True)
class DaysLeftOut(AddsByField):
    """Rows that are not judged, by day."""

    unlabelled: Counter[int]
    fitted: Counter[int]
    unripe: Counter[int]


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
    days: DaysLeftOut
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
            days=DaysLeftOut(
                unlabelled=_by_day(rows.days[np.isnan(rows.y)]),
                fitted=_by_day(labelled.days[labelled.fitted]),
                unripe=_by_day(unfitted.days[unfitted.unripe]),
            ),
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
            days=self.days + other.days,
            join=_add_if_kept(self.join, other.join),
        )

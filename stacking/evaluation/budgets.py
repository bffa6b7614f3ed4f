"""What a team caught, or would have caught, day by day with so many reviews a day."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NotRequired, TypedDict

import numpy as np

from stacking.metrics.paired import wilson_interval
from stacking.model.level import rows_by_code
from stacking.model.per_row import PerRow
from stacking.model.records import Array

NO_DAY = -(2**31)
MOST_BLOCKED = 100_000  # cards caught on earlier days that a day's queue has room to skip


def day_number(day: str) -> int:
    return int(np.datetime64(day, "D").astype(int))


def day_name(day: int) -> str | None:
    return None if day == NO_DAY else str(np.datetime64(day, "D"))


@dataclass(frozen=True, kw_only=True)
class Budget:
    alerts: int
    per: str | None
    # For each night of the first side: whether its published alerts are the reviews.
    uses_list: Sequence[bool] = ()
    is_contest: bool = False  # both sides are reviewed, on equal terms
    days: int | None = None  # how many there are, if that is known beforehand

    @property
    def is_published(self) -> bool:
        return any(self.uses_list)

    @property
    def blocks_caught(self) -> bool:
        """In a contest it would punish the side that catches a card early."""
        return not self.is_published and not self.is_contest

    @property
    def owner_depth(self) -> int:
        if not self.blocks_caught:
            return self.alerts
        if self.days is None:
            return self.alerts + MOST_BLOCKED
        return self.alerts + min(self.alerts * (self.days - 1), MOST_BLOCKED)


@dataclass(eq=False)
class Ranked(PerRow):
    keys: Array  # of the rows, or of their cards
    scores: Array
    places: Array

    def top(self, count: int) -> "Ranked":
        """Each key by its highest row. Ties go to the earlier row, as they do among alerts."""
        order = np.lexsort((self.places, -self.scores))
        firsts = np.unique(self.keys[order], return_index=True)[1]
        return self.take(order[np.sort(firsts)[:count]])


@dataclass(eq=False)
class Positives(PerRow):
    keys: Array
    amounts: Array

    def by_key(self) -> "Positives":
        keys, places = np.unique(self.keys, return_inverse=True)
        return Positives(keys, np.bincount(places, self.amounts, len(keys)))

    def parted(self, keys: Array) -> tuple["Positives", "Positives"]:
        """Those that have one of the keys, and the others."""
        is_among = np.isin(self.keys, keys)
        return self.where(is_among), self.where(~is_among)

    @property
    def amount(self) -> float:
        return float(self.amounts.sum())


@dataclass
class Queue:
    """One day's leading rows or cards, and its positives."""

    leaders: Ranked
    positives: Positives
    # Of positive rows that can no longer lead, and so are only counted.
    passed_over: int = 0
    passed_over_amount: float = 0.0

    def merged(self, other: "Queue", depth: int) -> "Queue":
        return Queue(
            leaders=Ranked.concat([self.leaders, other.leaders]).top(depth),
            positives=Positives.concat([self.positives, other.positives]).by_key(),
            passed_over=self.passed_over + other.passed_over,
            passed_over_amount=self.passed_over_amount + other.passed_over_amount,
        )

    def pruned(self) -> "Queue":
        """For rows alone: a card that is behind may still lead by another of its rows."""
        leading, behind = self.positives.parted(self.leaders.keys)
        return Queue(
            leaders=self.leaders,
            positives=leading,
            passed_over=self.passed_over + len(behind),
            passed_over_amount=self.passed_over_amount + behind.amount,
        )


@dataclass
class Queues:
    by_day: dict[int, Queue]
    depth: int  # the leaders that a day keeps
    of_rows: bool

    def __post_init__(self) -> None:
        if self.of_rows:
            self.by_day = {day: queue.pruned() for day, queue in self.by_day.items()}

    @classmethod
    def of(
        cls,
        days: Array,
        ranked: Ranked,
        y: Array,
        *,
        amounts: Array,
        is_reviewable: Array,
        depth: int,
        of_rows: bool,
    ) -> "Queues":
        by_day = {}
        for day, rows in rows_by_code(days):
            leaders = ranked.take(rows[is_reviewable[rows]]).top(depth)
            positives = Positives(ranked.keys, amounts).take(rows[y[rows] == 1])
            by_day[day] = Queue(leaders, positives.by_key())
        return cls(by_day, depth, of_rows)

    def __add__(self, other: "Queues") -> "Queues":
        by_day = self.by_day | other.by_day
        for day in self.by_day.keys() & other.by_day.keys():
            by_day[day] = self.by_day[day].merged(other.by_day[day], self.depth)
        return Queues(by_day, self.depth, self.of_rows)


@dataclass(frozen=True, kw_only=True)
class WorkedDay:
    day: int
    reviewed: int
    caught: Positives
    missed: int
    missed_amount: float
    blocked_amount: float


def work_through(queues: Queues, budget: int, blocks_caught: bool) -> Iterator[WorkedDay]:
    """With `blocks_caught`, a key caught on an earlier day is not reviewed or counted again."""
    blocked = np.empty(0, np.uint64)
    for day, queue in sorted(queues.by_day.items()):
        leaders = queue.leaders.keys
        reviewed = leaders[~np.isin(leaders, blocked)][:budget]
        known, fresh = queue.positives.parted(blocked)
        caught, missed = fresh.parted(reviewed)
        yield WorkedDay(
            day=day,
            reviewed=len(reviewed),
            caught=caught,
            missed=len(missed) + queue.passed_over,
            missed_amount=missed.amount + queue.passed_over_amount,
            blocked_amount=known.amount,
        )
        if blocks_caught:
            blocked = np.append(blocked, caught.keys)


class Money(TypedDict):
    """The amounts of the positive rows. The first three add up to all of them."""

    caught: float
    missed: float
    blocked: float  # on cards that were caught on an earlier day
    share_caught: float | None  # of the caught and the missed


class Review(TypedDict):
    day: str | None
    reviewed: int
    caught: int
    positives: int
    precision: float | None
    precision_interval: list[float] | None
    recall: float | None
    recall_interval: list[float] | None
    amount: NotRequired[Money]


class Reviews(TypedDict):
    days: list[Review]
    all: Review


def _money(days: Sequence[WorkedDay]) -> Money:
    caught = sum(day.caught.amount for day in days)
    missed = sum(day.missed_amount for day in days)
    return Money(
        caught=caught,
        missed=missed,
        blocked=sum(day.blocked_amount for day in days),
        share_caught=caught / (caught + missed) if caught + missed else None,
    )


def _review(name: str | None, days: Sequence[WorkedDay], with_amounts: bool) -> Review:
    reviewed = sum(day.reviewed for day in days)
    caught = sum(len(day.caught) for day in days)
    positives = caught + sum(day.missed for day in days)
    review = Review(
        day=name,
        reviewed=reviewed,
        caught=caught,
        positives=positives,
        precision=caught / reviewed if reviewed else None,
        precision_interval=wilson_interval(caught, reviewed),
        recall=caught / positives if positives else None,
        recall_interval=wilson_interval(caught, positives),
    )
    if with_amounts:
        review["amount"] = _money(days)
    return review


def describe_reviews(days: Sequence[WorkedDay], with_amounts: bool) -> Reviews:
    return Reviews(
        days=[_review(day_name(day.day), [day], with_amounts) for day in days],
        all=_review(None, days, with_amounts),
    )

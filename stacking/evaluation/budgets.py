"""What a team caught, or would have caught, day by day with so many reviews a day."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from stacking.metrics.paired import wilson_interval
from stacking.model.level import rows_by_code
from stacking.model.per_row import PerRow
from stacking.model.records import Array

NO_DAY = -(2**31)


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


@dataclass
class Queue:
    """One day's leading rows or cards, and the keys of all that were positive."""

    leaders: Ranked
    positives: Array


@dataclass
class Queues:
    by_day: dict[int, Queue]
    depth: int  # the leaders that a day keeps

    @classmethod
    def of(
        cls, days: Array, ranked: Ranked, y: Array, is_reviewable: Array, depth: int
    ) -> "Queues":
        by_day = {}
        for day, rows in rows_by_code(days):
            leaders = ranked.take(rows[is_reviewable[rows]]).top(depth)
            by_day[day] = Queue(leaders, np.unique(ranked.keys[rows[y[rows] == 1]]))
        return cls(by_day, depth)

    def __add__(self, other: "Queues") -> "Queues":
        by_day = self.by_day | other.by_day
        for day in self.by_day.keys() & other.by_day.keys():
            first = self.by_day[day]
            second = other.by_day[day]
            leaders = Ranked.concat([first.leaders, second.leaders]).top(self.depth)
            by_day[day] = Queue(leaders, np.union1d(first.positives, second.positives))
        return Queues(by_day, self.depth)


class Review(TypedDict):
    day: str | None
    reviewed: int
    caught: int
    positives: int
    precision: float | None
    precision_interval: list[float] | None
    recall: float | None
    recall_interval: list[float] | None


class Reviews(TypedDict):
    days: list[Review]
    all: Review


def _review(day: int, *, reviewed: int, caught: int, positives: int) -> Review:
    return Review(
        day=None if day == NO_DAY else str(np.datetime64(day, "D")),
        reviewed=reviewed,
        caught=caught,
        positives=positives,
        precision=caught / reviewed if reviewed else None,
        precision_interval=wilson_interval(caught, reviewed),
        recall=caught / positives if positives else None,
        recall_interval=wilson_interval(caught, positives),
    )


def work_through(queues: Queues, budget: int, blocks_caught: bool) -> Reviews:
    """With `blocks_caught`, a key caught on an earlier day is not reviewed or counted again."""
    blocked = np.empty(0, np.uint64)
    days = []
    for day, queue in sorted(queues.by_day.items()):
        leaders = queue.leaders.keys
        reviewed = leaders[~np.isin(leaders, blocked)][:budget]
        caught = np.intersect1d(reviewed, queue.positives)
        positives = np.setdiff1d(queue.positives, blocked)
        days.append(
            _review(day, reviewed=len(reviewed), caught=len(caught), positives=len(positives))
        )
        if blocks_caught:
            blocked = np.append(blocked, caught)
    total = _review(
        NO_DAY,
        reviewed=sum(day["reviewed"] for day in days),
        caught=sum(day["caught"] for day in days),
        positives=sum(day["positives"] for day in days),
    )
    return Reviews(days=days, all=total)

"""What a team would have caught, day by day, with so many reviews a day."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stacking.metrics.paired import wilson_interval
from stacking.model.level import rows_by_code
from stacking.model.records import Array

NO_DAY = -(2**31)


def _top(keys: Array, scores: Array, places: Array, count: int) -> tuple[Array, Array, Array]:
    """The keys with the highest best scores. Ties go to the earlier row, as they do among alerts."""
    order = np.lexsort((places, -scores))
    order = order[np.sort(np.unique(keys[order], return_index=True)[1])[:count]]
    return keys[order], scores[order], places[order]


@dataclass
class Queue:
    """One day's leading rows or cards, and all of those that were positive."""

    leaders: tuple[Array, Array, Array]
    positives: Array


Queues = dict[int, Queue]


def queues_of(days: Array, keys: Array, scores: Array, places: Array, y: Array, depth: int) -> Queues:
    return {
        day: Queue(_top(keys[own], scores[own], places[own], depth), np.unique(keys[own][y[own] == 1]))
        for day, own in rows_by_code(days)
    }


def merge_queues(parts: list[Queues], depth: int) -> Queues:
    merged = {}
    for day in sorted({day for part in parts for day in part}):
        own = [part[day] for part in parts if day in part]
        keys, scores, places = (np.concatenate(each) for each in zip(*(queue.leaders for queue in own), strict=True))
        merged[day] = Queue(
            _top(keys, scores, places, depth), np.unique(np.concatenate([queue.positives for queue in own]))
        )
    return merged


def _rates(caught: int, reviewed: int, positives: int) -> dict[str, Any]:
    return {
        "reviewed": reviewed,
        "caught": caught,
        "positives": positives,
        "precision": caught / reviewed if reviewed else None,
        "precision_interval": wilson_interval(caught, reviewed),
        "recall": caught / positives if positives else None,
        "recall_interval": wilson_interval(caught, positives),
    }


def work_through(queues: Queues, budget: int) -> dict[str, Any]:
    """What was caught on an earlier day is blocked, and is neither reviewed nor counted again."""
    blocked, days = np.empty(0, np.uint64), []
    for day, queue in sorted(queues.items()):
        reviewed = queue.leaders[0][~np.isin(queue.leaders[0], blocked)][:budget]
        caught, name = (
            np.intersect1d(reviewed, queue.positives),
            None if day == NO_DAY else str(np.datetime64(day, "D")),
        )
        days.append({"day": name, **_rates(len(caught), len(reviewed), len(np.setdiff1d(queue.positives, blocked)))})
        blocked = np.append(blocked, caught)
    return {
        "days": days,
        "all": _rates(*(sum(day[key] for day in days) for key in ("caught", "reviewed", "positives"))),
    }

"""What happened to each entity, in order of time, and how much of it lay before a given moment."""

from dataclasses import dataclass

import numpy as np

from stacking.features.history import kernels
from stacking.model.form import for_kernel
from stacking.model.per_row import PerRow
from stacking.model.records import Array, Record

NEVER = -np.inf


@dataclass(eq=False)
class Stream(PerRow, Record):
    """Events that add to an entity's sums and raise its marks, such as the time of its last fraud.

    Any number of old events can be folded into one, which then stands for them in every feature
    but those of a window.
    """

    keys: Array  # of the entities
    times: Array
    addends: Array  # (series, events)
    marks: Array  # (series, events)

    def folded(self, before: float) -> "Stream":
        """With the events before that time as one for each entity."""
        is_old = self.times < before
        old = self.where(is_old)
        codes, count = entity_codes(old.keys)
        timeline = Timeline(old, codes, count)
        lasts = timeline.starts[1:] - 1
        summary = Stream(
            keys=old.keys[timeline.order[lasts]],
            times=np.full(count, NEVER),
            addends=timeline.sums[lasts].sum(axis=2).T,
            marks=timeline.maxima[:, lasts],
        )
        return Stream.concat([summary, self.where(~is_old)])


def entity_codes(keys: Array) -> tuple[Array, int]:
    """A number from 0 for each distinct key, and how many there are."""
    codes = kernels.number_chains(kernels.previous_equal(np.require(keys, requirements=["C", "W"])))
    return codes, int(codes.max(initial=-1)) + 1


class Timeline:
    """A stream in order of entity and time, with each entity's running sums and marks."""

    def __init__(self, stream: Stream, codes: Array, entities: int) -> None:
        self.starts = np.append(0, np.bincount(codes, minlength=entities).cumsum())
        by_time = np.argsort(stream.times, kind="stable")
        self.order = kernels.group_by_code(by_time, codes, self.starts)
        self.times = stream.times[self.order]
        self.sums = kernels.running_sums(for_kernel(stream.addends), self.order, self.starts)
        self.maxima = kernels.running_maxima(for_kernel(stream.marks), self.order, self.starts)


class Past:
    """A timeline as some rows see it: each, its own entity's events strictly before its time."""

    def __init__(self, timeline: Timeline, entities: Array, times: Array) -> None:
        """The rows must be in the timeline's order."""
        self._timeline = timeline
        self._entities = entities
        self.times = times
        self._firsts = timeline.starts[entities]
        self.ends = self._places_before(times)
        self._starts = {np.inf: self._firsts}
        self._sums: dict[float, Array] = {}

    def _places_before(self, limits: Array) -> Array:
        timeline = self._timeline
        return kernels.places_before(timeline.times, timeline.starts, self._entities, limits)

    def starts(self, window: float) -> Array:
        """A window has the events from its length before the row, and up to the row."""
        if window not in self._starts:
            self._starts[window] = self._places_before(self.times - window)
        return self._starts[window]

    def sums(self, window: float) -> Array:
        """(series, rows). An infinite window is all of the past."""
        if window not in self._sums:
            sums = self._timeline.sums
            self._sums[window] = kernels.sums_between(
                sums, self._firsts, self.starts(window), self.ends
            )
        return self._sums[window]

    def mark(self, series: int) -> Array:
        """The highest so far, or NaN."""
        has_events = self.ends > self._firsts
        marks = np.full(len(self.ends), np.nan)
        marks[has_events] = self._timeline.maxima[series, self.ends[has_events] - 1]
        marks[marks == NEVER] = np.nan
        return marks

"""The compiled loops behind a timeline. Events are in order of entity, and then of time."""

import numpy as np

from stacking.model.form import compiled
from stacking.model.records import Array

LOOKAHEAD = 4


@compiled
def previous_equal(hashes: Array) -> Array:
    """For each hash, the place of the last earlier one that equals it, or -1."""
    size = 2
    while size < 2 * len(hashes):
        size *= 2
    table = np.full(size, -1, np.int32)
    previous = np.empty(len(hashes), np.int32)
    for row in range(len(hashes)):
        slot = np.int64(hashes[row] >> np.uint64(20)) & (size - 1)  # the low bits chose the bucket
        while table[slot] >= 0 and hashes[table[slot]] != hashes[row]:
            slot = (slot + 1) & (size - 1)
        previous[row] = table[slot]
        table[slot] = row
    return previous


@compiled
def number_chains(previous: Array) -> Array:
    """From `previous_equal`: a code for each distinct hash, in order of first appearance."""
    codes = np.empty(len(previous), np.int32)
    count = 0
    for row in range(len(previous)):
        if previous[row] < 0:
            codes[row] = count
            count += 1
        else:
            codes[row] = codes[previous[row]]
    return codes


@compiled
def count_along_chains(previous: Array) -> Array:
    """From `previous_equal`: how many earlier hashes equal each."""
    counts = np.zeros(len(previous), np.uint64)
    for row in range(len(previous)):
        if previous[row] >= 0:
            counts[row] = counts[previous[row]] + np.uint64(1)
    return counts


@compiled
def group_by_code(by_time: Array, codes: Array, starts: Array) -> Array:
    """A stable counting sort of the events `by_time`. `starts` has where each code begins."""
    order = np.empty(len(by_time), np.int32)
    free = starts.copy()
    for event in by_time:
        order[free[codes[event]]] = event
        free[codes[event]] += 1
    return order


@compiled
def running_sums(addends: Array, order: Array, starts: Array) -> Array:
    """(events, series, 2): each entity's sum so far, and the rounding error of that sum.

    With the error kept, a window's sum is exact however large the sums before it were. So it
    does not matter whether those were added up here or in a summary.
    """
    sums = np.empty((len(order), len(addends), 2))
    for series in range(len(addends)):
        for entity in range(len(starts) - 1):
            total = 0.0
            error = 0.0
            for place in range(starts[entity], starts[entity + 1]):
                addend = addends[series, order[place]]
                rounded = total + addend
                absorbed = rounded - total
                error += (total - (rounded - absorbed)) + (addend - absorbed)
                total = rounded
                sums[place, series, 0] = total
                sums[place, series, 1] = error
    return sums


@compiled
def running_maxima(marks: Array, order: Array, starts: Array) -> Array:
    """(series, events)"""
    maxima = np.empty((len(marks), len(order)))
    for series in range(len(marks)):
        for entity in range(len(starts) - 1):
            highest = -np.inf
            for place in range(starts[entity], starts[entity + 1]):
                highest = max(highest, marks[series, order[place]])
                maxima[series, place] = highest
    return maxima


@compiled
def places_before(times: Array, starts: Array, entities: Array, limits: Array) -> Array:
    """The place of each entity's first event at or after a limit. Both must rise, as events do."""
    places = np.empty(len(entities), np.int64)
    place = 0
    for row in range(len(entities)):
        end = starts[entities[row] + 1]
        limit = limits[row]
        if row == 0:
            start = starts[entities[row]]
            place = start + np.searchsorted(times[start:end], limit)
        place = max(place, starts[entities[row]])
        step = LOOKAHEAD
        while step == LOOKAHEAD:  # counting is faster than a branch that cannot be foreseen
            step = 0
            if place + LOOKAHEAD <= end:
                for ahead in range(LOOKAHEAD):
                    step += times[np.uint64(place + ahead)] < limit
            else:
                for event in range(place, end):
                    step += times[np.uint64(event)] < limit
            place += step
        places[row] = place
    return places


@compiled
def sums_between(sums: Array, firsts: Array, starts: Array, ends: Array) -> Array:
    """(series, rows), over the events from `starts` up to `ends`.

    `firsts` is each entity's first.
    """
    between = np.zeros((sums.shape[1], len(ends)))
    for row in range(len(ends)):
        start = starts[row]
        end = ends[row]
        if end == start:
            continue
        for series in range(sums.shape[1]):
            total = sums[end - 1, series, 0]
            error = sums[end - 1, series, 1]
            if start > firsts[row]:
                total -= sums[start - 1, series, 0]
                error -= sums[start - 1, series, 1]
            between[series, row] = total + error
    return between


@compiled
def distinct_between(
    previous: Array, following: Array, counts: Array, starts: Array, ends: Array
) -> Array:
    """How many distinct values the events from `starts` up to `ends` have. Both must rise.

    `previous` and `following` link the events that have one value. Only those that `counts` do.
    """
    distinct = np.empty(len(ends))
    start = end = starts[0] if len(ends) else 0
    inside = 0
    for row in range(len(ends)):
        if starts[row] >= end:
            start = end = starts[row]
            inside = 0
        while end < ends[row]:
            inside += counts[end] and previous[end] < start
            end += 1
        while start < starts[row]:
            inside -= counts[start] and following[start] >= end
            start += 1
        distinct[row] = inside
    return distinct


@compiled
def earlier_times(previous: Array, times: Array) -> Array:
    """The time of the last strictly earlier event in each one's chain, or minus infinity."""
    earlier = np.full(len(times), -np.inf)
    for event in range(len(times)):
        before = previous[event]
        if before >= 0:
            earlier[event] = times[before] if times[before] < times[event] else earlier[before]
    return earlier

"""Reduce every split, whatever its rules for missing values and categories, to one test on a byte.

A value is ranked among all the cuts of its column, with one more rank for NaN. A *lane* maps that
rank to a byte, and a row goes right if `byte & mask > limit`. A lane serves 255 thresholds, or
7 sets of categories.
"""

from typing import NamedTuple

import numpy as np

from stacking.model.records import Array

THRESHOLDS_PER_LANE = 255
SETS_PER_LANE = 7  # the eighth bit is the sign


class Lanes(NamedTuple):
    # (used columns, 5): column, start and length of its cuts, its first lane, its number of lanes
    columns: Array
    # Each column's are padded with infinity to a power of two, which is also the rank of NaN.
    cuts: Array
    tables: Array  # each lane's byte for each rank
    table_starts: Array  # (lanes,)


class Tests(NamedTuple):
    lane: Array
    mask: Array
    limit: Array


class _Builder:
    def __init__(self, splits: int) -> None:
        self.tests = Tests(
            np.zeros(splits, np.int32), np.full(splits, -1, np.int8), np.zeros(splits, np.int8)
        )
        self.tables: list[Array] = []

    def add_thresholds(
        self, splits: Array, thresholds: Array, missing_left: Array, tops: Array
    ) -> None:
        """`tops` has the largest value of each rank."""
        lowest_left = thresholds[missing_left].min(initial=np.inf)
        if (thresholds[~missing_left] >= lowest_left).any() and missing_left.any():
            # No one place in the order suits NaN, so each direction gets lanes of its own.
            for side in (missing_left, ~missing_left):
                self.add_thresholds(splits[side], thresholds[side], missing_left[side], tops)
            return
        distinct, position = np.unique(thresholds, return_inverse=True)
        missing_rank = (
            np.searchsorted(distinct, lowest_left) if missing_left.any() else len(distinct)
        )
        ranks = np.append(np.searchsorted(distinct, tops), missing_rank)
        self.tests.lane[splits] = len(self.tables) + position // THRESHOLDS_PER_LANE
        self.tests.limit[splits] = position % THRESHOLDS_PER_LANE - 128
        for start in range(0, len(distinct), THRESHOLDS_PER_LANE):
            self.tables.append((np.clip(ranks - start, 0, 255) - 128).astype(np.int8))

    def add_sets(self, splits: Array, sets: list[Array], tops: Array) -> None:
        places: dict[bytes, int] = {}
        first_lane = len(self.tables)
        for split, members in zip(splits, sets, strict=True):
            is_new = members.tobytes() not in places
            lane, bit = divmod(places.setdefault(members.tobytes(), len(places)), SETS_PER_LANE)
            if is_new:
                if bit == 0:
                    self.tables.append(np.full(len(tops) + 1, 127, np.int8))
                self.tables[-1][np.searchsorted(tops, members)] &= ~(1 << bit)
            self.tests.lane[split], self.tests.mask[split] = first_lane + lane, 1 << bit


def _category_cuts(categories: Array) -> Array:
    """Cuts around all that truncates to each category."""
    return np.append(
        np.where(categories == 0, -1, np.nextafter(categories, -1)),
        np.nextafter(categories + 1, -1),
    )


def build_lanes(
    features: Array,
    thresholds: Array,
    missing_left: Array,
    category_counts: Array,
    categories: Array,
) -> tuple[Lanes, Tests]:
    builder = _Builder(len(features))
    ends = np.cumsum(category_counts)
    order = np.argsort(
        features.astype(np.uint16) if features.max(initial=0) < 2**16 else features, kind="stable"
    )
    used, starts = np.unique(features[order], return_index=True)
    columns, all_cuts, cut_start = [], [np.empty(0)], 0
    for column, splits in zip(used, np.split(order, starts)[1:], strict=True):
        by_set, by_threshold = (
            splits[category_counts[splits] > 0],
            splits[category_counts[splits] == 0],
        )
        sets = [
            categories[ends[split] - category_counts[split] : ends[split]].astype(float)
            for split in by_set
        ]
        cuts = np.unique(
            np.append(thresholds[by_threshold], _category_cuts(np.concatenate([[], *sets])))
        )
        tops = np.append(cuts, np.full((1 << len(cuts).bit_length()) - len(cuts), np.inf))
        first_lane = len(builder.tables)
        builder.add_thresholds(
            by_threshold, thresholds[by_threshold], missing_left[by_threshold].astype(bool), tops
        )
        builder.add_sets(by_set, sets, tops)
        columns.append((column, cut_start, len(tops), first_lane, len(builder.tables) - first_lane))
        all_cuts.append(tops)
        cut_start += len(tops)
    table_starts = np.cumsum([0, *map(len, builder.tables)])[:-1]
    tables = np.concatenate([np.empty(0, np.int8), *builder.tables])
    lanes = Lanes(
        np.array(columns, np.int64).reshape(-1, 5), np.concatenate(all_cuts), tables, table_starts
    )
    return lanes, builder.tests

"""Folds that deal rows out in turn, shuffled or in the table's order."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from stacking.model.records import Array
from stacking.tables.keys import mix
from stacking.training.folds.base import SEEDS_PER_REPEAT, Folds, ranks_within
from stacking.training.rows import Rows
from stacking.training.streams import Draw

FEISTEL_ROUNDS = 4


def permuted(ranks: Array, sizes: Array, keys: Array) -> Array:
    """Where each rank lands in a random permutation of its size.

    A Feistel network finds that without building the permutation.
    """
    places = ranks.astype(np.uint64)
    half_bits = ((np.frexp(sizes)[1] + 1) // 2).astype(np.uint64)
    pending = np.arange(len(ranks))
    while len(pending):  # a place past the end goes round again
        half = half_bits[pending]
        key = keys[pending]
        mask = (np.uint64(1) << half) - np.uint64(1)
        left = places[pending] >> half
        right = places[pending] & mask
        for turn in range(FEISTEL_ROUNDS):
            left, right = right, left ^ (mix(right ^ key, turn) & mask)
        places[pending] = left << half | right
        pending = pending[places[pending].astype(np.int64) >= sizes[pending]]
    return places.astype(np.int64)


@dataclass(frozen=True, kw_only=True, eq=False)
class DealtFolds(Folds):
    """Each stratum is spread evenly over the folds."""

    totals: Array  # the census's counts
    shuffle: bool = True

    @abstractmethod
    def _strata(self, segments: Array, classes: Array) -> Array:
        """Each row's stratum."""

    @abstractmethod
    def _by_stratum(self, counts: Array) -> Array:
        """From counts by segment and class."""

    def _deal(self, rows: Rows, earlier: Array) -> list[Array]:
        strata = self._strata(rows.segments % len(self.totals), rows.strata)
        totals = self._by_stratum(self.totals)
        sizes = totals[strata]
        ranks = self._by_stratum(earlier)[strata] + ranks_within(strata)
        if not self.shuffle:
            return [self._in_blocks(ranks, sizes)] * self.repeats
        # Each stratum goes on where the last stopped, so that the first folds do not get all
        # remainders.
        turns = (np.cumsum(totals) - totals)[strata]
        parts = []
        for repeat in range(self.repeats):
            keys = mix(strata, Draw.FOLDS.stream(self.seed + SEEDS_PER_REPEAT * repeat))
            parts.append((permuted(ranks, sizes, keys) + turns) % self.parts)
        return parts

    def _in_blocks(self, ranks: Array, sizes: Array) -> Array:
        """As scikit-learn's: contiguous, and the first folds take the remainder."""
        size, remainder = np.divmod(sizes, self.parts)
        return np.maximum(ranks // (size + 1), (ranks - remainder) // np.maximum(size, 1))


class StratifiedFolds(DealtFolds):
    kind: ClassVar = "stratified"

    def _strata(self, segments: Array, classes: Array) -> Array:
        return segments * self.totals.shape[1] + classes

    def _by_stratum(self, counts: Array) -> Array:
        return counts.ravel()


class PlainFolds(DealtFolds):
    kind: ClassVar = "plain"

    def _strata(self, segments: Array, classes: Array) -> Array:
        return segments

    def _by_stratum(self, counts: Array) -> Array:
        return counts.sum(axis=1)

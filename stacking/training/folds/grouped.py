"""Folds in which the rows of one group stay together."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from stacking.model.records import Array
from stacking.training.census import bucket_of
from stacking.training.folds.base import Folds
from stacking.training.rows import Rows


def deal_buckets(bucket_counts: Array, parts: int, seed: int) -> Array:
    """A part for each bucket of groups, which spreads every class as evenly as it can."""
    shares = bucket_counts / np.maximum(bucket_counts.sum(axis=0), 1)
    sizes = shares.max(axis=1) * np.random.default_rng(seed).uniform(0.5, 1, len(shares))
    largest_first = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    loads = np.zeros((parts, bucket_counts.shape[1]))
    part_of_bucket = np.zeros(len(bucket_counts), np.int64)
    for bucket in largest_first:
        emptiest = np.argmin(loads @ shares[bucket] + 1e-12 * loads.sum(axis=1))
        part_of_bucket[bucket] = emptiest
        loads[emptiest] += shares[bucket]
    return part_of_bucket


@dataclass(frozen=True, kw_only=True, eq=False)
class GroupedFolds(Folds):
    kind: ClassVar = "grouped"
    part_of_bucket: list[Array]  # for each repeat

    def _deal(self, rows: Rows, earlier: Array) -> list[Array]:
        assert rows.groups is not None
        buckets = bucket_of(rows.groups)
        return [parts[buckets] for parts in self.part_of_bucket]

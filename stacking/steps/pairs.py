"""Pairs of large category columns, whose interactions trees cannot find through an encoding."""

from itertools import combinations
from math import comb
from typing import ClassVar

import numpy as np
from pydantic import NonNegativeInt

from stacking.model.per_row import distinct
from stacking.model.records import Array
from stacking.model.transforms import CategoryPairs
from stacking.steps.step import Columns, Fitted, Setting, Step


class Pairs(Step):
    shared: ClassVar = "always"
    min_categories: NonNegativeInt = 50
    max_columns: NonNegativeInt = 9

    def applies_to(self, has_categories: bool) -> bool:
        return has_categories

    def fit(self, x: Array, columns: Columns, setting: Setting) -> Fitted:
        pairs = []
        keys = []
        for first, second in combinations(self._largest(columns), 2):
            met = distinct(CategoryPairs.combine(x[first], x[second]))
            says_more_than_first = len(met) > 1.05 * len(np.unique(met >> 32))
            repeats = len(met) < 0.9 * x.shape[1]
            if says_more_than_first and repeats:
                pairs.append((first, second))
                keys.append(met)
        if not pairs:
            return None, columns
        names = [f"{columns.names[first]} & {columns.names[second]}" for first, second in pairs]
        added = Columns(tuple(names), tuple(map(len, keys)))
        return CategoryPairs(np.array(pairs), keys), columns + added

    def most_pairs(self, columns: Columns) -> int:
        return comb(len(self._largest(columns)), 2)

    def _largest(self, columns: Columns) -> list[int]:
        by_size = sorted(columns.categories, key=lambda index: -columns.sizes[index])
        large = [index for index in by_size if columns.sizes[index] >= self.min_categories]
        return large[: self.max_columns]

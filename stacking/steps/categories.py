"""Steps that turn categories into numbers."""

from dataclasses import replace
from itertools import combinations
from typing import ClassVar

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat

from stacking.model.form import Form
from stacking.model.records import Array
from stacking.model.transforms import CategoryPairs, EncodeCategories, category_slots
from stacking.steps.step import INNER_FOLDS, Columns, FitRows, Setting, Step

MOST_ENCODED_CLASSES = 8


class OnCategories(Step):
    def applies_to(self, has_categories: bool) -> bool:
        return has_categories


class Pairs(OnCategories):
    """Pairs of the columns with the most categories, whose interactions trees cannot find through an encoding."""

    shared: ClassVar = "always"
    min_categories: NonNegativeInt = 50
    max_columns: NonNegativeInt = 9

    def fit(self, x: Array, columns: Columns, setting: Setting) -> tuple[Form | None, Columns]:
        large = [
            index for index in columns.categories if columns.sizes[index] >= self.min_categories
        ]
        large = sorted(large, key=lambda index: -columns.sizes[index])[: self.max_columns]
        pairs, keys = [], []
        for first, second in combinations(large, 2):
            met = np.unique(CategoryPairs.combine(x[first], x[second]))
            # A pair is worth having if its values repeat, and if it says more than one of its columns does.
            if 1.05 * len(np.unique(met >> 32)) < len(met) < 0.9 * x.shape[1]:
                pairs.append((first, second))
                keys.append(met)
        if not pairs:
            return None, columns
        names = tuple(
            f"{columns.names[first]} & {columns.names[second]}" for first, second in pairs
        )
        return CategoryPairs(np.array(pairs), keys), columns + Columns(names, tuple(map(len, keys)))


class _Encoder:
    """How the target differs in each category from the whole, and how common the category is."""

    def __init__(self, rows: FitRows, smoothing: float, gap: float) -> None:
        self.smoothing, self.is_class = smoothing, rows.classes > 0
        self.weights = (
            np.ones(len(rows.y)) if rows.weights is None else rows.weights / rows.weights.mean()
        )
        if rows.classes > 2:
            commonest = np.argsort(-np.bincount(rows.y, minlength=rows.classes), kind="stable")[
                :MOST_ENCODED_CLASSES
            ]
            targets = (rows.y == commonest[:, None]).astype(float)
        else:
            targets = (rows.y if rows.classes else (rows.y - rows.y.mean()) / (rows.y.std() or 1))[
                None
            ]
        self.sums = np.vstack([self.weights, targets * self.weights])
        self.priors = (self.sums[1:].sum(axis=1) / self.weights.sum())[:, None]
        if self.is_class:
            self.priors = self.priors.clip(1e-6, 1 - 1e-6)
        self.folds = np.clip(rows.inner * INNER_FOLDS, 0, INNER_FOLDS - 1).astype(np.intp)
        # Forward in time, a row is known to every inner fold that starts more than a gap after it.
        self.known_from = None
        if rows.times is not None:
            starts = np.array(
                [rows.times[self.folds >= fold].min(initial=np.inf) for fold in range(INNER_FOLDS)]
            )
            self.known_from = np.searchsorted(starts - gap, rows.times, "right")

    def _describe(self, sums: Array) -> Array:
        counts = np.maximum(sums[:1], 0)
        means = (sums[1:] + self.smoothing * self.priors) / (counts + self.smoothing)
        if self.is_class:
            means = means.clip(1e-9, 1 - 1e-9)
            effects = np.log(means / (1 - means)) - np.log(self.priors / (1 - self.priors))
        else:
            effects = means - self.priors
        return np.vstack([effects, np.log1p(counts) / 2 - 1])

    def encode(self, slots: Array, size: int) -> tuple[Array, Array]:
        """The table for new rows, and the fit's own rows encoded without their inner fold."""
        places = (self.folds if self.known_from is None else self.known_from) * size + slots
        parts = np.array(
            [np.bincount(places, each, (INNER_FOLDS + 1) * size) for each in self.sums]
        )
        parts = parts.reshape(len(parts), INNER_FOLDS + 1, size)
        total = parts.sum(axis=1)
        if self.known_from is None:
            seen = total[:, slots] - parts[:, self.folds, slots]
        else:
            seen = parts.cumsum(axis=1)[:, self.folds, slots]
        return self._describe(total).astype(np.float32), self._describe(seen).astype(np.float32)


class Encode(OnCategories):
    """Few categories become indicators, and many a cross-fitted target encoding and a count."""

    keep: NonNegativeInt = 0  # columns with up to this many categories stay as they are
    indicators: NonNegativeInt = 48
    smoothing: PositiveFloat = 5

    def run(self, rows: FitRows, setting: Setting) -> tuple[Form | None, FitRows]:
        columns, sizes = rows.columns, np.array(rows.columns.sizes)
        kept, looked_up = (
            np.flatnonzero(sizes <= self.keep),
            np.flatnonzero(sizes > max(self.keep, self.indicators)),
        )
        if len(kept) == len(sizes):
            return None, rows
        indicators = [
            (index, slot)
            for index in np.flatnonzero((sizes > self.keep) & (sizes <= self.indicators))
            for slot in range(1 if np.isnan(rows.x[index]).any() else 2, sizes[index] + 2)
        ]
        names = [f"{columns.names[index]} #{slot}" for index, slot in indicators]
        form = EncodeCategories(
            kept, np.array(indicators, np.int64).reshape(-1, 2), looked_up[:0], []
        )
        parts = [form.apply(rows.x)]
        encoder = _Encoder(rows, self.smoothing, setting.gap) if len(looked_up) else None
        for index in looked_up:
            assert encoder is not None
            table, own = encoder.encode(category_slots(rows.x[index]), sizes[index] + 2)
            form.tables.append(table)
            parts.append(own)
            names += [f"{columns.names[index]} ~{output}" for output in range(len(table))]
        form.looked_up = looked_up
        return form, replace(
            rows, x=np.vstack(parts), columns=columns.take(kept) + Columns.numeric(names)
        )

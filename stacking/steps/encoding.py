"""Turn categories into numbers."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat

from stacking.model.form import Form
from stacking.model.records import Array
from stacking.model.transforms import EncodeCategories, category_slots
from stacking.steps.inner_splits import InnerFolds
from stacking.steps.step import Columns, FitRows, Setting, Step

ENCODING_FOLDS = 8
MOST_INDICATORS = 48
MOST_ENCODED_CLASSES = 8
# The slots of `category_slots`.
UNSEEN_SLOT = 0
MISSING_SLOT = 1
FIRST_KNOWN_SLOT = 2


class Encode(Step):
    """Few categories become indicators, and many a cross-fitted target encoding and a count."""

    makes_columns: ClassVar = True
    keep: NonNegativeInt = 0  # columns with up to this many categories stay as they are
    indicators: NonNegativeInt = MOST_INDICATORS
    smoothing: PositiveFloat = 5
    in_place: bool = False  # no column moves, so that a learner can name one by its position

    def applies_to(self, has_categories: bool) -> bool:
        return has_categories

    def run(self, rows: FitRows, setting: Setting) -> tuple[Form | None, FitRows]:
        columns = rows.columns
        sizes = np.array(columns.sizes)
        is_kept = sizes <= self.keep
        if is_kept.all():
            return None, rows
        kept = np.flatnonzero(is_kept)
        small = np.flatnonzero(~is_kept & (sizes <= self.indicators))
        large = np.flatnonzero(~is_kept & (sizes > self.indicators))

        indicators = _indicators(rows, small)
        names = [f"{columns.names[index]} #{slot}" for index, slot in indicators]
        sources = [*kept, *indicators[:, 0]]
        tables = []
        own_values: list[Array] = []
        if len(large):
            encoder = TargetEncoder(rows, self.smoothing, setting.gap)
            for index in large:
                slots = category_slots(rows.x[index])
                table, cross_fitted = encoder.encode(slots, FIRST_KNOWN_SLOT + sizes[index])
                tables.append(table)
                sources += [index] * len(table)
                own_values.extend(cross_fitted)
                names += [f"{columns.names[index]} ~{output}" for output in range(len(table))]

        form = EncodeCategories(kept, indicators, looked_up=large, tables=tables)
        columns = columns.take(kept) + Columns.numeric(names)
        x = form.apply(rows.x)
        # The fit's own rows must not keep what the tables give, since those know their labels.
        for place, values in enumerate(own_values, len(x) - len(own_values)):
            x[place] = values
        if not self.in_place:
            return form, replace(rows, x=x, columns=columns)
        # Each column's first result takes its place, and the others come last.
        _, firsts = np.unique(sources, return_index=True)
        order = np.concatenate([firsts, np.setdiff1d(np.arange(len(x)), firsts)])
        return replace(form, order=order), replace(rows, x=x[order], columns=columns.take(order))


def _indicators(rows: FitRows, indices: Array) -> Array:
    """(indicators, 2): a column and one of its slots. Missing values get one if there are any."""
    indicators = []
    for index in indices:
        first = MISSING_SLOT if np.isnan(rows.x[index]).any() else FIRST_KNOWN_SLOT
        end = FIRST_KNOWN_SLOT + rows.columns.sizes[index]
        indicators += [(index, slot) for slot in range(first, end)]
    return np.array(indicators, np.int64).reshape(-1, 2)


def encoded_targets(rows: FitRows) -> Array:
    """(targets, rows): the standardized value, the positive class, or the commonest classes."""
    if not rows.classes:
        return ((rows.y - rows.y.mean()) / (rows.y.std() or 1))[None]
    if rows.classes <= 2:
        return rows.y[None]
    commonest = np.argsort(-rows.class_counts(), kind="stable")[:MOST_ENCODED_CLASSES]
    return (rows.y == commonest[:, None]).astype(float)


def _logit(shares: Array) -> Array:
    return np.log(shares / (1 - shares))


class TargetEncoder:
    """How the target differs in each category from the whole, and how common the category is."""

    def __init__(self, rows: FitRows, smoothing: float, gap: float) -> None:
        self.smoothing = smoothing
        self.classifies = rows.classes > 0
        weights = rows.relative_weights()
        weighted_targets = encoded_targets(rows) * weights
        self.terms = np.vstack([weights, weighted_targets])  # what is summed for each category
        self.priors = weighted_targets.sum(axis=1, keepdims=True) / weights.sum()
        if self.classifies:
            self.priors = self.priors.clip(1e-6, 1 - 1e-6)

        folds = InnerFolds(rows, ENCODING_FOLDS, gap)
        self.folds = folds.of_rows()
        self.runs_forward = rows.times is not None
        # Rows are summed in buckets, so that one pass gives the sums that each fold may know.
        self.buckets = folds.first_known() if self.runs_forward else self.folds

    def encode(self, slots: Array, slot_count: int) -> tuple[Array, Array]:
        """The table for new rows, (outputs, slots), and these rows' own, (outputs, rows)."""
        bucket_count = ENCODING_FOLDS + 1  # forward in time, no fold knows the newest rows
        cells = self.buckets * slot_count + slots
        sums = np.array(
            [np.bincount(cells, term, bucket_count * slot_count) for term in self.terms]
        )
        sums = sums.reshape(len(self.terms), bucket_count, slot_count)
        totals = sums.sum(axis=1)
        if self.runs_forward:
            known = sums.cumsum(axis=1)[:, self.folds, slots]
        else:
            known = totals[:, slots] - sums[:, self.folds, slots]
        return self._describe(totals), self._describe(known)

    def _describe(self, sums: Array) -> Array:
        """The effect on each target, and then the count on a scale like theirs."""
        counts = np.maximum(sums[:1], 0)
        means = (sums[1:] + self.smoothing * self.priors) / (counts + self.smoothing)
        if self.classifies:
            shares = means.clip(1e-9, 1 - 1e-9)
            effects = _logit(shares) - _logit(self.priors)
        else:
            effects = means - self.priors
        return np.vstack([effects, np.log1p(counts) / 2 - 1]).astype(np.float32)

"""Summarise the training rows for the model to keep: drift and reasons are measured against this."""

import re

import numpy as np

from stacking.metrics.histograms import BINS, Histograms
from stacking.model.outputs import logit
from stacking.model.records import Array
from stacking.model.schema import Baseline, Feature
from stacking.model.stack import Stack
from stacking.tables.keys import uniform
from stacking.training.census import class_of
from stacking.training.rows import Rows
from stacking.training.samples import Known, Sample, sampling_shifts

MOST_ROWS = 20_000
MOST_CELLS = 2_000_000
TYPICAL_SHARES = (0.5, 0.3, 0.7, 0.1, 0.9)  # in this order, so that the first few are also spread evenly
CALENDAR_NAME = re.compile(
    r"(^|_)(hour|night|day|days|dow|weekday|weekend|week|month|quarter|season|year|holiday|date)(_|$)"
)
MEASURE_NAME = re.compile(r"(^|_)(last|past|prev|per|since|age|window|count|n|nb|num|avg|mean|sum|total|max|\d+)(_|$)")
IMPORTANCE_SCORES = 40_000


def representative_rows(sample: Sample, most: int) -> Rows:
    """Rows with the table's own balance of classes, in its order."""
    rows, stands_for = sample.rows, np.exp(sampling_shifts(sample.rows, sample.totals.sum(axis=0)))
    chances = stands_for[class_of(rows)] * min(most / stands_for[class_of(rows)].sum(), 1 / stands_for.max())
    return rows.where(uniform(rows.numbers, 2) < chances)


def _follows_calendar(feature: Feature, values: Array, counts: Array) -> bool:
    """By its name, or because it stands still or keeps rising along the table."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", feature.column).lower()
    is_named_so = CALENDAR_NAME.search(words) and not MEASURE_NAME.search(words)  # "purchases_last_hour" is not
    if feature.kind == "date" or (is_named_so and len(counts) <= 366):
        return True
    if len(counts) < 2:
        return False
    by_chance = np.sum((counts / len(values)) ** 2)
    stands_still = np.mean(values[1:] == values[:-1]) - by_chance > 0.8 * (1 - by_chance)
    return bool(stands_still or np.mean(values[1:] >= values[:-1]) > 0.99 > by_chance + 0.1)


def _typical(values: Array) -> Array:
    """Quantiles, with missing values last. Category codes fall in frequency, so common ones are picked."""
    return np.sort(np.where(np.isinf(values), np.nan, values))[(np.array(TYPICAL_SHARES) * len(values)).astype(int)]


def summarise(stack: Stack, sample: Sample, scores: Known) -> Baseline:
    schema = stack.schema
    rows = representative_rows(sample, min(MOST_ROWS, max(MOST_CELLS // len(schema.features), 1000)))
    assert rows.x is not None
    x = np.vstack([rows.x, scores.outputs_of(rows.numbers).max(axis=0)])
    edges, modes, calendar = np.zeros((len(x), BINS - 1)), np.ones(len(x)), np.zeros(len(x), bool)
    for index, feature in enumerate([*schema.features, Feature("", "number")]):
        present = x[index][np.isfinite(x[index])]
        counts = np.unique(present, return_counts=True)[1]
        if len(present):
            edges[index] = (
                np.arange(BINS - 1) if feature.kind == "category" else np.quantile(present, np.arange(1, BINS) / BINS)
            )
            modes[index], calendar[index] = counts.max() / len(present), _follows_calendar(feature, present, counts)
    histograms = Histograms.of(x, edges)
    histograms.counts[-1, -1] = 0  # rows with no out-of-fold score
    return Baseline(
        edges, histograms.shares, histograms.magnitudes, modes, calendar, np.array([_typical(each) for each in rows.x])
    )


def importance(stack: Stack, sample: Sample, scores: int = IMPORTANCE_SCORES) -> dict[str, float]:
    """How far the score's logit (or the prediction) moves, on average, when a column is shuffled."""
    columns = stack.schema.feature_columns
    labels, count = class_of(sample.rows), int(np.clip(scores // len(columns), 20, 1000))
    # As many rows of each class, or a rare class's columns would seem not to matter.
    rows = sample.rows.take(np.argsort(uniform(sample.rows.numbers, 3) * np.bincount(labels)[labels])[:count])
    assert rows.x is not None
    order = np.random.default_rng(0).permutation(len(rows))
    owners = np.array([each.column for each in stack.schema.features])
    moves: dict[str, float] = {}

    def margins(x: Array) -> Array:
        return logit(stack.scores(x)) if stack.schema.classes else stack.scores(x)

    unchanged = margins(rows.x)
    for start in range(0, len(columns), step := max(2**21 // rows.x.size, 1)):
        group = columns[start : start + step]
        shuffled = np.hstack([np.where((owners == name)[:, None], rows.x[:, order], rows.x) for name in group])
        changes = np.abs(margins(shuffled).reshape(len(unchanged), len(group), -1) - unchanged[:, None])
        moves |= dict(zip(group, changes.mean(axis=(0, 2)).tolist(), strict=True))
    return dict(sorted(moves.items(), key=lambda item: -item[1]))

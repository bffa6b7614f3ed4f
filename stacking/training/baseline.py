"""Summarise the training rows for the model to keep: drift and reasons are measured against this."""

import re
from dataclasses import replace

import numpy as np

from stacking.metrics.correlations import rank_correlations
from stacking.metrics.curve import ratio
from stacking.metrics.histograms import BINS, Histograms
from stacking.model.outputs import logit
from stacking.model.records import Array
from stacking.model.schema import Baseline, Feature
from stacking.model.stack import Stack
from stacking.tables.keys import uniform
from stacking.tables.parsing.dates import date_part
from stacking.training.census import class_of
from stacking.training.rows import Rows
from stacking.training.samples import Known, Sample, sampling_shifts

MOST_ROWS = 20_000
MOST_CELLS = 2_000_000
TYPICAL_SHARES = (
    0.5,
    0.3,
    0.7,
    0.1,
    0.9,
)  # in this order, so that the first few are also spread evenly
CALENDAR_NAME = re.compile(
    r"(^|_)(hour|night|day|days|dow|weekday|weekend|week|month|quarter|season|year|holiday|date)(_|$)"
)
MEASURE_NAME = re.compile(
    r"(^|_)(last|past|prev|per|since|age|window|count|n|nb|num|avg|mean|sum|total|max|\d+)(_|$)"
)
IMPORTANCE_SCORES = 40_000
RELIANCE_SCORES = 10_000  # enough to tell the columns that matter from those that do not
LEAST_RELIANCE = 0.1  # of that on the most important column
MOST_ANCHORS = 32
FEWEST_WEEKDAY_ROWS = 50
NEWEST_SHARE = 0.2


def representative_rows(sample: Sample, most: int) -> Rows:
    """Rows with the table's own balance of classes, in its order."""
    rows, stands_for = sample.rows, np.exp(sampling_shifts(sample.rows, sample.totals.sum(axis=0)))
    chances = stands_for[class_of(rows)] * min(
        most / stands_for[class_of(rows)].sum(), 1 / stands_for.max()
    )
    return rows.where(uniform(rows.numbers, 2) < chances)


def _follows_calendar(feature: Feature, values: Array, counts: Array) -> bool:
    """By its name, or because it stands still or keeps rising along the table."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", feature.column).lower()
    is_named_so = CALENDAR_NAME.search(words) and not MEASURE_NAME.search(
        words
    )  # "purchases_last_hour" is not
    if feature.kind == "date" or (is_named_so and len(counts) <= 366):
        return True
    if len(counts) < 2:
        return False
    by_chance = np.sum((counts / len(values)) ** 2)
    stands_still = np.mean(values[1:] == values[:-1]) - by_chance > 0.8 * (1 - by_chance)
    return bool(stands_still or np.mean(values[1:] >= values[:-1]) > 0.99 > by_chance + 0.1)


def _typical(values: Array) -> Array:
    """Quantiles, with missing values last. Category codes fall in frequency, so common ones are picked."""
    return np.sort(np.where(np.isinf(values), np.nan, values))[
        (np.array(TYPICAL_SHARES) * len(values)).astype(int)
    ]


def _served_scores(stack: Stack, x: Array, segments: Array) -> Array:
    return stack.scores(x, segments if stack.schema.segment else None)


def _usual_scores(stack: Stack, rows: Rows, out_of_fold: Known) -> Array:
    """Forward folds are fitted on early rows alone, and score unlike the served model."""
    if stack.schema.time:
        assert rows.x is not None
        return _served_scores(stack, rows.x, rows.segments)
    return out_of_fold.outputs_of(rows.numbers)


def _earlier_and_newest(rows: Rows) -> list[Array]:
    order = np.argsort(rows.numbers if rows.times is None else rows.times, kind="stable")
    return np.split(order, [int(len(order) * (1 - NEWEST_SHARE))])


def _weekday_shares(stack: Stack, rows: Rows, is_blank: Array) -> Array:
    """(7, features), since a column may be blank on every healthy Sunday.

    No share is under that of all rows, or of the newest, which the nights will follow.
    """
    shares = np.tile(is_blank.mean(axis=1), (7, 1))
    if rows.times is None:
        return shares
    shares = np.maximum(shares, is_blank[:, _earlier_and_newest(rows)[1]].mean(axis=1))
    if (stack.about.get("period") or {}).get("kind") == "date":
        weekdays = date_part(rows.times, "weekday")
        for weekday in range(7):
            if np.count_nonzero(is_that_day := weekdays == weekday) >= FEWEST_WEEKDAY_ROWS:
                shares[weekday] = np.maximum(shares[weekday], is_blank[:, is_that_day].mean(axis=1))
    return np.asarray(shares)


def _unseen_shares(features: list[Feature], rows: Rows) -> Array:
    """The share of the newest rows whose category no earlier row has, as is usual of devices."""
    assert rows.x is not None
    earlier, newest = _earlier_and_newest(rows)
    shares = np.zeros((7, len(features)))
    for index, feature in enumerate(features):
        if feature.kind == "category":
            codes = rows.x[index]
            is_new = ~np.isin(codes[newest], codes[earlier]) & ~np.isnan(codes[newest])
            shares[:, index] = is_new.mean()
    return shares


def _with_checks(baseline: Baseline, stack: Stack, sample: Sample, rows: Rows) -> Baseline:
    """Add what a night's checks compare with."""
    assert rows.x is not None
    features = stack.schema.features
    moves = importance(stack, sample, RELIANCE_SCORES)
    reliance = np.array([moves[feature.column] for feature in features])
    anchors = [
        index
        for index in np.argsort(-reliance, kind="stable").tolist()
        if features[index].kind != "category" and not baseline.follows_calendar[index]
    ][:MOST_ANCHORS]
    return replace(
        baseline,
        leaned_on=reliance >= LEAST_RELIANCE * reliance.max(),
        blank_shares={
            "missing": _weekday_shares(stack, rows, np.isnan(rows.x)),
            "zero": _weekday_shares(stack, rows, rows.x == 0),
            "unseen": _unseen_shares(features, sample.rows),
        },
        negative_shares=ratio((rows.x < 0).sum(axis=1), (np.abs(rows.x) > 0).sum(axis=1)),
        anchors=anchors,
        correlations=rank_correlations(rows.x, np.array(anchors, int)),
    )


def summarise(stack: Stack, sample: Sample, scores: Known) -> Baseline:
    schema = stack.schema
    rows = representative_rows(
        sample, min(MOST_ROWS, max(MOST_CELLS // len(schema.features), 1000))
    )
    assert rows.x is not None
    x = np.vstack([rows.x, _usual_scores(stack, rows, scores).max(axis=0)])
    edges, modes, calendar = np.zeros((len(x), BINS - 1)), np.ones(len(x)), np.zeros(len(x), bool)
    for index, feature in enumerate([*schema.features, Feature("", "number")]):
        present = x[index][np.isfinite(x[index])]
        counts = np.unique(present, return_counts=True)[1]
        if len(present):
            edges[index] = (
                np.arange(BINS - 1)
                if feature.kind == "category"
                else np.quantile(present, np.arange(1, BINS) / BINS)
            )
            modes[index], calendar[index] = (
                counts.max() / len(present),
                _follows_calendar(feature, present, counts),
            )
    histograms = Histograms.of(x, edges)
    histograms.counts[-1, -1] = 0  # rows with no out-of-fold score
    typical = np.array([_typical(values) for values in rows.x])
    baseline = Baseline(edges, histograms.shares, histograms.magnitudes, modes, calendar, typical)
    return _with_checks(baseline, stack, sample, rows)


def importance(stack: Stack, sample: Sample, scores: int = IMPORTANCE_SCORES) -> dict[str, float]:
    """How far the score's logit (or the prediction) moves, on average, when a column is shuffled."""
    columns = stack.schema.feature_columns
    labels, count = class_of(sample.rows), int(np.clip(scores // len(columns), 20, 1000))
    # As many rows of each class, or a rare class's columns would seem not to matter.
    rows = sample.rows.take(
        np.argsort(uniform(sample.rows.numbers, 3) * np.bincount(labels)[labels])[:count]
    )
    assert rows.x is not None
    order = np.random.default_rng(0).permutation(len(rows))
    owners = np.array([each.column for each in stack.schema.features])
    moves: dict[str, float] = {}

    def margins(x: Array) -> Array:
        served = _served_scores(stack, x, np.tile(rows.segments, x.shape[1] // len(rows)))
        return logit(served) if stack.schema.classes else served

    unchanged = margins(rows.x)
    for start in range(0, len(columns), step := max(2**21 // rows.x.size, 1)):
        group = columns[start : start + step]
        shuffled = np.hstack(
            [np.where((owners == name)[:, None], rows.x[:, order], rows.x) for name in group]
        )
        changes = np.abs(
            margins(shuffled).reshape(len(unchanged), len(group), -1) - unchanged[:, None]
        )
        moves |= dict(zip(group, changes.mean(axis=(0, 2)).tolist(), strict=True))
    return dict(sorted(moves.items(), key=lambda item: -item[1]))

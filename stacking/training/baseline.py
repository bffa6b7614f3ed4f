"""Summarise the training rows for the model to keep. Drift and reasons are measured by this."""

import re
from dataclasses import replace

import numpy as np

from stacking.features.kinds import kind_of
from stacking.metrics.correlations import rank_correlations
from stacking.metrics.curve import ratio
from stacking.metrics.histograms import BINS, Histograms
from stacking.model.records import Array
from stacking.model.schema import Baseline, Feature
from stacking.model.stack import Stack
from stacking.tables.keys import uniform
from stacking.tables.parsing.dates import date_part
from stacking.training.importance import importance
from stacking.training.out_of_fold import Predictions
from stacking.training.rows import Rows
from stacking.training.shard import Shard, sampling_shifts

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
LOT_STREAM = 2
RELIANCE_SCORES = 10_000  # enough to tell the columns that matter from those that do not
LEAST_RELIANCE = 0.1  # of that on the most important column
MOST_ANCHORS = 32
FEWEST_WEEKDAY_ROWS = 50
NEWEST_SHARE = 0.2


def _representative_rows(shard: Shard) -> Rows:
    """Some thousands of rows, with the table's own balance of classes, in its order."""
    rows = shard.rows
    most = min(MOST_ROWS, max(MOST_CELLS // len(rows.x), 1000))
    stands_for = np.exp(sampling_shifts(rows, shard.totals.sum(axis=0)))
    weights = stands_for[rows.strata]
    chances = weights * min(most / weights.sum(), 1 / stands_for.max())
    return rows.where(uniform(rows.numbers, LOT_STREAM) < chances)


def _follows_calendar(feature: Feature, values: Array, counts: Array) -> bool:
    """By its name, or because it stands still or keeps rising along the table."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", feature.column).lower()
    is_named_so = CALENDAR_NAME.search(words) and not MEASURE_NAME.search(
        words
    )  # "purchases_last_hour" is not
    if kind_of(feature).follows_calendar or (is_named_so and len(counts) <= 366):
        return True
    if len(counts) < 2:
        return False
    by_chance = np.sum((counts / len(values)) ** 2)
    stands_still = np.mean(values[1:] == values[:-1]) - by_chance > 0.8 * (1 - by_chance)
    return bool(stands_still or np.mean(values[1:] >= values[:-1]) > 0.99 > by_chance + 0.1)


def _typical(values: Array) -> Array:
    """Quantiles, with missing values last.

    Category codes fall in frequency, so common ones are picked.
    """
    ordered = np.sort(np.where(np.isinf(values), np.nan, values))
    return ordered[(np.array(TYPICAL_SHARES) * len(values)).astype(int)]


def _usual_scores(stack: Stack, rows: Rows, out_of_fold: Predictions) -> Array:
    """Forward folds are fitted on early rows alone, and score unlike the served model."""
    if stack.schema.time or stack.is_booster_alone:
        return stack.scores(rows.x, rows.segments)
    scores = out_of_fold.outputs_of(rows.numbers)
    return np.where(np.isnan(scores), np.nan, stack.as_served(rows.x, scores))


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
    period = stack.about["period"]
    if period and period["kind"] == "date":
        weekdays = date_part(rows.times, "weekday")
        for weekday in range(7):
            if np.count_nonzero(is_that_day := weekdays == weekday) >= FEWEST_WEEKDAY_ROWS:
                shares[weekday] = np.maximum(shares[weekday], is_blank[:, is_that_day].mean(axis=1))
    return np.asarray(shares)


def _unseen_shares(features: list[Feature], rows: Rows) -> Array:
    """The share of the newest rows whose category no earlier row has, as is usual of devices."""
    earlier, newest = _earlier_and_newest(rows)
    shares = np.zeros((7, len(features)))
    for index, feature in enumerate(features):
        if kind_of(feature).is_category:
            codes = rows.x[index]
            is_new = ~np.isin(codes[newest], codes[earlier]) & ~np.isnan(codes[newest])
            shares[:, index] = is_new.mean()
    return shares


def _with_checks(baseline: Baseline, stack: Stack, shard: Shard, rows: Rows) -> Baseline:
    """Add what a night's checks compare with."""
    features = stack.schema.features
    moves = importance(stack, shard, RELIANCE_SCORES)
    reliance = np.array([moves[feature.column] for feature in features])
    anchors = [
        index
        for index in np.argsort(-reliance, kind="stable").tolist()
        if not kind_of(features[index]).is_category and not baseline.follows_calendar[index]
    ][:MOST_ANCHORS]
    return replace(
        baseline,
        leaned_on=reliance >= LEAST_RELIANCE * reliance.max(),
        blank_shares={
            "missing": _weekday_shares(stack, rows, np.isnan(rows.x)),
            "zero": _weekday_shares(stack, rows, rows.x == 0),
            "unseen": _unseen_shares(features, shard.rows),
        },
        negative_shares=ratio((rows.x < 0).sum(axis=1), (np.abs(rows.x) > 0).sum(axis=1)),
        anchors=anchors,
        correlations=rank_correlations(rows.x, np.array(anchors, int)),
    )


def _distributions(stack: Stack, rows: Rows, out_of_fold: Predictions) -> Baseline:
    """The scores get one too, as if they were a last feature."""
    features = stack.schema.features
    x = np.vstack([rows.x, _usual_scores(stack, rows, out_of_fold).max(axis=0)])
    edges = np.zeros((len(x), BINS - 1))
    mode_shares = np.ones(len(x))
    follows_calendar = np.zeros(len(x), bool)
    for index, feature in enumerate([*features, Feature("", "number")]):
        present = x[index][np.isfinite(x[index])]
        if not len(present):
            continue
        counts = np.unique(present, return_counts=True)[1]
        if kind_of(feature).is_category:
            edges[index] = np.arange(BINS - 1)
        else:
            edges[index] = np.quantile(present, np.arange(1, BINS) / BINS)
        mode_shares[index] = counts.max() / len(present)
        follows_calendar[index] = _follows_calendar(feature, present, counts)
    histograms = Histograms.of(x, edges)
    histograms.counts[-1, -1] = 0  # rows with no out-of-fold score
    baseline = Baseline(
        edges=edges,
        shares=histograms.shares,
        magnitudes=histograms.magnitudes,
        mode_shares=mode_shares,
        follows_calendar=follows_calendar,
        typical=np.array([_typical(values) for values in rows.x]),
    )
    if stack.schema.task == "binary":
        scores = x[-1][~np.isnan(x[-1])]
        # One is added, since a share of 0 would make a surge of any night.
        baseline.positive_share = float((np.sum(scores >= stack.threshold) + 1) / (len(scores) + 1))
    return baseline


def summarise(stack: Stack, shard: Shard, out_of_fold: Predictions) -> Baseline:
    """`out_of_fold` has the stack's scores."""
    rows = _representative_rows(shard)
    return _with_checks(_distributions(stack, rows, out_of_fold), stack, shard, rows)


def with_served_scores(stack: Stack, shard: Shard, out_of_fold: Predictions) -> Stack:
    """For a stack that has gained a screen since it was summarised."""
    assert stack.baseline is not None
    served = _distributions(stack, _representative_rows(shard), out_of_fold)
    baseline = replace(
        stack.baseline,
        edges=served.edges,
        shares=served.shares,
        magnitudes=served.magnitudes,
        mode_shares=served.mode_shares,
        positive_share=served.positive_share,
    )
    return replace(stack, baseline=baseline)

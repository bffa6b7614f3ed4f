"""Checks on one column at a time: has it lost its values, or changed its unit?"""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from stacking.features.kinds import kind_of
from stacking.metrics.histograms import BINS, Histograms
from stacking.model.records import Array
from stacking.model.stack import Stack
from stacking.model.transforms import UNSEEN
from stacking.scoring.checks import Finding
from stacking.scoring.evidence import RowSample
from stacking.tables.parsing.dates import date_part

FEWEST_SURPRISES = 100  # training must lead us to expect this many rows against a finding
LEAST_WEEKDAY_SHARE = 0.25  # of a night's rows, for that weekday to say what is usual
FEWEST_LOST = 50  # values, for a column to have lost most of them
LEAST_VARIED = 0.01  # with fewer values off its mode, training knew too little of a column's size
SCALE_FACTOR = 8  # catches a tenfold change, whatever the noise


def check_columns(
    stack: Stack,
    seen: Histograms,
    unseen: Mapping[str, int],
    sample: RowSample,
    explained: Collection[int],
) -> Iterator[Finding]:
    """At most one finding for each feature. The `explained` ones have theirs already."""
    usual_blanks = _usual_blanks(stack, sample.times)
    for index, feature in enumerate(stack.schema.features):
        if index in explained:
            continue
        usual = {blank: float(shares[index]) for blank, shares in usual_blanks.items()}
        finding = (
            _without_variety(stack, seen, index, usual)
            or _mostly_blank(
                stack, seen, index, usual, unseen.get(feature.column, 0), sample.x[index]
            )
            or _rescaled(stack, seen, index)
        )
        if finding:
            yield finding


def _usual_blanks(stack: Stack, times: Array) -> dict[str, Array]:
    """Each feature's shares on a healthy night of that weekday."""
    baseline = stack.baseline
    assert baseline is not None
    if baseline.blank_shares is None:
        return _bounds_on_blanks(stack)
    weekdays = date_part(times, "weekday")
    fewest = LEAST_WEEKDAY_SHARE * len(times)
    tonight = [day for day in range(7) if np.sum(weekdays == day) > fewest]
    if not tonight:
        return {blank: np.median(shares, axis=0) for blank, shares in baseline.blank_shares.items()}
    return {blank: shares[tonight].max(axis=0) for blank, shares in baseline.blank_shares.items()}


def _bounds_on_blanks(stack: Stack) -> dict[str, Array]:
    """The most that the shares can have been, for a model that did not keep them."""
    baseline = stack.baseline
    assert baseline is not None
    edges = baseline.edges[:-1]
    missing = baseline.shares[:-1, -1]
    quantiles_at_zero = np.count_nonzero(edges == 0, axis=1)
    zero = np.minimum((quantiles_at_zero + 1) / BINS, baseline.mode_shares[:-1])
    categories = np.array([len(feature.categories) for feature in stack.schema.features])
    return {
        "missing": missing,
        "zero": zero * (1 - missing),
        "unseen": categories / stack.about["rows"],
    }


def _without_variety(
    stack: Stack,
    seen: Histograms,
    index: int,
    usual: Mapping[str, float],
) -> Finding | None:
    baseline = stack.baseline
    assert baseline is not None
    feature = stack.schema.features[index]
    rows = seen.counts[index].sum()
    present = rows - seen.counts[index, -1]
    if not present:
        was_present = 1 - usual["missing"]
        if rows * was_present < FEWEST_SURPRISES and (was_present <= 0.99 or rows < 20):
            return None
        return Finding(
            check="all-missing",
            finding=f"Column {feature.column!r} is all missing, "
            f"and {was_present:.0%} of it was there in training.",
        )
    low, high = seen.ranges[index]
    surprises = present * (1 - baseline.mode_shares[index])
    if low == 0:
        surprises = min(surprises, rows * (1 - usual["zero"]))
    if baseline.follows_calendar[index] or low != high or surprises < FEWEST_SURPRISES:
        return None
    what = "one value"
    if np.isinf(low):
        what = "only infinite values"
    if feature.categories and low == UNSEEN:
        what = "only categories that training never met"
    return Finding(
        check="constant",
        finding=f"Column {feature.column!r} has {what}, and it varied in training.",
    )


def _has_lost_most(blanks: int, rows: int, usual_share: float) -> bool:
    expected = rows * (1 - usual_share)
    # What is filled in a minority of rows, such as a count of recent frauds, swings more.
    least_kept = 0.5 if usual_share < 0.5 else 0.4
    return rows - blanks < min(least_kept * expected, expected - FEWEST_LOST)


def _mostly_blank(
    stack: Stack,
    seen: Histograms,
    index: int,
    usual: Mapping[str, float],
    unseen: int,
    sampled: Array,
) -> Finding | None:
    baseline = stack.baseline
    assert baseline is not None
    if not baseline.is_leaned_on(index):
        return None
    feature = stack.schema.features[index]
    rows = seen.counts[index].sum()
    counts = {"missing": seen.counts[index, -1]}
    if not baseline.follows_calendar[index]:
        if kind_of(feature).is_category:
            counts["unseen"] = unseen
        else:
            infinite = rows * np.isinf(sampled).sum() // max(len(sampled), 1)
            counts["zero"] = rows - counts["missing"] - seen.sized[index, 0] - infinite
    for blank, count in counts.items():
        if _has_lost_most(count, rows, usual[blank]):
            what = "a category that training never met" if blank == "unseen" else blank
            return Finding(
                check=f"mostly-{blank}",
                finding=f"Column {feature.column!r} is {what} in {count / rows:.0%} of the rows, "
                f"where training leads us to expect up to {usual[blank]:.0%}.",
            )
    return None


def _rescaled(stack: Stack, seen: Histograms, index: int) -> Finding | None:
    baseline = stack.baseline
    assert baseline is not None
    feature = stack.schema.features[index]
    has_scale = (
        kind_of(feature).is_quantity
        and not baseline.follows_calendar[index]
        and seen.sized[index, 0] >= FEWEST_SURPRISES
        and 1 - baseline.mode_shares[index] >= LEAST_VARIED
    )
    if not has_scale:
        return None
    factor = 2 ** (seen.sized[index, 1] / seen.sized[index, 0] - baseline.magnitudes[index])
    if max(factor, 1 / factor) >= SCALE_FACTOR:
        return Finding(
            check="scale",
            finding=f"Column {feature.column!r} is about {factor:.3g} times its size in training. "
            "Has its unit changed?",
        )
    return None

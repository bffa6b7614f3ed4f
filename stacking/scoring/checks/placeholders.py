"""Has one value, such as -999, taken the place of many of a column's own?"""

import numpy as np

from stacking.features.kinds import kind_of
from stacking.model.records import Array
from stacking.model.schema import Baseline, Feature
from stacking.scoring.checks import Finding
from stacking.scoring.checks.mixups import bin_distance

FEWEST_PLACEHOLDERS = 50
LEAST_ODD_SHARE = 0.2  # of the rows, for a value that the column does not usually come near
LEAST_PLAUSIBLE_SHARE = 0.4  # a sale or a wave of card tests repeats one amount too
MOST_MODE_SHARE = 0.1  # in a column of few values, any of them may have a busy day
FAR = 8  # times the size of the outer deciles
MOST_DISTANCE_OF_REST = 0.3


def _was_never_negative(baseline: Baseline, index: int) -> bool:
    if baseline.negative_shares is None:
        return bool(baseline.edges[index, 0] > 0)
    return bool(baseline.negative_shares[index] == 0)


def _is_too_common(baseline: Baseline, index: int, value: float, share: float) -> bool:
    if value < 0 and _was_never_negative(baseline, index):
        return share >= LEAST_ODD_SHARE
    edges = baseline.edges[index]
    most_usual = baseline.shares[index, np.searchsorted(edges, value)]
    if np.isfinite(value):
        most_usual = min(most_usual, baseline.mode_shares[index])
    # The deciles of a column that is mostly zero say nothing of its size.
    size = np.fmax(np.abs(edges).max(), 2 ** baseline.magnitudes[index])
    if abs(value) > FAR * size:
        return bool(share - most_usual >= LEAST_ODD_SHARE)
    was_varied = baseline.mode_shares[index] <= MOST_MODE_SHARE
    return bool(was_varied and share - most_usual >= LEAST_PLAUSIBLE_SHARE)


def _placeholder(baseline: Baseline, index: int, values: Array) -> float | None:
    """Zeros have a check of their own, and so has a column of one value."""
    present = values[~np.isnan(values)]
    distinct, counts = np.unique(present[present != 0], return_counts=True)
    if not FEWEST_PLACEHOLDERS <= counts.max(initial=0) < len(present):
        return None
    value = float(distinct[counts.argmax()])
    if not _is_too_common(baseline, index, value, counts.max() / len(values)):
        return None
    # If the other values have moved too, the whole column is negated, rescaled or another.
    if bin_distance(baseline, index, values[values != value]) > MOST_DISTANCE_OF_REST:
        return None
    return value


def find_placeholders(features: list[Feature], baseline: Baseline, x: Array) -> dict[int, Finding]:
    """By the feature's index. `x` is a sample of the night, of the shape (features, rows)."""
    findings = {}
    for index, feature in enumerate(features):
        is_watched = kind_of(feature).is_quantity and baseline.is_leaned_on(index)
        if not is_watched or baseline.follows_calendar[index]:
            continue
        value = _placeholder(baseline, index, x[index])
        if value is None:
            continue
        what = "infinite" if np.isinf(value) else f"{value:.12g}"
        findings[index] = Finding(
            check="placeholder",
            finding=f"Column {feature.column!r} is {what} in {np.mean(x[index] == value):.0%} of "
            "the rows, far more than in training. Does that stand for values that were lost?",
        )
    return findings

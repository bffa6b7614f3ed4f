"""Checks for a column that is negated, or swapped with another.

Columns drift on healthy nights too, so distance from training is not enough. A fault is named only
if undoing it takes most of that distance away.
"""

from collections.abc import Collection, Iterator
from itertools import combinations

import numpy as np

from stacking.features.kinds import kind_of
from stacking.metrics.correlations import rank_correlations
from stacking.model.records import Array
from stacking.model.schema import Baseline, Feature
from stacking.model.transforms import UNSEEN
from stacking.scoring.checks import Finding

FEWEST_ROWS = 50
LEAST_DISTANCE = 0.04
LEAST_DISTANCE_BY_VALUES = 0.6  # with no correlations to tell, a drifting mean may look mirrored
NOISE = 2.5  # over the root of the rows: a distance that chance does not reach
MOST_LEFT = 0.45  # of the distance, once the fault is undone
MOST_SUSPECTS = 60
RARE_SIGN = 0.1


def bin_distance(baseline: Baseline, index: int, values: Array) -> float:
    """The widest gap between the cumulative shares of the values and of a feature in training."""
    edges = np.append(baseline.edges[index], np.inf)
    now = (values <= edges[:, None]).mean(axis=1)
    return float(np.abs(now - baseline.shares[index, :-1].cumsum()).max())


class _Comparison:
    """How far a night's column is from a feature of training, in values and correlations."""

    def __init__(self, features: list[Feature], baseline: Baseline, x: Array) -> None:
        self.features = features
        self.baseline = baseline
        self.x = x
        self.anchors = np.array(baseline.anchors, int)
        self.correlations = rank_correlations(x, self.anchors)

    def distance(
        self,
        index: int,
        source: int,
        *,
        sign: int = 1,
        partner: int | None = None,
    ) -> float:
        """Of column `source`, times `sign`, from feature `index`, apart from its `partner`."""
        if kind_of(self.features[index]).is_category:
            return bin_distance(self.baseline, index, self._recoded(index, source))
        distance = bin_distance(self.baseline, index, sign * self.x[source])
        if self.baseline.correlations is None:
            return distance
        gaps = np.abs(sign * self.correlations[source] - self.baseline.correlations[index])
        is_other = ~np.isin(self.anchors, [index, source if partner is None else partner])
        return max(distance, np.nanmax(gaps[is_other], initial=0) / 2)

    def _recoded(self, index: int, source: int) -> Array:
        """Each column has its own codes. Unseen categories count among the rarest."""
        code_of = {key: code for code, key in enumerate(self.features[index].categories)}
        codes = np.array([code_of.get(key, np.inf) for key in self.features[source].categories])
        values = np.where(self.x[source] == UNSEEN, np.inf, self.x[source])
        is_known = np.isfinite(values)
        values[is_known] = codes[values[is_known].astype(int)]
        return values

    def is_swapped(self, first: int, second: int, floor: float) -> bool:
        if len({kind_of(self.features[index]).is_category for index in (first, second)}) > 1:
            return False
        for index, other in ((first, second), (second, first)):
            before = self.distance(index, index, partner=other)
            if before < floor or self.distance(index, other) > MOST_LEFT * before:
                return False
        return True


def _has_changed_sign(baseline: Baseline, index: int, values: Array) -> bool:
    """Whether most values have a sign that was rare. This also sees a column of mostly zeros."""
    if baseline.negative_shares is not None:
        was_negative = baseline.negative_shares[index]
    elif baseline.edges[index, 0] > 0:
        was_negative = RARE_SIGN
    else:
        return False
    if values.min() == values.max():  # a placeholder throughout
        return False
    negative = int(np.count_nonzero(values < 0))
    positive = int(np.count_nonzero(values > 0))
    if was_negative <= RARE_SIGN:
        return negative > max(positive, FEWEST_ROWS / 2)
    return bool(was_negative >= 1 - RARE_SIGN and positive > max(negative, FEWEST_ROWS / 2))


def check_mixups(
    features: list[Feature], baseline: Baseline, x: Array, explained: Collection[int]
) -> Iterator[Finding]:
    """`x` is a sample of the night, of the shape (features, rows).

    The `explained` features have a finding already.
    """
    rows = x.shape[1]
    if rows < FEWEST_ROWS:
        return
    comparison = _Comparison(features, baseline, x)
    least = LEAST_DISTANCE if len(baseline.anchors) > 2 else LEAST_DISTANCE_BY_VALUES
    floor = max(least, NOISE / np.sqrt(rows))
    steady = np.flatnonzero(~baseline.follows_calendar[:-1]).tolist()
    steady = [index for index in steady if index not in explained]
    distances = {index: comparison.distance(index, index) for index in steady}
    moved = [index for index in steady if distances[index] >= floor]
    suspects = sorted(moved, key=lambda index: -distances[index])[:MOST_SUSPECTS]

    swapped: set[int] = set()
    for pair in combinations(sorted(suspects), 2):
        if not any(map(baseline.is_leaned_on, pair)) or swapped.intersection(pair):
            continue
        if comparison.is_swapped(*pair, floor):
            swapped.update(pair)
            first, second = (features[index].column for index in pair)
            yield Finding(
                check="swapped",
                finding=f"Columns {first!r} and {second!r} each look as the other did in training. "
                "Have they changed places?",
            )

    for index in steady:
        if (
            not kind_of(features[index]).is_quantity
            or index in swapped
            or not baseline.is_leaned_on(index)
        ):
            continue
        turned = comparison.distance(index, index, sign=-1)
        is_mirrored = index in suspects and turned <= MOST_LEFT * distances[index]
        if is_mirrored or _has_changed_sign(baseline, index, x[index]):
            yield Finding(
                check="negated",
                finding=f"Column {features[index].column!r} runs the other way "
                "than in training. Has its sign changed?",
            )

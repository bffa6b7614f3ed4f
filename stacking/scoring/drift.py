"""Compare a scored table with the training rows. Drift is reported, and never stops a job."""

from collections.abc import Mapping
from typing import TypedDict

import numpy as np

from stacking.features.kinds import kind_of
from stacking.metrics.histograms import Histograms
from stacking.model.records import Array
from stacking.model.stack import Stack
from stacking.model.transforms import UNSEEN

LEAST_SHARE = 1e-4  # an empty bin would make PSI infinite
COMMONEST_BIN = 0
RAREST_BIN = -2  # the last is that of missing values


class FeatureDrift(TypedDict):
    psi: float
    missing: float
    missing_in_training: float
    unseen: float
    follows_calendar: bool


class ScoreDrift(TypedDict):
    psi: float
    edges: list[float]
    shares: list[float]
    shares_in_training: list[float]


class Drift(TypedDict):
    score: ScoreDrift
    features: dict[str, FeatureDrift]


def measure(stack: Stack, x: Array, scores: Array) -> Histograms:
    """A histogram in training's bins for each feature, and then one for the score."""
    assert stack.baseline is not None
    edges = stack.baseline.edges
    of_features = Histograms.of(x, edges[:-1])
    of_score = Histograms.of(scores.max(axis=0, keepdims=True), edges[-1:])
    for index, feature in enumerate(stack.schema.features):
        if kind_of(feature).is_category:
            # The code of an unseen category is below all others, yet it belongs with the rarest.
            unseen = np.count_nonzero(x[index] == UNSEEN)
            of_features.counts[index, COMMONEST_BIN] -= unseen
            of_features.counts[index, RAREST_BIN] += unseen
    return Histograms(
        counts=np.vstack([of_features.counts, of_score.counts]),
        sized=np.vstack([of_features.sized, of_score.sized]),
        ranges=np.vstack([of_features.ranges, of_score.ranges]),
    )


def describe_drift(stack: Stack, seen: Histograms, unseen: Mapping[str, int]) -> Drift:
    baseline = stack.baseline
    assert baseline is not None
    now = seen.shares
    then = baseline.shares
    ratios = np.maximum(now, LEAST_SHARE) / np.maximum(then, LEAST_SHARE)
    psi = ((now - then) * np.log(ratios)).sum(axis=1)
    rows = max(int(seen.counts[-1].sum()), 1)
    score = ScoreDrift(
        psi=float(psi[-1]),
        edges=baseline.edges[-1].tolist(),
        shares=now[-1, :-1].tolist(),
        shares_in_training=then[-1, :-1].tolist(),
    )
    features = {
        feature.name: FeatureDrift(
            psi=float(psi[index]),
            missing=float(now[index, -1]),
            missing_in_training=float(then[index, -1]),
            unseen=unseen.get(feature.column, 0) / rows,
            follows_calendar=bool(baseline.follows_calendar[index]),
        )
        for index, feature in enumerate(stack.schema.features)
    }
    return Drift(score=score, features=features)

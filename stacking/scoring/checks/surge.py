"""Checks for faults that no column shows alone, by the scores and by the ties between columns.

A wave of fraud or a sale raises the share of rows above the threshold too. So a surge stops a night
only if the table shows a cause, or if it takes in so many rows that nobody could review them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stacking.features.kinds import kind_of
from stacking.metrics.correlations import rank_correlations
from stacking.model.records import Array
from stacking.model.schema import Baseline
from stacking.model.stack import Stack
from stacking.scoring.checks import Finding
from stacking.scoring.evidence import RowSample

FEWEST_ROWS = 200
FEWEST_EXTRA_POSITIVES = 50
SURGE = 3  # times the usual share of rows above the threshold
FLOOD = 10
LEAST_FLOOD_SHARE = 0.3  # of all rows
STRONG_TIE = 0.5  # a rank correlation
MOST_LEFT_OF_LOST_TIE = 0.25
LEAST_LOOSENING = 0.08
GROSS_LOOSENING = 0.15
BEYOND_ANY_WAVE = 0.25  # of loosening, which a wave would need a sixth of all rows for
CLOSE_TIE = 0.9
NOISE = 3  # standard errors
MOST_MODE_SHARE = 0.5  # the ties of a column that is mostly one value hang on a few rows


@dataclass
class _Tie:
    """The rank correlation of two features, signed so that it was positive in training."""

    columns: tuple[str, str]
    then: float
    now: float

    @property
    def loosening(self) -> float:
        return self.then - self.now

    @property
    def is_lost(self) -> bool:
        if self.then >= CLOSE_TIE:
            return self.loosening >= GROSS_LOOSENING
        return self.now <= MOST_LEFT_OF_LOST_TIE * self.then

    def __str__(self) -> str:
        first, second = self.columns
        return (
            f"Columns {first!r} and {second!r} go together less than in training: their "
            f"correlation has fallen from {self.then:.2f} to {self.now:.2f}. "
            "Has one slipped against its rows, or do some rows have other values in it?"
        )


def _loosened_ties(stack: Stack, baseline: Baseline, x: Array, least: float) -> list[_Tie]:
    """Strong ties that are now at least twice as far from perfect, or lost. The worst is first."""
    if baseline.correlations is None or x.shape[1] < FEWEST_ROWS:
        return []
    features = stack.schema.features
    anchors = np.array(baseline.anchors, int)
    is_steady = np.array([kind_of(feature).is_quantity for feature in features])
    is_steady &= ~baseline.follows_calendar[:-1] & (baseline.mode_shares[:-1] <= MOST_MODE_SHARE)
    is_steady &= np.isnan(x).mean(axis=1) <= baseline.shares[:-1, -1] + LEAST_LOOSENING
    is_watched = is_steady[anchors] & np.array(list(map(baseline.is_leaned_on, anchors)), bool)
    then = np.abs(baseline.correlations)
    now = rank_correlations(x, anchors) * np.sign(baseline.correlations)
    is_loosened = np.outer(is_steady, is_watched) & (then >= STRONG_TIE)
    is_loosened &= then - now >= np.maximum(least, NOISE * (1 - now**2) / np.sqrt(x.shape[1]))
    is_loosened &= then - now >= np.minimum(1 - then, (1 - MOST_LEFT_OF_LOST_TIE) * then)
    ties = [
        _Tie(
            columns=(features[anchors[place]].column, features[index].column),
            then=then[index, place],
            now=now[index, place],
        )
        for index, place in np.argwhere(is_loosened)
    ]
    return sorted(ties, key=lambda tie: tie.now / tie.then)


def _ties_that_no_wave_explains(stack: Stack, baseline: Baseline, sample: RowSample) -> list[_Tie]:
    """A wave of fraud loosens ties too, but mostly through rows that are above the threshold."""
    ties = _loosened_ties(stack, baseline, sample.x, LEAST_LOOSENING)
    if not ties or stack.schema.task != "binary":
        return ties
    ordinary = sample.x[:, sample.scores < stack.threshold]
    # The worst of the faulty rows are above the threshold too, so less is asked of the others.
    of_ordinary = _loosened_ties(stack, baseline, ordinary, LEAST_LOOSENING / 2)
    also_there = {tie.columns for tie in of_ordinary}
    return [tie for tie in ties if tie.columns in also_there or tie.loosening >= BEYOND_ANY_WAVE]


def _usual_positive_share(stack: Stack, baseline: Baseline) -> float:
    """Or, for a model that did not keep it, the most that it can have been."""
    if baseline.positive_share is not None:
        return baseline.positive_share
    first_bin = np.searchsorted(baseline.edges[-1], stack.threshold)
    return float(baseline.shares[-1, first_bin:-1].sum())


def check_surge(stack: Stack, sample: RowSample, *, rows: int, positives: int) -> Iterator[Finding]:
    """`sample` is of the night's `rows`, of which `positives` are above the threshold."""
    baseline = stack.baseline
    assert baseline is not None
    usual = _usual_positive_share(stack, baseline)
    expected = usual * rows
    is_surge = positives >= max(SURGE * expected, expected + FEWEST_EXTRA_POSITIVES)
    surge = (
        f"{positives / max(rows, 1):.1%} of its rows score above the threshold, "
        f"where training leads us to expect {usual:.1%}."
    )
    ties = _ties_that_no_wave_explains(stack, baseline, sample)
    if ties and is_surge:
        yield Finding(check="misaligned", finding=f"{surge} {ties[0]}")
    elif lost := [tie for tie in ties if tie.is_lost]:
        yield Finding(check="misaligned", finding=str(lost[0]))
    elif is_surge and positives >= max(FLOOD * expected, LEAST_FLOOD_SHARE * rows):
        yield Finding(check="flood", finding=f"{surge} Is a column wrong in many of the rows?")

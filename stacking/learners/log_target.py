"""Fit the logs of a skewed target, and map predictions back to its mean."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from stacking.model.form import Form
from stacking.model.outputs import Exponential
from stacking.model.records import Array
from stacking.steps.inner_splits import cross_validation_splits
from stacking.steps.step import FitRows

HEAVY_SKEWNESS = 1.0
LOW_QUANTILE = 0.05
HEADROOM = np.log(2)  # above the largest log, for a trend
FEWEST_TRIAL_ROWS = 30


def is_skewed(y: Array) -> bool:
    """Whether it is never negative, and has a heavy right tail."""
    if y.min() < 0 or not np.ptp(y):
        return False
    standardized = (y - y.mean()) / y.std()
    return bool(np.mean(standardized**3) > HEAVY_SKEWNESS)


def on_log_scale(rows: FitRows) -> tuple[FitRows, float]:
    """The rows with log(y + offset) as their target, and the offset.

    That lifts the least value to a typical small one, so that in any unit 0 is no outlier.
    """
    small_value = np.quantile(rows.y[rows.y > 0], LOW_QUANTILE)
    offset = float(small_value - rows.y.min())
    return replace(rows, y=np.log(rows.y + offset)), offset


def fit_inverse(
    log_rows: FitRows,
    offset: float,
    *,
    form: Form,
    fit_trial: Callable[[FitRows], Form],
    gap: float,
) -> Exponential:
    """Scale the predictions of `form` so that they add up to the target, on rows that are new.

    On its own rows a flexible learner shows hardly any bias. So a trial on each half of the rows
    predicts the other, unless they are too few.
    """
    trials = [
        (fit_trial(_as_whole_fit(log_rows.take(fitted))), log_rows.take(held_out))
        for fitted, held_out in cross_validation_splits(log_rows, 2, gap)
        if min(len(fitted), len(held_out)) >= FEWEST_TRIAL_ROWS
    ]
    ceiling = float(log_rows.y.max() + HEADROOM)
    unscaled = Exponential(offset=0, factor=1, ceiling=ceiling)
    actual = 0.0
    predicted = 0.0
    for trial, rows in trials or [(form, log_rows)]:
        weights = rows.weights_or_ones()
        actual += weights @ np.exp(rows.y)
        predicted += weights @ unscaled.apply(trial.apply(np.ascontiguousarray(rows.x)))[0]
    return Exponential(offset=offset, factor=float(actual / predicted), ceiling=ceiling)


def _as_whole_fit(rows: FitRows) -> FitRows:
    """Spread the rows' places from 0 to 1 again, since the trial makes inner splits of its own."""
    return replace(rows, inner=np.searchsorted(np.sort(rows.inner), rows.inner) / len(rows.inner))

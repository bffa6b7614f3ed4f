"""The default meta model: non-negative weights on the learners' logits, then a calibration."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from stacking.learners.combiner import Combiner
from stacking.learners.learner import FitSetting, FittedLearner
from stacking.model.form import log_sum_exp, sigmoid
from stacking.model.outputs import SUREST, Blend, damped, learner_probabilities
from stacking.model.records import Array
from stacking.steps.step import FitRows

# Precisions of normal priors, so that they matter less the more rows there are.
WEIGHT_PRECISION = 25.0
SLOPE_PRECISION = 25.0
FIXED = 1e9
LEAST_WEIGHT = 0.03  # a learner with a smaller share is dropped, and never scored
LEAST_SLOPE = 0.1
PIECES = 5  # of the calibration curve
HIGHEST_FLOOR = 0.02
TRUSTED_LOGITS = range(1, 12)
LEAST_EVIDENCE = 8  # in the sum of the log losses, that a learner is too sure


class Weights(Combiner):
    def _fit(self, rows: FitRows, setting: FitSetting) -> FittedLearner:
        blend = _equal_blend(rows, setting.input_kinds)
        if rows.classes == 2:
            ranges = [_trusted_range(logits, rows) for [logits] in blend.margins(rows.x)]
            blend = replace(blend, trusted=np.array(ranges))
        margins = blend.margins(rows.x)
        blend = _weighted(blend, margins, rows)
        if rows.classes == 2:
            blend = _calibrated(blend, margins, rows)
        link = "margin" if rows.classes else "value"
        return FittedLearner(blend, link, np.arange(rows.classes))


def _equal_blend(rows: FitRows, kinds: list[str]) -> Blend:
    """A blend that knows how to read each learner's output, and is yet to be weighted."""
    bounds = None
    if rows.classes:
        by_learner = learner_probabilities(rows.x, kinds).reshape(len(kinds), -1)
        bounds = np.array([(_floor(shares), 1 - _floor(1 - shares)) for shares in by_learner])
    return Blend(
        kinds,
        bounds,
        weights=np.full(len(kinds), 1 / len(kinds)),
        intercepts=np.zeros(0),
        knots=np.zeros(0),
        slopes=np.ones(1),
    )


def _floor(probabilities: Array) -> float:
    """A forest's 0 means "below its smallest vote", not "impossible", so it is raised to that."""
    is_zero = probabilities < 1e-6  # a forest sums in single precision
    if is_zero.mean() < 0.002:
        return SUREST
    if is_zero.all():
        return HIGHEST_FLOOR
    small_vote = np.quantile(probabilities[~is_zero], 0.05)
    return float(np.clip(small_vote / 2, SUREST, HIGHEST_FLOOR))


def _trusted_range(logits: Array, rows: FitRows) -> tuple[float, float]:
    """A net can be all but certain of an odd row, and wrong. That would lift it to the very top."""
    # A learner whose rows were resampled is too sure of all of them, which the blend mends anyway.
    _, [shift] = _fit_linear(logits[None, None], rows, prior=1, precision=FIXED, least=0)
    weights = rows.relative_weights()
    low = -_most_trusted(-(logits + shift), 1 - rows.y, weights)
    high = _most_trusted(logits + shift, rows.y, weights)
    return low - shift, high - shift


def _most_trusted(logits: Array, y: Array, weights: Array) -> float:
    is_sure = logits > TRUSTED_LOGITS[0]
    sure = logits[is_sure]

    def loss(limit: float) -> float:
        margins = damped(sure, -np.inf, limit)
        return float((np.logaddexp(0, margins) - margins * y[is_sure]) @ weights[is_sure])

    best = min(TRUSTED_LOGITS, key=loss)
    return float(best) if loss(best) < loss(np.inf) - LEAST_EVIDENCE else np.inf


def _weighted(blend: Blend, margins: Array, rows: FitRows) -> Blend:
    """Fit weights that are shrunk towards equal, and again without the learners that get little."""
    kept = np.arange(len(margins))
    while True:
        kept_weights, intercepts = _fit_linear(
            margins[kept], rows, prior=1 / len(kept), precision=WEIGHT_PRECISION, least=0
        )
        matters = kept_weights >= min(LEAST_WEIGHT * kept_weights.sum(), kept_weights.max())
        if matters.all():
            break
        kept = kept[matters]
    weights = np.zeros(len(margins))
    weights[kept] = kept_weights
    return replace(blend, weights=weights, intercepts=intercepts)


def _calibrated(blend: Blend, margins: Array, rows: FitRows) -> Blend:
    """Add a rising curve of straight pieces, which bends where the rows say most about it."""
    total = blend.weights @ margins[:, 0]
    shares = sigmoid(total + blend.intercepts)
    order = np.argsort(total)
    information = np.cumsum((shares * (1 - shares))[order])
    bends = np.searchsorted(information, information[-1] * np.arange(1, PIECES) / PIECES)
    blend = replace(blend, knots=np.unique(total[order][bends]))
    pieces = blend.pieces(total[None])[:, None]
    slopes, intercepts = _fit_linear(
        pieces, rows, prior=1, precision=SLOPE_PRECISION, least=LEAST_SLOPE
    )
    return replace(blend, slopes=slopes, intercepts=intercepts)


def _losses(totals: Array, targets: Array, classes: int) -> tuple[Array, Array]:
    """Each row's loss, and its derivatives by `totals`, which is (outputs, rows)."""
    if not classes:
        errors = totals - targets
        return errors[0] ** 2 / 2, errors
    if len(totals) == 1:
        shares = sigmoid(totals)
        losses = np.maximum(totals[0], -700) * (1 - targets[0]) - np.log(shares[0])
        return losses, shares - targets
    normaliser = log_sum_exp(totals, axis=0)
    losses = normaliser - (totals * targets).sum(axis=0)
    return losses, np.exp(totals - normaliser) - targets


def _fit_linear(
    terms: Array, rows: FitRows, *, prior: float, precision: float, least: float
) -> tuple[Array, Array]:
    """A coefficient for each of `terms`, (terms, outputs, rows), and an intercept for each output.

    The coefficients are at least `least`, and have a normal prior around `prior`.
    """
    term_count, outputs, row_count = terms.shape
    targets = rows.y[None].astype(float)
    if outputs > 1:
        targets = (rows.y == np.arange(outputs)[:, None]).astype(float)
    prior_totals = prior * terms.sum(axis=0)
    row_weights = rows.relative_weights()
    if not rows.classes:  # so that the prior counts the same in any unit of the target
        row_weights = row_weights / (np.mean((prior_totals - targets) ** 2) or 1)

    # Centring and scaling the terms by the loss's curvature makes the problem well conditioned.
    curvature = row_weights
    if rows.classes == 2:
        curvature = row_weights * (sigmoid(prior_totals[0]) * sigmoid(-prior_totals[0]))
    centres = terms @ curvature / curvature.sum()
    centred = (terms - centres[:, :, None]).reshape(term_count, -1)
    offsets = prior * centres.sum(axis=0)
    term_curvatures = centred**2 @ np.tile(curvature, outputs) + precision
    intercept_curvatures = np.full(outputs, curvature.sum() + 1e-9)
    units = 1 / np.sqrt(np.concatenate([term_curvatures, intercept_curvatures]))

    def loss_and_gradient(scaled: Array) -> tuple[float, Array]:
        coefficients, intercepts = np.split(scaled * units, [term_count])
        totals = (coefficients @ centred).reshape(outputs, row_count)
        losses, errors = _losses(totals + (intercepts + offsets)[:, None], targets, rows.classes)
        errors *= row_weights
        from_prior = coefficients - prior
        loss = losses @ row_weights + precision * np.sum(from_prior**2) / 2
        by_coefficient = centred @ errors.ravel() + precision * from_prior
        return loss, np.concatenate([by_coefficient, errors.sum(axis=1)]) * units

    start = np.concatenate([np.full(term_count, prior), np.zeros(outputs)])
    lowest = np.concatenate([np.full(term_count, least), np.full(outputs, -np.inf)])
    result = minimize(
        loss_and_gradient,
        start / units,
        jac=True,
        method="L-BFGS-B",
        bounds=[(bound, None) for bound in lowest / units],
        options={"gtol": 1e-3, "ftol": 1e-12},
    )
    coefficients, intercepts = np.split(result.x * units, [term_count])
    return coefficients, intercepts + offsets - coefficients @ centres

"""The default meta model: non-negative weights on the learners' logits, shrunk towards equal, then calibrated."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from stacking.model.form import log_sum_exp, sigmoid
from stacking.model.outputs import SUREST, Blend, learner_probabilities
from stacking.model.records import Array
from stacking.steps.step import FitRows

# Precisions of normal priors, so that they matter less the more rows there are.
WEIGHT_PRECISION = 25.0
SLOPE_PRECISION = 25.0
LEAST_WEIGHT = 0.03  # a learner with a smaller share is dropped, and never scored
LEAST_SLOPE = 0.1


def _bounds(probabilities: Array) -> Array:
    """A forest's 0 means "below its smallest vote", not "impossible", so it is moved to its usual small votes."""

    def floor(values: Array) -> float:
        is_zero = values < 1e-6  # a forest sums in single precision
        if is_zero.mean() < 0.002:
            return SUREST
        return (
            float(np.clip(np.quantile(values[~is_zero], 0.05) / 2, SUREST, 0.02))
            if not is_zero.all()
            else 0.02
        )

    return np.array(
        [
            (floor(each), 1 - floor(1 - each))
            for each in probabilities.reshape(len(probabilities), -1)
        ]
    )


def _fit_linear(
    terms: Array, rows: FitRows, prior: float, precision: float, least: float
) -> tuple[Array, Array]:
    """A weight for each of `terms` (terms, outputs, rows), and an intercept for each output."""
    count, outputs, size = terms.shape
    weights = np.ones(size) if rows.weights is None else rows.weights / rows.weights.mean()
    start = prior * terms.sum(axis=0)
    targets = (rows.y[None] if outputs == 1 else rows.y == np.arange(outputs)[:, None]).astype(
        float
    )
    # Centring the terms where the loss is most curved makes the problem well conditioned.
    if not rows.classes:
        weights = weights / (np.mean((start - targets) ** 2) or 1)
    curvature = weights * (sigmoid(start[0]) * sigmoid(-start[0]) if rows.classes == 2 else 1)
    centres = terms @ curvature / curvature.sum()
    flat = (terms - centres[:, :, None]).reshape(count, -1)
    units = 1 / np.sqrt(
        np.r_[
            (flat**2) @ np.tile(curvature, outputs) + precision, [curvature.sum() + 1e-9] * outputs
        ]
    )
    offsets = prior * centres.sum(axis=0)

    def loss(scaled: Array) -> tuple[float, Array]:
        own, intercepts = np.split(scaled * units, [count])
        total = (own @ flat).reshape(outputs, size) + (intercepts + offsets)[:, None]
        if not rows.classes:
            losses, errors = (total[0] - targets[0]) ** 2 / 2, total - targets
        elif outputs == 1:
            shares = sigmoid(total)
            losses, errors = (
                np.maximum(total[0], -700) * (1 - targets[0]) - np.log(shares[0]),
                shares - targets,
            )
        else:
            normaliser = log_sum_exp(total, axis=0)
            losses, errors = (
                normaliser - (total * targets).sum(axis=0),
                np.exp(total - normaliser) - targets,
            )
        errors *= weights
        gradient = np.r_[flat @ errors.ravel() + precision * (own - prior), errors.sum(axis=1)]
        return losses @ weights + precision * np.sum((own - prior) ** 2) / 2, gradient * units

    bounds = [(least / unit, None) for unit in units[:count]] + [(None, None)] * outputs
    first = np.r_[[prior] * count, [0] * outputs] / units
    best = minimize(
        loss,
        first,
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options={"gtol": 1e-3, "ftol": 1e-12},
    ).x
    own, intercepts = np.split(best * units, [count])
    return own, intercepts + offsets - own @ centres


def fit_blend(rows: FitRows, kinds: list[str]) -> Blend:
    bounds = _bounds(learner_probabilities(rows.x, kinds)) if rows.classes else None
    blend = Blend(kinds, bounds, np.zeros(len(kinds)), np.zeros(0), np.zeros(0), np.ones(1))
    margins, kept = blend.margins(rows.x), np.arange(len(kinds))
    while True:
        weights, blend.intercepts = _fit_linear(
            margins[kept], rows, 1 / len(kept), WEIGHT_PRECISION, 0
        )
        if (matters := weights >= min(LEAST_WEIGHT * weights.sum(), weights.max())).all():
            break
        kept = kept[matters]
    blend.weights[kept] = weights
    if rows.classes != 2:
        return blend
    total = blend.weights @ margins[:, 0]
    shares, order = sigmoid(total + blend.intercepts), np.argsort(total)
    # The curve bends where the rows say most about it.
    information = np.cumsum((shares * (1 - shares))[order])
    blend = replace(
        blend,
        knots=np.unique(
            total[order][np.searchsorted(information, information[-1] * np.r_[1:5] / 5)]
        ),
    )
    blend.slopes, blend.intercepts = _fit_linear(
        blend.pieces(total[None])[:, None], rows, 1, SLOPE_PRECISION, LEAST_SLOPE
    )
    return blend

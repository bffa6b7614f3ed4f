"""Fit a Gaussian mixture.

Segments need tens of thousands of small fits, where a library's overhead would dominate.
"""

from typing import NamedTuple

import numpy as np

from stacking.model.form import compiled, for_kernel, log_sum_exp
from stacking.model.records import Array

TOLERANCE = 1e-3  # of the mean log-likelihood
MOST_STEPS = 100


class Components(NamedTuple):
    """As `Gaussians.of` takes them."""

    means: Array  # (components, columns)
    factors: Array  # (components, columns, columns) of the precisions
    log_weights: Array  # (components,)


def cluster(x: Array, count: int, random: np.random.Generator) -> Array:
    """(count, rows) of 0 and 1: k-means of `x`, (rows, columns), from a random split."""
    labels = random.integers(count, size=len(x))
    for _ in range(MOST_STEPS):
        members = (labels == np.arange(count)[:, None]).astype(float)
        centres = members @ x / np.maximum(members.sum(axis=1), 1)[:, None]
        nearest = ((centres**2).sum(axis=1) - 2 * x @ centres.T).argmin(axis=1)
        if (nearest == labels).all():
            break
        labels = nearest
    return members


@compiled
def _covariance(x: Array, mean: Array, shares: Array) -> Array:
    weighted, kept = np.empty_like(x), 0
    for row in range(len(x)):
        if shares[row] > 1e-16:  # most rows belong elsewhere
            root = np.sqrt(shares[row])
            for column in range(len(mean)):
                weighted[kept, column] = (x[row, column] - mean[column]) * root
            kept += 1
    return weighted[:kept].T @ weighted[:kept]


@compiled
def _whiten(covariance: Array, ridge: float, out: Array) -> None:
    """The inverse of the Cholesky factor, by elimination with the identity at the side."""
    size = len(covariance)
    both = np.zeros((size, 2 * size))
    for row in range(size):
        for column in range(size):
            both[row, column] = covariance[row, column]
        both[row, row] += ridge
        both[row, size + row] = 1
    for pivot in range(size):
        if not both[pivot, pivot] > 0:
            raise ValueError("a covariance is singular: raise reg_covar")
        scale, source = 1 / np.sqrt(both[pivot, pivot]), both[pivot, pivot + 1 : pivot + 1 + size]
        for column in range(size):
            source[column] *= scale
        for row in range(pivot + 1, size):
            factor, target = both[pivot, row], both[row, pivot + 1 :]
            for column in range(size):
                target[column] -= factor * source[column]
        for column in range(size):
            out[pivot, column] = both[pivot, size + column]


@compiled
def _maximise(
    x: Array,
    columns: Array,
    shares: Array,
    ridge: float,
    means: Array,
    whiteners: Array,
    densities: Array,
) -> None:
    """Fit each component to its shares of the rows, and give log-densities, less a constant."""
    for component in range(len(shares)):
        mean, whitener, own = means[component], whiteners[component], densities[component]
        _whiten(_covariance(x, mean, shares[component]), ridge, whitener)
        whitened = whitener @ columns
        own[:] = 0
        for column in range(len(mean)):
            shift, scale = 0.0, np.log(whitener[column, column])
            for other in range(column + 1):
                shift += whitener[column, other] * mean[other]
            for row in range(len(x)):
                own[row] += scale - (whitened[column, row] - shift) ** 2 / 2


def fit_mixture(x: Array, responsibilities: Array, reg_covar: float) -> Components:
    """Expectation-maximisation, with the steps and the stopping rule of scikit-learn's.

    `x` is (rows, columns), and the `responsibilities` to start from are (components, rows).
    """
    centre = x.mean(axis=0)
    x = for_kernel(x - centre)
    columns = x.T.copy()
    densities = np.empty(responsibilities.shape)
    whiteners = np.empty((len(densities), len(centre), len(centre)))
    last_likelihood = -np.inf
    for _ in range(MOST_STEPS):
        sizes = responsibilities.sum(axis=1, keepdims=True) + 1e-14
        shares = for_kernel(responsibilities / sizes)
        log_weights = np.log(sizes / len(x))
        means = shares @ x
        _maximise(x, columns, shares, float(reg_covar), means, whiteners, densities)

        densities += log_weights
        totals = log_sum_exp(densities, axis=0)
        responsibilities = np.exp(densities - totals)
        likelihood = totals.mean()
        if abs(likelihood - last_likelihood) < TOLERANCE:
            break
        last_likelihood = likelihood
    return Components(means + centre, whiteners.transpose(0, 2, 1), log_weights[:, 0])

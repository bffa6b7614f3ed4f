"""Fit a Gaussian mixture. Segments need tens of thousands of small fits, where a library's overhead would dominate."""

import numpy as np

from stacking.model.form import compiled, for_kernel, log_sum_exp
from stacking.model.records import Array

TOLERANCE = 1e-3  # of the mean log-likelihood
MOST_STEPS = 100

Mixture = tuple[
    Array, Array, Array
]  # as `Gaussians.of` takes them: means, factors of the precisions, log-weights


def cluster(x: Array, count: int, random: np.random.Generator) -> Array:
    """(count, rows) of 0 and 1: k-means from the means of a random split."""
    labels = random.integers(count, size=len(x))
    for _ in range(MOST_STEPS):
        members = (labels == np.arange(count)[:, None]).astype(float)
        centres = members @ x / np.maximum(members.sum(axis=1), 1)[:, None]
        previous, labels = labels, ((centres**2).sum(axis=1) - 2 * x @ centres.T).argmin(axis=1)
        if (labels == previous).all():
            break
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
    """The inverse of the Cholesky factor, by elimination on the covariance with the identity beside it."""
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
    """Fit each component to its shares of the rows, and give each row's log-density under it, less a constant."""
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


def fit_mixture(x: Array, responsibilities: Array, reg_covar: float) -> Mixture:
    """Expectation-maximisation, with the steps and the stopping rule of scikit-learn's."""
    centre, likelihood = x.mean(axis=0), -np.inf
    x = for_kernel(x - centre)
    columns, densities = x.T.copy(), np.empty(responsibilities.shape)
    whiteners = np.empty((len(densities), len(centre), len(centre)))
    for _ in range(MOST_STEPS):
        sizes = responsibilities.sum(axis=1, keepdims=True) + 1e-14
        shares, log_weights = for_kernel(responsibilities / sizes), np.log(sizes / len(x))
        _maximise(x, columns, shares, float(reg_covar), means := shares @ x, whiteners, densities)
        densities += log_weights
        totals = log_sum_exp(densities, axis=0)
        responsibilities, previous, likelihood = (
            np.exp(densities - totals),
            likelihood,
            totals.mean(),
        )
        if abs(likelihood - previous) < TOLERANCE:
            break
    return means + centre, whiteners.transpose(0, 2, 1), log_weights[:, 0]

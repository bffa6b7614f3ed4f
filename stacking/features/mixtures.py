"""Fit a Gaussian mixture. Segments need tens of thousands of small fits."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from stacking.model.form import log_sum_exp
from stacking.model.records import Array

TOLERANCE = 1e-3  # of the mean log-likelihood
MOST_STEPS = 100

Mixture = tuple[Array, Array, Array]  # as `Gaussians.of` takes them: means, factors of the precisions, log-weights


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


def fit_mixture(x: Array, responsibilities: Array, reg_covar: float) -> Mixture:
    """Expectation-maximisation as scikit-learn does it, less the overhead that dominates a fit of 200 rows."""
    ridge, likelihood = reg_covar * np.eye(x.shape[1]), -np.inf
    for _ in range(MOST_STEPS):
        sizes = responsibilities.sum(axis=1) + 1e-14
        means, log_weights = responsibilities @ x / sizes[:, None], np.log(sizes / len(x))
        factors, densities = np.empty((len(sizes), *ridge.shape)), np.empty(responsibilities.shape)
        for component, (mean, shares) in enumerate(zip(means, responsibilities / sizes[:, None], strict=True)):
            centred, matter = x - mean, np.flatnonzero(shares > 1e-16)  # most rows belong elsewhere
            weighted = centred[matter] * np.sqrt(shares[matter])[:, None]
            root, failed = dpotrf(weighted.T @ weighted + ridge)
            if failed:
                raise ValueError("a covariance is singular: raise reg_covar")
            factors[component] = factor = dtrtri(root)[0]
            whitened = centred @ factor
            densities[component] = np.log(factor.diagonal()).sum() - np.einsum("rc,rc->r", whitened, whitened) / 2
        densities += log_weights[:, None]
        totals = log_sum_exp(densities, axis=0)
        responsibilities, previous, likelihood = np.exp(densities - totals), likelihood, totals.mean()
        if abs(likelihood - previous) < TOLERANCE:
            break
    return means, factors, log_weights

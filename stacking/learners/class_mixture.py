"""A regularised Gaussian mixture for each class."""

from typing import Any, Self

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from sklearn.base import BaseEstimator, ClassifierMixin

from stacking.learners.converted import Converted
from stacking.model.form import log_sum_exp, softmax
from stacking.model.gaussians import ClassDensities, Gaussians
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
            centred = x - mean
            root, failed = dpotrf((centred.T * shares) @ centred + ridge)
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


class ClassMixture(ClassifierMixin, BaseEstimator):
    """Averages the log-densities of `n_init` starts, since no one start finds the clusters reliably."""

    def __init__(
        self, n_components: int = 3, reg_covar: float = 0.2, n_init: int = 4, random_state: Any = None
    ) -> None:
        self.n_components = n_components
        self.reg_covar = reg_covar
        self.n_init = n_init
        self.random_state = random_state

    def fit(self, X: Array, y: Array) -> Self:
        self.classes_, random, mixtures = np.unique(y), np.random.default_rng(self.random_state), []
        for rows in [X[y == label] for label in self.classes_] * self.n_init:
            start = cluster(rows - rows.mean(axis=0), self.n_components, random)
            means, factors, log_weights = fit_mixture(rows, start, self.reg_covar)
            mixtures.append((means, factors, log_weights + np.log(len(rows) / len(y))))
        gaussians = Gaussians.of(*map(np.concatenate, zip(*mixtures, strict=True)))
        self.form_ = ClassDensities(gaussians, self.n_init, self.n_components)
        return self

    def predict_proba(self, X: Array) -> Array:
        return softmax(self.form_.apply(X.T)).T

    def predict(self, X: Array) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def as_form(self) -> Converted:
        return Converted(self.form_, "margin")

"""The peers of our scorer: our fitted stack as library objects, and a like StackingClassifier."""

from collections import defaultdict
from unittest import mock

import numpy as np
from lightgbm import LGBMClassifier
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import ExtraTreesClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from stacking import StackClassifier
from stacking.learners.estimator import EstimatorLearner
from stacking.learners.families.histogram_forest import HistogramForestClassifier
from stacking.model.generated import without_unused
from stacking.steps.chain import apply_forms


class ThroughLibraries(ClassifierMixin, BaseEstimator):
    """Only the learners use their libraries. It keeps our quick steps, and skips what we skip."""

    def __init__(self, chains, meta):
        self.chains = chains
        self.meta = meta
        self.classes_ = np.arange(2)

    def fit(self, X, y):
        raise NotImplementedError("it is made of fitted parts")

    def predict_proba(self, X):
        outputs = np.zeros((len(self.meta.weights), len(X)))
        for steps, members in self.chains.items():
            x = np.ascontiguousarray(apply_forms(steps, np.asarray(X).T.copy()).T)
            for learner, estimator, shift, share in members:
                scores = estimator.predict_proba(x)[:, 1]
                outputs[learner] += share * expit(logit(scores) + shift)
        scores = expit(self.meta.apply(outputs)[0])
        return np.column_stack([1 - scores, scores])


class _OwnForm:
    """The net has no library, so it keeps our kernel."""

    def __init__(self, form):
        self.form = form

    def predict_proba(self, x):
        scores = expit(self.form.apply(x.T)[0])
        return np.column_stack([1 - scores, scores])


def fit_with_libraries(x, y):
    """Our default stack, and the same fits as the libraries made them."""
    estimators = {}
    unpruned = {}
    to_form = EstimatorLearner.to_form.__func__

    def remember(family, estimator, x, y, classifies, frame=None):
        converted = to_form(family, estimator, x, y, classifies, frame)
        estimators[converted.form] = estimator
        return converted

    def remember_unpruned(steps, form, width):
        """A library reads every generated feature, used or not."""
        kept_steps, kept_form = without_unused(steps, form, width)
        unpruned[kept_form] = steps, form
        return kept_steps, kept_form

    with (
        mock.patch.object(EstimatorLearner, "to_form", classmethod(remember)),
        mock.patch("stacking.training.fitter.without_unused", remember_unpruned),
    ):
        ours = StackClassifier(threshold="f1").fit(x, y)
    first, meta = ours.model_.stack.levels
    chains = defaultdict(list)
    for fit in first.fits:
        if meta.fits[0].form.weights[fit.learner]:
            steps, form = unpruned[fit.form]
            if form is fit.form:
                steps = fit.steps  # these are shared among the fits
            estimator = estimators.get(form) or _OwnForm(form)
            share = len(first.learners) / len(first.fits)
            chains[tuple(steps)].append(
                (fit.learner, estimator, fit.shifts[1] - fit.shifts[0], share)
            )
    return ours, ThroughLibraries(dict(chains), meta.fits[0].form)


def _like(fits):
    """An unfitted learner like those of the folds, with the rounds that early stopping chose."""
    first = fits[0]
    if isinstance(first, LGBMClassifier):
        rounds = round(np.mean([fit.booster_.num_trees() for fit in fits]))
        return LGBMClassifier(**first.get_params() | {"n_estimators": rounds})
    if isinstance(first, HistogramForestClassifier | ExtraTreesClassifier):
        return clone(first)
    if isinstance(first, _OwnForm):
        return make_pipeline(StandardScaler(), MLPClassifier((64, 32), max_iter=10))
    return make_pipeline(StandardScaler(), LogisticRegression())


def fit_like_learners(same, x, y):
    """One refit of each learner that we score, on as many rows."""
    by_learner = defaultdict(list)
    for members in same.chains.values():
        for learner, estimator, *_ in members:
            by_learner[learner].append(estimator)
    learners = [(str(index), _like(fits)) for index, fits in enumerate(by_learner.values())]
    rows = (y == 1) | (np.random.default_rng(0).random(len(y)) < 25_000 / len(y))
    return StackingClassifier(learners, cv=2).fit(x[rows], y[rows])

"""Small problems, and the outputs of forms and of libraries in one shape: (outputs, rows)."""

import numpy as np
from scipy.special import expit, softmax

from stacking.learners.catalogue import build_learner, family_of
from stacking.learners.learner import FitSetting
from stacking.model.fit import Bank, Fit
from stacking.model.records import pack, unpack
from stacking.recipes.recipe import LearnerSpec
from stacking.steps.step import Columns, FitRows

SETTING = FitSetting(seed=0, input_kinds=[], gap=0, is_one_of_many=False)
TINY = 1e-35  # LightGBM reads anything this small as 0
ODD_VALUES = [np.nan, np.inf, -np.inf, 0, TINY, -TINY, -float(np.float32(TINY))]
ODD_VALUES += [-0.5, -1, 0.5, 999, 3e9]


def problem(classes, rows=400, seed=0):
    """`x` is (rows, 5). With no classes it is a regression."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 5))
    signal = x[:, 0] + x[:, 1] * x[:, 2] + random.normal(size=rows) / 2
    if not classes:
        return x, signal
    return x, np.argsort(np.argsort(signal)) * classes // rows


def fit_rows(x, y, classes, **fields):
    columns = Columns.numbered("x", x.shape[1])
    return FitRows(x.T.copy(), columns, y, classes, np.linspace(0, 1, len(y)), **fields)


def small_learner(family, classes, params=None, **spec):
    """One that fits at once, with the seed that `SETTING` would give it."""
    plain = build_learner(LearnerSpec(learner=family), family, classifies=classes > 0)
    small = {"n_estimators": 12, "random_state": 0}
    if plain.can_stop_early() and "max_iter" in plain.estimator.get_params():
        small["max_iter"] = 30
    small = {name: value for name, value in small.items() if name in plain.parameter_names()}
    spec = LearnerSpec(learner=family, params=small | (params or {}), scale=False, **spec)
    return build_learner(spec, family, classifies=classes > 0)


def to_form(estimator, x, y, *, classifies):
    return family_of(estimator).to_form(estimator, x, y, classifies)


def as_fit(converted, classes, learner=0):
    form, link, *_ = converted
    return Fit(learner, 0, 0, [], form, link, np.arange(classes), np.zeros(classes))


def form_output(converted, x, classes):
    stored = unpack(pack(as_fit(converted, classes)))
    return Bank([stored], 1, classes, "probability").apply(x.T)


def library_output(estimator, x, classes):
    if not classes:
        return estimator.predict(x)[None]
    if hasattr(estimator, "predict_proba"):
        shares = estimator.predict_proba(x).T
        return shares[1:] if classes == 2 else shares
    decisions = estimator.decision_function(x)
    return expit(decisions)[None] if classes == 2 else softmax(decisions, axis=1).T


def awkward_rows(trees, x, random, count=2500):
    """Rows of values on, just beside and far from the thresholds."""
    columns = []
    for column in range(x.shape[1]):
        cuts = trees.thresholds[(trees.features == column) & (np.abs(trees.thresholds) < 1e30)]
        beside = [np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf), cuts.astype(np.float32)]
        usual = np.concatenate([cuts, *beside, x[:, column]])
        is_odd = random.random(count) < 0.3
        odd = random.choice(ODD_VALUES, count)
        columns.append(np.where(is_odd, odd, random.choice(usual, count)))
    return np.column_stack(columns)

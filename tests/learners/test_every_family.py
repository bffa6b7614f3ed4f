"""The contract of a family. Naming one in the catalogue puts it under these tests."""

import pickle
from dataclasses import replace

import joblib
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

from stacking.errors import InputError
from stacking.learners.catalogue import FAMILIES, build_learner, family_named, family_of
from stacking.learners.early_stopping import StopsEarly
from stacking.learners.estimator import EstimatorLearner
from stacking.model.opaque import Opaque
from stacking.model.records import digest
from stacking.model.trees import Trees
from stacking.recipes.recipe import LearnerSpec
from tests.learners.problems import (
    SETTING,
    fit_rows,
    form_output,
    library_output,
    problem,
    small_learner,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

COMBINERS = [name for name in FAMILIES if family_named(name).combines_outputs]
ESTIMATORS = [name for name in FAMILIES if issubclass(family_named(name), EstimatorLearner)]
STOPPERS = [name for name in FAMILIES if issubclass(family_named(name), StopsEarly)]
TASKS = [
    (name, classes)
    for name in ESTIMATORS
    for classes in (0, 2, 4)
    if classes or family_named(name).regressor
]


@pytest.mark.parametrize(("family", "classes"), TASKS)
def test_its_stored_form_predicts_what_its_library_does(family, classes):
    x, y = problem(classes)
    new = np.vstack([problem(classes, 300, seed=1)[0], x[:20]])
    learner = small_learner(family, classes)
    if learner.takes_missing:
        x[::7, 0] = np.nan
        new[::5, :2] = np.nan
    fitted = learner.fit(fit_rows(x, y, classes), SETTING)

    # AdaBoost's regression is a weighted median, which no sum of trees gives.
    assert isinstance(fitted.form, Opaque) == ((family, classes) == ("adaboost", 0))
    expected = library_output(clone(learner.estimator).fit(x, y), new, classes)
    tolerance = 1e-9 if isinstance(fitted.form, Trees) else 1e-5
    np.testing.assert_allclose(form_output(fitted, new, classes), expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("family", ESTIMATORS)
def test_a_fit_is_repeatable_and_leaves_no_trace(family, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    learner = small_learner(family, 2)
    rows = fit_rows(*problem(2), 2)
    before = joblib.hash([learner, rows])
    fitted = learner.fit(rows, SETTING)

    assert joblib.hash([learner, rows]) == before
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")
    on_a_worker = pickle.loads(pickle.dumps(learner))
    assert digest(on_a_worker.fit(rows, SETTING).form) == digest(fitted.form)


@pytest.mark.parametrize("family", ESTIMATORS)
def test_it_follows_weights_if_it_says_so(family):
    x, y = problem(2)
    learner = small_learner(family, 2)
    rows = fit_rows(x, y, 2, weights=np.where(y, 2.0, 1.0))
    if not learner.takes_weights:
        with pytest.raises(TypeError, match="sample_weight"):
            learner.fit(rows, SETTING)
        return
    weighted = learner.fit(rows, SETTING)
    plain = learner.fit(replace(rows, weights=None), SETTING)
    assert digest(weighted.form) != digest(plain.form)


@pytest.mark.parametrize("family", ESTIMATORS)
@pytest.mark.parametrize("present", [[1], [0, 3]])
def test_it_reports_the_classes_that_it_met(family, present):
    x, y = problem(len(present))
    rows = fit_rows(x, np.take(present, y), 4)
    assert small_learner(family, 4).fit(rows, SETTING).classes.tolist() == present


@pytest.mark.parametrize("family", ESTIMATORS)
def test_it_knows_its_own_estimator_and_parameters(family):
    assert family_of(small_learner(family, 2).estimator) is family_named(family)
    with pytest.raises(InputError, match="Learner .*: there is no parameter 'misspelt'"):
        small_learner(family, 2, {"misspelt": 1})
    if family not in STOPPERS:
        with pytest.raises(InputError, match="patience is for"):
            small_learner(family, 2, patience=3)


@pytest.mark.parametrize("family", STOPPERS)
@pytest.mark.parametrize("classes", [0, 2, 4])
def test_early_stopping_wastes_no_rows(family, classes, monkeypatch):
    learner = small_learner(family, classes, patience=3)
    second_fits = []
    fit_rounds = learner.fit_rounds

    def record(estimator, rows, rounds):
        second_fits.append((len(rows.y), rounds))
        return fit_rounds(estimator, rows, rounds)

    monkeypatch.setattr(learner, "fit_rounds", record)
    x, y = problem(classes)
    learner.fit(fit_rows(x, y, classes), SETTING)
    learner.fit(fit_rows(x, y, classes, times=np.arange(400.0)), SETTING)
    (shuffled_rows, _), (forward_rows, forward_rounds) = second_fits
    assert shuffled_rows == forward_rows == 400
    assert 3 <= forward_rounds <= learner.most_rounds(learner.estimator)


@pytest.mark.parametrize("family", STOPPERS)
def test_patience_copes_with_too_few_rows_to_validate(family):
    x, y = problem(2, rows=100)
    fitted = small_learner(family, 2, patience=3).fit(fit_rows(x, y, 2), SETTING)
    assert roc_auc_score(y, form_output(fitted, x, 2)[0]) > 0.7


@pytest.mark.parametrize("family", COMBINERS)
def test_a_combiner_keeps_what_its_learners_know(family):
    random = np.random.default_rng(0)
    y = random.integers(2, size=400)
    logits = 2 * y[:, None] - 1 + random.normal(size=(400, 3))
    learner = build_learner(LearnerSpec(learner=family), family, classifies=True)
    fitted = learner.fit(fit_rows(logits, y, 2), replace(SETTING, input_kinds=["logit"] * 3))
    assert roc_auc_score(y, form_output(fitted, logits, 2)[0]) > roc_auc_score(y, logits[:, 0])
    with pytest.raises(InputError, match="takes no parameters"):
        build_learner(LearnerSpec(learner=family, params={"C": 1}), family, classifies=True)

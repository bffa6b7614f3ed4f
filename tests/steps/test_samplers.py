"""Every sampler of imbalanced-learn is a step, and its rows keep their lineage."""

import numpy as np
import pytest
from imblearn.over_sampling import SMOTE, BorderlineSMOTE
from sklearn.base import clone

import stacking
from stacking.errors import InputError
from stacking.steps.chain import parse_step
from stacking.steps.inner_splits import validation_rows
from stacking.steps.samplers import sampler_classes
from stacking.steps.step import Columns, FitRows, Setting

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2, 200))
Y = (X[0] + RANDOM.normal(size=200) / 2 > 0.8).astype(int)
PLACES = RANDOM.permutation(200) / 200
PARAMS = {"SMOTENC": {"categorical_features": ["c"]}, "KMeansSMOTE": {"k_neighbors": 2}}
PARAMS["InstanceHardnessThreshold"] = {"cv": 2}


def rows_of(x, sizes):
    return FitRows(x, Columns(tuple("abc"[: len(x)]), sizes), Y, 2, PLACES, shifts=np.zeros(2))


@pytest.mark.parametrize("name", sampler_classes())
def test_it_takes_blanks_and_categories_and_spares_the_validation_rows(name):
    x = np.vstack([X, np.resize([0, 5, np.nan], 200)])
    x[1, ::7] = np.nan
    rows = rows_of(x, (0, 0, 6))
    step = parse_step({"step": name, "params": PARAMS.get(name, {}), "correct": True}, "Recipe")
    _, after = step.run(rows, Setting(0, 0, [0, 1], stops_early=True))

    assert set(np.nan_to_num(after.x[2])) <= {0, 5}
    assert np.isnan(after.x[1]).any()
    held_out = validation_rows(after)
    np.testing.assert_array_equal(after.x[:, held_out], x[:, validation_rows(rows)])
    if after.parents is not None:
        assert not np.isin(after.parents[:, ~held_out], after.inner[held_out]).any()
    before = np.bincount(Y[~validation_rows(rows)])
    counts = np.bincount(after.y[~held_out])
    np.testing.assert_allclose(counts * np.exp(after.shifts), before)
    assert counts.sum() <= 1.1 * step.sizes(before).sum()


@pytest.mark.parametrize("name", ["SMOTE", "ADASYN", "SMOTEENN", "NearMiss", "TomekLinks"])
def test_its_rows_are_the_librarys(name):
    sampler = sampler_classes()[name]()
    if "random_state" in sampler.get_params():
        sampler.set_params(random_state=3)
    _, after = parse_step({"step": sampler}, "").run(rows_of(X, (0, 0)), Setting(0, 0))
    x, y = clone(sampler).fit_resample(X.T, Y)
    np.testing.assert_allclose(after.x.T, x, atol=1e-12)
    np.testing.assert_array_equal(after.y, y)


def test_an_object_is_a_step_and_counts_go_by_the_users_labels():
    labels = np.take(["legit", "fraud"], Y)
    steps = [BorderlineSMOTE(sampling_strategy={"fraud": 400})]
    recipe = {"learners": [{"learner": "logistic", "steps": steps}], "meta": {"learner": "mean"}}
    predicted = stacking.StackClassifier(recipe=recipe, cv=2).fit(X.T, labels).predict(X.T)
    assert np.mean(predicted == "fraud") > 1.5 * Y.mean()


def test_samplers_that_differ_are_other_steps():
    first, same, other = (parse_step({"step": SMOTE(k_neighbors=k)}, "") for k in (2, 2, 3))
    assert first == same
    assert first != other


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"step": "TomekLink"}, "Did you mean 'TomekLinks'"),
        ({"step": "ADASYN", "params": {"n_neighbours": 3}}, "Did you mean 'n_neighbors'"),
        ({"step": "ADASYN", "n_neighbors": 3}, "in a table, `params`"),
        ({"step": "sklearn.svm.SVC"}, "not a sampler"),
    ],
)
def test_a_mistake_is_named(table, message):
    with pytest.raises(InputError, match=message):
        parse_step(table, "Recipe")

"""The net is our own arithmetic, so its slopes and its form are checked against plain ones."""

import numpy as np
import pytest
from sklearn.metrics import r2_score

from stacking.errors import InputError
from stacking.learners.catalogue import build_learner
from stacking.learners.net.network import Architecture, Parameters, Pass
from stacking.model.kernels.embedding import place_among_knots
from stacking.model.records import digest, pack, unpack
from stacking.recipes.recipe import LearnerSpec
from tests.learners.problems import SETTING, fit_rows, form_output, problem

ROWS = 16


def net(classes, **params):
    spec = LearnerSpec(learner="net", params={"hidden": [32, 16], "min_steps": 200} | params)
    return build_learner(spec, "net", classifies=classes > 0)


@pytest.fixture
def small():
    """Random parameters, rows, and a function that passes those forward with no dropout."""
    random = np.random.default_rng(0)
    knots = np.array([[-1, 0, 0.5, 1], [-2, 1, 1, 1.0]])
    architecture = Architecture(3, np.array([0, 2]), knots, dimensions=2, hidden=(5, 4), outputs=2)
    parameters = Parameters(architecture)
    parameters.flat[:] = random.normal(size=len(parameters.flat))
    x = random.normal(size=(3, ROWS))
    places = place_among_knots(x, architecture.embedded, knots)
    masks = [np.ones(units * ROWS, np.float32) for units in architecture.hidden]
    return parameters, x, lambda: Pass(parameters, x.astype(np.float32), places, masks)


def test_its_slopes_are_finite_differences(small):
    parameters, _, forward = small
    slopes = Parameters(parameters.architecture)
    forward().back(np.ones((2, ROWS), np.float32), 1.0, into=slopes)
    differences = []
    for index, value in enumerate(parameters.flat.copy()):
        totals = []
        for nudge in (1e-3, -1e-3, 0):
            parameters.flat[index] = value + nudge
            totals.append(forward().outputs.sum(dtype=float))
        differences.append((totals[0] - totals[1]) / 2e-3)
    np.testing.assert_allclose(slopes.flat, differences, rtol=0.02, atol=0.05)


def test_its_stored_form_gives_what_training_computed(small):
    parameters, x, forward = small
    form = unpack(pack(parameters.form()))
    np.testing.assert_allclose(form.apply(x), forward().outputs, rtol=1e-4, atol=1e-4)


def test_embeddings_learn_a_wavy_function_of_one_number():
    x = np.random.default_rng(0).uniform(-2, 2, size=(3000, 2))
    y = 1000 + np.sin(8 * x[:, 0])
    fitted = net(0, dropout=0, knots=48).fit(fit_rows(x[:2000], y[:2000], 0), SETTING)
    assert r2_score(y[2000:], form_output(fitted, x[2000:], 0)[0]) > 0.95


@pytest.mark.parametrize("classes", [2, 4])
def test_it_is_repeatable_and_follows_weights(classes):
    x, y = problem(classes)
    plain = net(classes).fit(fit_rows(x, y, classes), SETTING)
    assert digest(net(classes).fit(fit_rows(x, y, classes), SETTING).form) == digest(plain.form)
    weights = np.where(y == classes - 1, 5.0, 1.0)
    weighted = net(classes).fit(fit_rows(x, y, classes, weights=weights), SETTING)
    shares = [form_output(fitted, x, classes)[-1].mean() for fitted in (plain, weighted)]
    assert shares[1] > shares[0] + 0.02


def test_a_misspelt_parameter_is_refused():
    with pytest.raises(InputError, match="Learner net: there is no key 'drop_out'.*dropout"):
        net(2, drop_out=0.1)

"""Generated features: the right ones are chosen, their values are pandas', and none leaks."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import stacking
from stacking.model.generated import Generated
from stacking.model.records import digest
from stacking.steps.generating import Generate
from stacking.steps.inner_splits import validation_rows
from stacking.steps.step import Columns, FitRows, Setting
from stacking.storage.models import load_model
from tests.conftest import train_on

SETTING = Setting(seed=0, repeat=0, labels=[0, 1])
NUMBERS = [f"n{index}" for index in range(20)]
CATEGORIES = [f"c{index}" for index in range(6)]


def table(seed, rows=3000):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.lognormal(size=(rows, 20)), columns=NUMBERS, dtype="float32")
    frame[CATEGORIES] = random.integers(8, size=(rows, 6))
    return frame.astype(float)


def rows_of(frame, y):
    columns = Columns.numeric(NUMBERS) + Columns(tuple(CATEGORIES), (8,) * 6)
    inner = np.random.default_rng(0).random(len(frame))
    return FitRows(frame.to_numpy().T, columns, np.asarray(y, int), 2, inner, shifts=np.zeros(2))


def generate(rows, **keys):
    return Generate(step="generate", **keys).run(rows, SETTING)


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_the_formula_and_the_cross_that_make_the_label(seed):
    frame = table(seed)
    _, by_ratio = generate(rows_of(frame, (frame.n3 / frame.n11).between(0.8, 1.5)), formulas=3)
    assert "n3 / n11" in by_ratio.columns.names or "n11 / n3" in by_ratio.columns.names
    _, by_cross = generate(rows_of(frame, (frame.c1 + frame.c4) % 2), crosses=3)
    assert "c1 & c4 ~0" in by_cross.columns.names


def test_the_values_for_new_rows_are_those_of_pandas():
    frame = table(0)
    form, after = generate(rows_of(frame, frame.n0 > 1), crosses=0)
    new = table(1, 200)
    new.loc[::7, "n1"] = np.nan
    new.loc[::9, "c2"] = -1  # a category that training did not meet
    values = dict(zip(after.columns.names, form.apply(new.to_numpy().T), strict=True))
    added = after.columns.names[-form.added :]
    assert len(added) == 132
    for name in added:
        operand, operator, other = name.split()
        if operator == "in":
            means = new[other].map(frame.groupby(other)[operand].mean())
            expected = new[operand] - means.fillna(frame[operand].mean())
        else:
            expected = new.eval(name)
        np.testing.assert_allclose(values[name], expected, rtol=1e-5, atol=1e-5)


def test_no_feature_of_a_row_knows_its_own_label():
    frame = table(0)
    noise = np.random.default_rng(1).integers(2, size=len(frame))
    _, after = generate(rows_of(frame, noise))
    assert max(abs(roc_auc_score(noise, values) - 0.5) for values in after.x) < 0.07


def test_the_labels_of_validation_rows_choose_nothing():
    frame = table(0)
    rows = rows_of(frame, frame.n0 > frame.n1)
    flipped = replace(rows, y=np.where(validation_rows(rows), 1 - rows.y, rows.y))
    form, after = generate(rows)
    other_form, other = generate(flipped)
    assert after.columns == other.columns
    assert digest(form) != digest(other_form)


def test_a_model_keeps_the_features_that_it_uses_and_speaks_of_the_users_columns(tmp_path):
    frame = table(0)[NUMBERS]
    frame["y"] = (frame.n3 / frame.n11).between(0.8, 1.5).astype(int)
    booster = {
        "learner": "lightgbm",
        "params": {"n_estimators": 10, "num_leaves": 4},
        "steps": [{"step": "generate"}],
    }
    summary = train_on(
        frame[:2000], tmp_path, recipe={"learners": [booster], "folds": {"count": 2}}
    )
    for fit in load_model(summary["model"]).stack.levels[0].fits:
        assert isinstance(fit.steps[-1], Generated)
        assert 0 < fit.steps[-1].added <= 30
    model = stacking.load(summary["model"])
    assert roc_auc_score(frame.y[2000:], model.predict_proba(frame[2000:])[:, 1]) > 0.99
    assert set(np.argsort(model.feature_importances_)[-2:]) == {3, 11}

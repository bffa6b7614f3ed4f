import io
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, ClassifierMixin

import stacking
from stacking import jobs
from stacking.model.records import Flattened
from stacking.model.stack import Stack
from stacking.model.trees import Trees
from tests.conftest import train_on
from tests.support.tables import mixed_table


class FirstColumn(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return (X[:, 0] > 0).astype(int)


@pytest.fixture(scope="module")
def content(cards):
    return (cards / "model" / "model.npz").read_bytes()


def test_it_holds_only_plain_arrays(content):
    with np.load(io.BytesIO(content), allow_pickle=False) as archive:
        assert archive["version"] == 2
        assert all(archive[name].dtype.kind in "fiub" for name in archive)


@given(place=st.floats(0, 1, exclude_max=True), cut=st.booleans())
def test_damage_is_refused_or_harmless(content, place, cut):
    at = int(place * len(content))
    damaged = content[:at]
    if not cut:
        damaged += bytes([content[at] ^ 0x55]) + content[at + 1 :]
    try:
        # Some bytes of a zip file mean nothing.
        assert Stack.from_bytes(damaged, "model.npz").to_bytes() == content
    except stacking.InputError as error:
        assert "model.npz is damaged" in str(error)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("children", 5000),
        ("children", 0),
        ("children", -5000),
        ("features", 99),
        ("outputs", 1),
        ("sizes", 99),
    ],
)
def test_indices_are_checked_since_kernels_check_none(content, field, value):
    stack = Stack.from_bytes(content, "model.npz")
    trees = next(fit.form for fit in stack.levels[0].fits if isinstance(fit.form, Trees))
    getattr(trees, field).flat[0] = value
    with pytest.raises(stacking.InputError, match="damaged"):
        Stack.from_bytes(stack.to_bytes(), "model.npz")


def test_a_later_format_asks_for_an_upgrade():
    with pytest.raises(stacking.InputError, match="format 99.*Upgrade"):
        Stack.from_bytes(Flattened(None).to_bytes(version=99), "model.npz")


def test_a_pickle_inside_is_never_loaded():
    out = io.BytesIO()
    np.savez(out, version=1, header=np.array([print], object))
    assert zipfile.is_zipfile(out)
    with pytest.raises(stacking.InputError, match="damaged"):
        Stack.from_bytes(out.getvalue(), "model.npz")


def test_scoring_imports_no_training_library(cards, tmp_path):
    code = (
        "import stacking, sys; stacking.score(*sys.argv[1:], alerts=5);"
        "libraries = ('sklearn', 'lightgbm', 'distributed', 'pydantic');"
        "print([name for name in libraries if name in sys.modules])"
    )
    paths = [cards / "model", cards / "night.parquet", tmp_path / "s"]
    assert subprocess.check_output([sys.executable, "-c", code, *paths], text=True) == "[]\n"


def test_xgboost_by_import_path(tmp_path):
    from xgboost import XGBClassifier, __version__

    frame = mixed_table().drop(columns=["colour", "shop"])
    params = {"n_estimators": 10, "max_depth": 3}
    model = train_on(
        frame,
        tmp_path,
        recipe={
            "learners": [{"learner": "xgboost.XGBClassifier", "params": params}],
            "refit": True,
        },
    )["model"]
    expected = (
        XGBClassifier(**params)
        .fit(frame.drop(columns="y"), frame.y)
        .predict_proba(frame.drop(columns="y"))[:, 1]
    )
    np.testing.assert_allclose(stacking.load(model).transform(frame)[:, 0], expected, atol=1e-6)
    assert jobs.inspect(model)["learners"][0]["needs"]["xgboost"] == __version__
    stack = stacking.load(model).stack
    stack.levels[0].fits[0].form.versions["xgboost"] = "0.9.0"
    with pytest.raises(stacking.InputError, match="needs .*xgboost 0.9.0"):
        Stack.from_bytes(stack.to_bytes(), "model.npz")


def test_a_type_of_the_users_own_loads_only_if_trusted(tmp_path):
    frame = mixed_table(300)
    stack = stacking.StackClassifier([("own", FirstColumn())]).fit(frame.drop(columns="y"), frame.y)
    stack.save(tmp_path / "model")
    with pytest.raises(
        stacking.InputError, match='trust="tests.model.test_model_file.FirstColumn"'
    ):
        stacking.load(tmp_path / "model")
    loaded = stacking.load(tmp_path / "model", trust=["tests.model.test_model_file.FirstColumn"])
    np.testing.assert_array_equal(loaded.predict_proba(frame), stack.predict_proba(frame))

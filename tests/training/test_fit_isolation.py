"""A fit owes nothing to stale code or to another draw, and leaves its process as it was."""

import sys
import types
import warnings

import numpy as np
import pytest

from stacking import StackClassifier
from stacking.tables.keys import uniform
from stacking.training import fit_tasks
from stacking.training.cap import Sampling
from stacking.training.code_digests import user_code_digest
from stacking.training.rows import Rows
from tests.conftest import train_on
from tests.support.tables import number_table

USER_CODE = """
from sklearn.linear_model import LogisticRegression

def scale():
    return {}

class Mine(LogisticRegression):
    def fit(self, X, y):
        return super().fit(X * scale(), y)
"""


@pytest.mark.parametrize("seed", range(7))
def test_the_sample_is_independent_of_the_fixed_draws(seed):
    numbers = np.arange(20_000)
    rows = Rows.of(np.zeros(len(numbers)), None)
    kept = numbers[Sampling(np.array([[0.2]]), seed).keeps(rows)]
    assert [uniform(kept, stream).mean() for stream in range(7)] == pytest.approx(
        [0.5] * 7, abs=0.03
    )


def test_fits_neither_raise_on_convergence_nor_leave_filters():
    frame = number_table()
    recipe = {"learners": [{"learner": "mlp", "params": {"max_iter": 1}}, {"learner": "logistic"}]}
    StackClassifier(recipe=recipe).fit(
        frame.drop(columns="y"), frame.y
    )  # imports add filters of their own
    with warnings.catch_warnings():
        warnings.resetwarnings()
        warnings.simplefilter("error")
        before = list(warnings.filters)
        StackClassifier(recipe=recipe, n_jobs=4).fit(frame.drop(columns="y"), frame.y)
        assert warnings.filters == before


def test_no_checkpoint_outlives_our_code(tmp_path, monkeypatch):
    train_on(number_table(), tmp_path)
    assert train_on(number_table(), tmp_path)["fits"]["reused"]
    monkeypatch.setattr(fit_tasks, "code_digest", lambda: "after an edit")
    assert not train_on(number_table(), tmp_path)["fits"]["reused"]


@pytest.mark.parametrize("has_file", [True, False], ids=["a module", "a notebook"])
def test_a_change_of_a_users_class_changes_its_digest(tmp_path, monkeypatch, has_file):
    def digest_with(scale):
        module = types.ModuleType("users_learners")
        if has_file:
            module.__file__ = str(tmp_path / "users_learners.py")
            (tmp_path / "users_learners.py").write_text(USER_CODE.format(scale))
        exec(USER_CODE.format(scale), vars(module))
        monkeypatch.setitem(sys.modules, module.__name__, module)
        return user_code_digest(StackClassifier([("mine", module.Mine())]))

    assert digest_with(1) == digest_with(1) != digest_with(2)

"""The contract of a step. Naming one in `STEPS` puts it under these tests."""

from dataclasses import replace

import joblib
import numpy as np
import pytest

from stacking.errors import InputError
from stacking.model.records import digest, pack, unpack
from stacking.steps.chain import STEPS, complete_chain, parse_step, run_steps
from stacking.steps.step import Columns, FitRows, Setting

# For the steps that have keys with no default, or would do nothing to so small a table.
KEYS = {
    "drop": {"columns": "b"},
    "replace": {"sentinel": 0},
    "spread": {"limit": 1.5},
    "iqr": {"most_correlated": 1},
    "pairs": {"min_categories": 3},
    "generate": {"crosses": 0},  # a fit's own rows get cross-fitted values, and not the form's
}
SETTING = Setting(seed=0, repeat=0, labels=[0, 1])


@pytest.fixture(params=STEPS)
def step(request):
    return parse_step({"step": request.param, **KEYS.get(request.param, {})}, "Recipe")


def table(*, plain):
    """Three numbers and, unless it is plain, missing values and two columns of categories."""
    random = np.random.default_rng(0)
    x = random.standard_t(4, size=(3, 300)) * np.array([[1], [2], [3]])
    y = (x[0] + random.normal(size=300) > 1.5).astype(int)
    columns = Columns.numeric("abc")
    if not plain:
        x = np.vstack([x, random.integers(4, size=(2, 300))])
        x[1:4, ::11] = np.nan
        columns += Columns(("d", "e"), (4, 4))
    return FitRows(x, columns, y, 2, random.random(300), shifts=np.zeros(2))


@pytest.fixture
def rows(step):
    return table(plain=step.needs_numbers)


def test_its_stored_form_does_to_any_row_what_the_step_did(step, rows):
    form, after = step.run(rows, SETTING)
    assert after.x.shape == (len(after.columns.names), len(after.y))
    if form is None:
        assert after.columns == rows.columns
        assert len(after.y) != len(rows.y)
        return
    stored = unpack(pack(form))
    np.testing.assert_array_equal(stored.apply(rows.x), after.x)
    np.testing.assert_allclose(stored.apply(rows.x[:, 7:8].copy()), after.x[:, 7:8], atol=1e-9)


def test_it_is_repeatable_and_leaves_its_input_alone(step, rows):
    before = joblib.hash(rows)
    _, first = step.run(rows, SETTING)
    assert joblib.hash(rows) == before  # tasks share their input
    np.testing.assert_array_equal(step.run(rows, SETTING)[1].x, first.x)


def test_its_traits_are_true(step, rows):
    step.check(rows.columns, SETTING.labels)
    form, after = step.run(rows, SETTING)
    assert (after.weights is not None) == step.weights_rows
    new_numbers = set(after.columns.take(after.columns.numbers).names) - set(rows.columns.names)
    assert bool(new_numbers) == step.makes_columns
    if step.resamples:
        np.testing.assert_array_equal(after.class_counts(), step.sizes(rows.class_counts()))
    if step.shared != "never":  # held-out rows are among those that it is fitted on
        with_other_labels, _ = step.run(replace(rows, y=1 - rows.y), SETTING)
        assert digest(with_other_labels) == digest(form)


def test_its_completed_chain_gives_a_linear_model_finite_numbers(step):
    chain = complete_chain(
        [step], has_categories=True, most_categories=0, takes_missing=False, scale=True
    )
    _, after = run_steps(chain, [], table(plain=False), SETTING, {})
    assert np.isfinite(after.x).all()
    assert not len(after.columns.categories)


def test_it_refuses_a_key_that_it_does_not_have(step):
    with pytest.raises(InputError, match=f"step {step.step}: there is no key 'misspelt'"):
        parse_step({"step": step.step, "misspelt": 1}, "Recipe")

"""A screen may change only scores that nobody acts on."""

import logging

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stacking
from benchmarks.screen import changes
from stacking import InputError
from stacking.recipes.recipe import load_recipe
from tests.conftest import QUICK, train_on
from tests.support.tables import mixed_table

ROWS = mixed_table(15_000, positives=0.03, signal=2).rename_axis("key").reset_index()
NIGHT = ROWS[12_000:].reset_index(drop=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("screen")
    night = folder / "night.parquet"
    NIGHT.to_parquet(night)
    summary = train_on(ROWS[:12_000], folder, recipe=QUICK, screen=True, id="key", test=night)
    assert summary["screen"]["kind"] == "in front"
    return folder


def scores_of(folder, rows, exact=False):
    return stacking.load(folder / "model", exact=exact).predict_proba(rows)[:, 1]


def test_it_spares_most_rows_and_changes_no_decision(folder):
    passed, precision, _, top = changes(folder / "model", NIGHT, NIGHT.y)
    assert passed < 0.55
    assert abs(precision) < 0.002
    assert top == 0
    served, exact = (stacking.load(folder / "model", exact=exact) for exact in (False, True))
    np.testing.assert_array_equal(served.predict(NIGHT), exact.predict(NIGHT))


def test_the_meta_test_set_and_the_report_are_of_what_is_served(folder):
    meta_test = pd.read_parquet(folder / "model" / "meta_test.parquet")
    np.testing.assert_allclose(meta_test["stack"], scores_of(folder, NIGHT), rtol=1e-5)
    assert "A screen passes" in (folder / "model" / "report.html").read_text()


@given(st.lists(st.integers(0, len(NIGHT) - 1), min_size=1, max_size=30))
@settings(max_examples=10)
def test_a_score_depends_on_no_other_row(folder, rows):
    among_all = scores_of(folder, NIGHT)[rows]
    np.testing.assert_allclose(scores_of(folder, NIGHT.iloc[rows]), among_all, rtol=1e-5)


@pytest.mark.parametrize("cell", [{"amount": 1e9}, {"a": np.nan}, {"shop": "a new shop"}])
def test_a_row_unlike_those_of_training_gets_the_whole_stack(folder, cell):
    rows = NIGHT[:200].assign(**cell)
    np.testing.assert_allclose(scores_of(folder, rows), scores_of(folder, rows, exact=True))


@given(alerts=st.sampled_from([3, 1800]), per=st.sampled_from([None, "shop"]))
@settings(max_examples=4)
def test_alerts_are_those_of_the_whole_stack(folder, tmp_path_factory, alerts, per):
    out = tmp_path_factory.mktemp("nights")
    excluded = NIGHT[[per or "key"]][:20]
    options = {"alerts": alerts, "per": per, "exclude": excluded, "partition_rows": 1000}
    for name in ("served", "exact"):
        night = folder / "night.parquet"
        stacking.score(folder / "model", night, out / name, exact=name == "exact", **options)
    [served], [exact] = ((out / name).glob("_alerts*.parquet") for name in ("served", "exact"))
    pd.testing.assert_frame_equal(pd.read_parquet(served), pd.read_parquet(exact))
    written = pd.read_parquet(out / "served").score
    np.testing.assert_allclose(written, scores_of(folder, NIGHT), rtol=1e-5)


def test_only_low_alerts_take_a_second_pass_and_exact_is_another_job(folder, tmp_path, caplog):
    job = folder / "model", folder / "night.parquet", tmp_path / "out"
    with caplog.at_level(logging.INFO, "stacking"):
        stacking.score(*job, alerts=3)
        assert "second pass" not in caplog.text
        stacking.score(*job, alerts=1800)
        assert "second pass" in caplog.text
    exact = stacking.score(*job, alerts=1800, exact=True)
    assert exact["options"]["exact"] and not exact["unchanged"]
    assert exact["drift"]["score"]["psi"] < 0.1


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_the_booster_alone_imitates_the_stack(tmp_path, task):
    rows = mixed_table(600)
    rows["y"] = {
        "binary": rows.y,
        "multiclass": rows.y + (rows.b > 0),
        "regression": rows.a + rows.b,
    }[task]
    train_on(rows, tmp_path / "whole")
    assert train_on(rows, tmp_path, screen="alone")["screen"]["changes"]
    alone, whole = (stacking.load(path / "model") for path in (tmp_path, tmp_path / "whole"))
    method = "predict" if task == "regression" else "predict_proba"
    assert np.abs(getattr(alone, method)(rows) - getattr(whole, method)(rows)).mean() < 0.05
    assert alone.stack.levels[0].learners == ["booster"]
    with pytest.raises(InputError, match="only a small booster"):
        stacking.load(tmp_path / "model", exact=True)


def test_a_small_table_gets_none(tmp_path):
    assert "too few" in train_on(mixed_table(300), tmp_path, screen=True)["screen"]["reason"]


def test_whoever_names_learners_has_to_ask():
    assert all(load_recipe(name, {}).screen for name in ("default", "fast", "best", {"seed": 1}))
    assert not load_recipe(QUICK, {}).screen
    assert not load_recipe(QUICK | {"extends": "default"}, {}).screen
    assert not load_recipe("default", {"learners": QUICK["learners"]}).screen
    assert load_recipe(QUICK | {"extends": "default", "screen": True}, {}).screen
    with pytest.raises(InputError, match="cannot have segments"):
        load_recipe({"screen": "alone"}, {"segment": "shop"})

"""The file lacks the learners without weight, and says what the searches chose."""

import numpy as np
import pandas as pd
import pytest

import stacking
from stacking import jobs
from stacking.reports.terminal import show_model, show_training
from tests.conftest import train_on
from tests.support.tables import number_table

BLIND = {"learner": "knn", "name": "blind", "steps": [{"step": "drop", "columns": ["a", "b", "c"]}]}


@pytest.mark.parametrize("layout", [{}, {"segment": "side"}])
def test_a_learner_without_weight_is_not_in_the_file_and_no_score_changes(tmp_path, layout):
    frame = number_table(1500).assign(side=np.resize(["east", "west"], 1500))
    frame.loc[:9, "side"] = "north"  # too few for fits of their own
    frame["y"] = frame.a + frame.b + np.random.default_rng(1).normal(size=1500) / 2
    frame.drop(columns="y").to_parquet(tmp_path / "new.parquet")
    recipe = layout | {"learners": [BLIND, {"learner": "linear"}]}
    summary = train_on(frame, tmp_path, recipe=recipe, test=tmp_path / "new.parquet")
    assert summary["learners"][0]["weight"] == 0

    assert b'"neighbours"' not in (tmp_path / "model" / "model.npz").read_bytes()
    inspected = jobs.inspect(tmp_path / "model")
    assert [learner["name"] for learner in inspected["learners"]] == ["linear", "stack"]
    assert inspected["dropped"] == ["blind"]
    with_all = pd.read_parquet(tmp_path / "model" / "meta_test.parquet")
    assert with_all["blind"].std() > 0
    np.testing.assert_allclose(stacking.load(tmp_path / "model").predict(frame), with_all["stack"])


def test_what_a_search_chose_is_shown_even_from_checkpoints(tmp_path, capsys):
    search = {"params": {"max_depth": list(np.array([2, 40]))}}
    recipe = {"learners": [{"learner": "decision_tree", "search": search}], "folds": {"count": 2}}
    first = train_on(number_table(), tmp_path, recipe=recipe)
    again = train_on(number_table(), tmp_path, recipe=recipe)
    inspected = jobs.inspect(tmp_path / "model")
    assert again["fits"]["reused"] == again["fits"]["total"]
    for result in (first, again, inspected):
        assert result["searches"] == {"decision_tree": [{"params": {"max_depth": 2}, "fits": 2}]}
    show_training(again)
    show_model(inspected)
    assert capsys.readouterr().out.count("max_depth = 2") == 2
    assert "max_depth = 2" in (tmp_path / "model" / "report.html").read_text()

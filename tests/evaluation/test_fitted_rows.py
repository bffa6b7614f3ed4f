"""No reported figure counts a row that the judged model was fitted on."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import stacking
from stacking import jobs
from tests.conftest import QUICK, train_on
from tests.support.tables import meta_train, mixed_table, number_table

MEMORISER = {"learners": [{"learner": "decision_tree"}], "refit": True, "meta": {"learner": "mean"}}


def table(seed, kind):
    frame = mixed_table(seed=seed)
    if kind == "id":
        frame["key"] = [f"k{seed}-{row}" for row in frame.index]
    if kind == "row numbers":  # every table numbers its rows from 0
        frame["key"] = frame.index
    if kind == "time":
        frame["at"] = pd.date_range(f"202{seed}-01-01", periods=len(frame), freq="h")
    return frame


def precision_of(model, frame):
    return average_precision_score(frame.y, stacking.load(model).predict_proba(frame)[:, 1])


@pytest.mark.parametrize("kind", ["content", "id", "row numbers", "time"])
def test_only_fresh_rows_are_judged(tmp_path, kind):
    old, fresh = table(0, kind), table(1, kind)
    options = {"id": "key"} if "key" in old else {}
    pd.concat([old[::2], fresh]).sample(frac=1, random_state=0).to_csv(
        mixed := tmp_path / "mixed.csv", index=False
    )
    trained = train_on(old, tmp_path / "tree", recipe=MEMORISER, test=mixed, **options)
    tree, champion = trained["model"], train_on(old, tmp_path / "champion", **options)["model"]
    gate = jobs.evaluate(tree, mixed, against=champion)
    for result in (trained["test"], jobs.evaluate(tree, mixed), gate):
        assert (result["rows"], result["left_out"]["in_training_period"]) == (
            len(fresh),
            len(old) / 2,
        )
        assert result["scores"]["stack"]["average_precision"] == pytest.approx(
            precision_of(tree, fresh)
        )
    assert not gate["against"]["beaten"]
    compared = jobs.compare(
        tmp_path / "tree" / "train.parquet", "y", recipes=[MEMORISER, QUICK], test=mixed, **options
    )
    assert compared["recipes"][0]["test"]["scores"] == pytest.approx(gate["scores"]["stack"])
    with pytest.raises(stacking.InputError, match="no honest figure"):
        jobs.evaluate(
            tree, tmp_path / "tree" / "train.parquet", against=champion, require_better=True
        )
    with pytest.raises(stacking.InputError, match="no honest figure"):
        train_on(old, tmp_path, test=tmp_path / "tree" / "train.parquet", **options)


def test_the_champions_rows_are_left_out_too(tmp_path):
    challenger = train_on(table(0, "content"), tmp_path / "challenger")["model"]
    champion = train_on(table(1, "content"), tmp_path / "champion")["model"]
    pd.concat([table(seed, "content") for seed in range(3)]).to_parquet(tmp_path / "all.parquet")
    assert jobs.evaluate(challenger, tmp_path / "all.parquet", against=champion)["rows"] == 1200


@pytest.mark.parametrize("out", ["scores", "scores.csv"])
def test_scores_know_their_fitted_rows_after_the_model_is_gone(tmp_path, out):
    old, fresh = table(0, "id"), table(1, "id")
    model = train_on(old, tmp_path, recipe=MEMORISER, id="key")["model"]
    both = pd.concat([old.assign(a=old.a.round(1)), fresh])  # a later export has corrected a column
    both.drop(columns="y").to_parquet(tmp_path / "both.parquet")
    stacking.score(model, tmp_path / "both.parquet", tmp_path / out, partition_rows=500)
    expected = precision_of(model, fresh)
    train_on(fresh, tmp_path, id="key")
    both[["key", "y"]].to_csv(tmp_path / "labels.csv", index=False)
    result = jobs.evaluate(tmp_path / out, tmp_path / "labels.csv")
    assert result["rows"] == len(fresh) and result["scores"]["stack"][
        "average_precision"
    ] == pytest.approx(expected)


ALTERATIONS = {
    "rounded": lambda frame: frame.round(4),
    "rounded hard": lambda frame: frame.round(2),
    "one column": lambda frame: frame.assign(f=frame.f.round()),
    "renumbered": lambda frame: frame.assign(key=frame.key + 10**6),
    "both": lambda frame: frame.assign(key=frame.key + 10**6).round(3),
}


def noisy_table(seed, rows=1500):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 6)), columns=list("abcdef"))
    is_positive = frame.a + frame.b + random.normal(size=rows) * 1.5 > 2
    return frame.assign(y=is_positive.astype(int), key=frame.index)


@pytest.fixture(scope="module")
def memorisers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("memorisers")
    return {
        role: train_on(noisy_table(0), folder / role, recipe=MEMORISER, **{role: "key"})["model"]
        for role in ("id", "drop")
    }


@pytest.mark.parametrize("alter", ALTERATIONS.values(), ids=ALTERATIONS)
def test_altered_training_rows_are_still_known(memorisers, tmp_path, alter):
    altered = alter(noisy_table(0))
    stacking.score(memorisers["id"], altered, tmp_path / "scores")
    for judged in (*memorisers.values(), tmp_path / "scores"):
        with pytest.raises(stacking.InputError, match="no honest figure"):
            jobs.evaluate(judged, altered)
    mixed = pd.concat([altered[:300], noisy_table(1)[300:]])
    for model in memorisers.values():
        assert jobs.evaluate(model, mixed)["rows"] == pytest.approx(1200, abs=6)


def test_fresh_rows_under_old_ids_are_all_judged(memorisers, tmp_path):
    fresh = noisy_table(2).round(2)
    stacking.score(memorisers["id"], fresh, tmp_path / "scores")
    for judged in (*memorisers.values(), tmp_path / "scores"):
        assert jobs.evaluate(judged, fresh)["rows"] == len(fresh)


def test_natural_repeats_are_judged_and_copies_are_not(tmp_path):
    def coarse(seed):
        return number_table(3000, seed)[["a", "b", "c", "y"]].round({"a": 1, "b": 0, "c": 0})

    model = train_on(coarse(0), tmp_path)["model"]
    coarse(1).to_parquet(tmp_path / "fresh.parquet")
    assert jobs.evaluate(model, tmp_path / "fresh.parquet")["rows"] == 3000
    doubled = train_on(pd.concat([number_table()] * 2), tmp_path / "doubled")["model"]
    for judged, folder in ((model, tmp_path), (doubled, tmp_path / "doubled")):
        with pytest.raises(stacking.InputError, match="no honest figure"):
            jobs.evaluate(judged, folder / "train.parquet")


def test_the_meta_sets_hold_the_stacks_own_score(tmp_path):
    fresh = mixed_table(seed=1)
    fresh.to_parquet(tmp_path / "test.parquet")
    result = train_on(mixed_table(), tmp_path, test=tmp_path / "test.parquet")
    meta = meta_train(tmp_path)
    reported = result["out_of_fold"]["scores"]["stack"]["average_precision"]
    assert average_precision_score(meta.y, meta["stack"]) == pytest.approx(reported)
    served = stacking.load(result["model"]).predict_proba(fresh)[:, 1]
    np.testing.assert_allclose(
        pd.read_parquet(tmp_path / "model" / "meta_test.parquet")["stack"], served
    )


def test_the_verdict_says_what_the_interval_supports(tmp_path):
    twins = [{"learner": "logistic"}, {"learner": "logistic", "params": {"C": 1.01}}]
    same = train_on(
        number_table(2000), tmp_path, recipe={"learners": twins, "meta": {"learner": "mean"}}
    )
    assert same["verdict"].startswith("Stacking made no clear difference")
    halves = [
        {"learner": "lightgbm", "steps": [{"step": "drop", "columns": gone}]}
        for gone in (["a"], ["b", "c"])
    ]
    recipe = {"learners": halves, "meta": {"learner": "lightgbm", "reads": ["features", 1]}}
    assert train_on(number_table(6000), tmp_path, recipe=recipe)["verdict"].startswith(
        "Stacking helped"
    )


def test_compare_does_not_depend_on_which_recipe_is_sampled(tmp_path):
    number_table(8000, positives=0.05).to_parquet(tmp_path / "train.parquet")
    recipes = [{"learners": [{"learner": "logistic"}]}, QUICK | {"folds": {}, "max_cells": 12_000}]
    for order in (recipes, recipes[::-1]):
        first, second = (
            each["out_of_fold"]
            for each in jobs.compare(tmp_path / "train.parquet", "y", recipes=order)["recipes"]
        )
        for metric, gap in second["against_first"].items():
            assert gap["difference"] == pytest.approx(
                second["scores"][metric] - first["scores"][metric]
            )

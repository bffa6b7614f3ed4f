"""The stack computes what the method says, with plain loops over the libraries as the oracle."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy.special import logit
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

import stacking
from stacking import jobs
from stacking.learners.families.histogram_forest import HistogramForestClassifier
from tests.conftest import QUICK, train_on
from tests.support.tables import meta_train, mixed_table, number_table

TWO = [
    {"learner": "logistic", "scale": False},
    {"learner": "decision_tree", "params": {"max_depth": 3}},
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("output", ["probability", "logit", "label"])
def test_meta_sets_equal_a_plain_loop(tmp_path, output):
    frame, new = number_table(), number_table(200, seed=1)
    new.to_parquet(tmp_path / "new.parquet")
    libraries = {
        "lightgbm": LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1),
        "random_forest": RandomForestClassifier(10, min_samples_leaf=30, random_state=0),
        "logistic": LogisticRegression(),
        "mlp": MLPClassifier((8,), max_iter=20, random_state=0),
    }
    learners = [
        {"name": name, "learner": each, "scale": name in ("logistic", "mlp")}
        for name, each in libraries.items()
    ]
    meta = LogisticRegression(C=10, tol=1e-10)
    recipe = {"learners": learners, "output": output, "meta": {"learner": meta}}
    train_on(frame, tmp_path, recipe=recipe, test=tmp_path / "new.parquet")
    ours, ours_on_new = (
        meta_train(tmp_path),
        pd.read_parquet(tmp_path / "model" / "meta_test.parquet"),
    )
    assert list(ours) == ["fold", "y", *libraries, "stack"] and list(ours_on_new) == [
        "y",
        *libraries,
        "stack",
    ]
    convert = {"probability": np.asarray, "logit": logit, "label": lambda p: (p > 0.5) * 1.0}[
        output
    ]
    for learner in learners:
        x, x_new = (each.drop(columns="y").to_numpy() for each in (frame, new))
        if learner["scale"]:
            x, x_new = map(StandardScaler().fit(x).transform, (x, x_new))
        on_new = []
        for fold in range(5):
            fitted = clone(learner["learner"]).fit(x[ours.fold != fold], frame.y[ours.fold != fold])
            expected = convert(fitted.predict_proba(x[ours.fold == fold])[:, 1])
            np.testing.assert_allclose(
                ours[learner["name"]][ours.fold == fold], expected, atol=1e-7
            )
            on_new.append(convert(fitted.predict_proba(x_new)[:, 1]))
        np.testing.assert_allclose(ours_on_new[learner["name"]], np.mean(on_new, axis=0), atol=1e-7)
    expected = meta.fit(ours[list(libraries)], frame.y).predict_proba(ours_on_new[list(libraries)])
    np.testing.assert_allclose(
        stacking.load(tmp_path / "model").predict_proba(new), expected, atol=1e-5
    )


def test_classic_on_breast_cancer(tmp_path):
    frame, test = train_test_split(
        load_breast_cancer(as_frame=True).frame, test_size=0.2, random_state=0
    )
    test.to_parquet(tmp_path / "test.parquet")
    result = train_on(frame, tmp_path, "target", "classic", test=tmp_path / "test.parquet")
    ours, on_test = meta_train(tmp_path), pd.read_parquet(tmp_path / "model" / "meta_test.parquet")
    assert (ours.drop(columns=["fold", "target"]).shape, on_test.drop(columns="target").shape) == (
        (455, 5),
        (114, 5),
    )  # with the stack
    for fold, (_, held) in enumerate(KFold(7).split(frame)):
        assert (ours.fold[held] == fold).all()
    assert np.trace(result["test"]["decisions"]["confusion"]) >= 109


def test_repeats_average_runs_with_new_folds(tmp_path):
    frame, runs = number_table(), []
    for seed in (0, 1000):
        train_on(frame, tmp_path, recipe={"learners": TWO}, seed=seed)
        runs.append(meta_train(tmp_path))
    assert 0.6 < (runs[0].fold != runs[1].fold).mean() < 0.95
    assert (
        train_on(frame, tmp_path, recipe={"learners": TWO, "repeats": 2})["fits"]["total"]
        == 2 * 2 * 5 + 6
    )
    np.testing.assert_allclose(
        meta_train(tmp_path).logistic, (runs[0].logistic + runs[1].logistic) / 2
    )


def test_blending_fits_the_meta_model_on_a_holdout(tmp_path):
    frame = number_table(1000)
    train_on(
        frame,
        tmp_path,
        recipe={"learners": TWO, "folds": {"holdout": 0.2}, "meta": {"learner": "mean"}},
    )
    held = meta_train(tmp_path)
    assert len(held) == 200 and held.y.mean() == pytest.approx(frame.y.mean())
    fitted = LogisticRegression(max_iter=1000).fit(
        frame.drop(index=held.row, columns="y"), frame.y.drop(held.row)
    )
    expected = fitted.predict_proba(frame.drop(columns="y"))[:, 1]
    np.testing.assert_allclose(held.logistic, expected[held.row], atol=1e-5)
    np.testing.assert_allclose(
        stacking.load(tmp_path / "model").transform(frame)[:, 0], expected, atol=1e-5
    )


@pytest.mark.parametrize("meta", ["mean", "vote"])
def test_mean_and_vote(tmp_path, meta):
    frame = number_table()
    model = stacking.load(
        train_on(
            frame,
            tmp_path,
            recipe={"learners": [*TWO, {"learner": "qda"}], "meta": {"learner": meta}},
        )["model"]
    )
    each = model.transform(frame)
    np.testing.assert_allclose(
        model.predict_proba(frame)[:, 1], (each > 0.5 if meta == "vote" else each).mean(axis=1)
    )


def test_a_later_level_reads_earlier_levels_and_the_features(tmp_path):
    levels = [
        {"learners": [{"learner": "logistic"}]},
        {"learners": QUICK["learners"][:1], "reads": ["features", 1, 2]},
    ]
    recipe = {"learners": [{"learner": "logistic"}], "levels": levels, "meta": {"reads": [2, 3]}}
    result = train_on(mixed_table(3000), tmp_path, recipe=recipe)
    scores = {name: own["roc_auc"] for name, own in result["out_of_fold"]["scores"].items()}
    assert scores["logistic_2"] == pytest.approx(scores["logistic"], abs=0.005)
    assert (
        scores["lightgbm"] > scores["logistic"] + 0.02
    )  # only the features show the product of b and c
    new = mixed_table(3000, seed=1)
    assert (
        roc_auc_score(new.y, stacking.load(result["model"]).predict_proba(new)[:, 1])
        > scores["logistic"] + 0.02
    )


def test_row_weights_reach_the_fits_and_the_metrics(tmp_path):
    frame = number_table().assign(weight=lambda frame: np.where(frame.b > 0, 5.0, 0.5))
    result = train_on(frame, tmp_path, recipe={"learners": TWO}, weight="weight")
    ours, x = meta_train(tmp_path), frame.drop(columns=["y", "weight"])
    own = ours.fold != 0
    fitted = LogisticRegression(max_iter=1000).fit(
        x[own], frame.y[own], frame.weight[own] / frame.weight[own].mean()
    )
    np.testing.assert_allclose(ours.logistic[~own], fitted.predict_proba(x[~own])[:, 1], atol=1e-5)
    expected = roc_auc_score(frame.y, ours.logistic, sample_weight=frame.weight)
    assert result["out_of_fold"]["scores"]["logistic"]["roc_auc"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("labels", "options", "positive"),
    [
        (["ok", "fraud"], {}, "fraud"),
        ([True, False], {}, True),
        (["yes", "no"], {}, "yes"),
        ([1, 7], {"positive": 1}, 1),
    ],
)
def test_the_positive_class(tmp_path, labels, options, positive):
    frame = number_table().assign(
        y=lambda frame: np.array(labels)[(frame.a + frame.y > 1).astype(int)]
    )
    result = train_on(frame, tmp_path, **options)
    stacking.score(result["model"], tmp_path / "train.parquet", tmp_path / "scores")
    scores = pd.read_parquet(tmp_path / "scores")
    assert result["classes"][1] == positive and set(scores.prediction) == set(labels)
    assert roc_auc_score(frame.y == positive, scores.score) > 0.8


def test_unripe_rows_are_left_out_and_counted(tmp_path):
    frame = number_table(1000).assign(at=pd.date_range("2020-01-01", periods=1000, freq="D"))
    result = train_on(frame, tmp_path, time="at", gap="10d", as_of=str(frame["at"].max().date()))
    assert (result["rows"]["unripe"], result["rows"]["used"]) == (11, 989)
    assert train_on(frame, tmp_path, time="none")["folds"]["kind"] == "stratified"


@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_other_tasks_train_score_and_evaluate(tmp_path, task):
    frame = mixed_table()
    value = 1e5 * (frame.a + frame.b * frame.c + frame.y)
    frame["y"] = (
        value if task == "regression" else pd.qcut(value, 3, ["low", "mid", "top"]).astype(str)
    )
    frame[900:].to_parquet(test := tmp_path / "test.parquet")
    result = train_on(frame[:900], tmp_path, recipe="default", test=test, folds={"count": 3})
    stacking.score(result["model"], test, tmp_path / "scores")
    scores, metrics = (
        pd.read_parquet(tmp_path / "scores"),
        jobs.evaluate(result["model"], test)["scores"]["stack"],
    )
    assert result["task"] == task and metrics == pytest.approx(result["test"]["scores"]["stack"])
    if task == "regression":
        assert list(scores) == ["prediction"] and metrics["r2"] > 0.85
        assert metrics["mae"] == pytest.approx(
            np.abs(scores.prediction - frame.y[900:].to_numpy()).mean()
        )
    else:
        assert list(scores) == ["score_low", "score_mid", "score_top", "prediction"]
        assert metrics["accuracy"] == pytest.approx(
            (scores.prediction == frame.y[900:].to_numpy()).mean()
        )
        assert metrics["accuracy"] > 0.8


def test_compare_tells_a_real_gain_from_none(tmp_path):
    mixed_table(2000).to_parquet(tmp_path / "train.parquet")
    mixed_table(2000, seed=1).to_parquet(tmp_path / "test.parquet")
    linear = {"learners": [{"learner": "logistic"}]}
    recipes = [
        linear,
        linear | {"seed": 5, "folds": {"count": 2}},
        {"learners": [{"learner": "logistic"}, {"learner": "lightgbm"}]},
    ]
    _, same, better = jobs.compare(
        tmp_path / "train.parquet", "y", recipes=recipes, test=tmp_path / "test.parquet"
    )["recipes"]
    for part in ("out_of_fold", "test"):
        assert (
            same[part]["against_first"]["roc_auc"]["difference"] == 0
        )  # it took the first one's folds
        assert {gap["verdict"] for gap in better[part]["against_first"].values()} == {"better"}


def test_the_scale_of_the_weights_does_not_matter_and_zero_leaves_a_row_out(tmp_path):
    frame, recipe = number_table(), {"learners": [{"learner": "logistic"}, {"learner": "lightgbm"}]}
    train_on(frame[100:], tmp_path / "plain", recipe=recipe)
    result = train_on(
        frame.assign(w=(frame.index >= 100) / 512), tmp_path, recipe=recipe, weight="w"
    )
    assert result["rows"]["no_weight"] == 100
    pd.testing.assert_frame_equal(
        meta_train(tmp_path).drop(columns="row"), meta_train(tmp_path / "plain")
    )


def test_the_first_fit_in_time_has_met_the_rare_class(tmp_path):
    frame = number_table(1200).assign(at=pd.date_range("2020-01-01", periods=1200, freq="h"))
    train_on(frame.assign(y=frame.y * (frame.index > 500)), tmp_path)
    assert meta_train(tmp_path).row.min() > 520 and meta_train(tmp_path).logistic.min() > 0


@pytest.mark.parametrize("learner", ["histogram_forest", "lightgbm", "mlp", "svc"])
def test_a_target_far_from_zero(tmp_path, learner):
    frame = number_table().assign(y=lambda frame: 1.7e9 + frame.a + frame.y / 4)
    recipe = {"learners": [{"learner": learner}], "folds": {"count": 2}}
    assert train_on(frame, tmp_path, recipe=recipe)["out_of_fold"]["scores"][learner]["r2"] > 0.85


def test_a_forest_that_finds_no_split_predicts_the_mean():
    x, y = np.zeros((40, 2)), np.arange(40) % 4 == 0
    assert HistogramForestClassifier(10, random_state=0).fit(x, y).predict_proba(x)[
        0, 1
    ] == pytest.approx(0.25, abs=0.06)

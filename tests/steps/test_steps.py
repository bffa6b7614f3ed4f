"""What each step does, against a library where there is one."""

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE
from sklearn.decomposition import PCA, KernelPCA
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import StandardScaler

from stacking.model.records import pack, unpack
from stacking.steps.chain import parse_step
from stacking.steps.inner_splits import validation_rows
from stacking.steps.step import Columns, FitRows, Setting
from tests.conftest import train_on

RANDOM = np.random.default_rng(0)
X, NEW = RANDOM.normal(size=(2, 4, 300)) * np.array([1, 2, 3, 4])[:, None] + 1
Y = (X[0] + RANDOM.normal(size=300) > 2.5).astype(int)


def run(name, x=X, y=Y, sizes=None, stops_early=False, **params):
    columns = Columns(tuple("abcd"[: len(x)]), sizes or (0,) * len(x))
    rows = FitRows(
        x.copy(), columns, y, 2, np.random.default_rng(0).random(len(y)), shifts=np.zeros(2)
    )
    form, after = parse_step({"step": name, **params}, "").run(
        rows, Setting(0, 0, [0, 1], 0, stops_early)
    )
    np.testing.assert_array_equal(rows.x, x)  # tasks share their input
    return form and unpack(pack(form)), after


def test_drop_replace_and_log1p():
    x = np.array(
        [
            [5.0, 5, 5, 5, 5],
            [-99, -99, -99, 2, 2],
            [-99, -99, -99, 2, 2],
            [-3, 0, 3, np.nan, np.inf],
        ]
    )
    assert run("drop", x, Y[:5], constant=True, duplicate=True)[1].columns.names == ("b", "d")
    for value, expected in (("most_frequent", 2), ("missing", np.nan), (7, 7)):
        np.testing.assert_array_equal(
            run("replace", x, Y[:5], columns="b", sentinel=-99, value=value)[1].x[1:3, 0],
            [expected, -99],
        )
    np.testing.assert_allclose(
        run("log1p", x, Y[:5], columns="d")[1].x[3], [-np.log(4), 0, np.log(4), np.nan, np.inf]
    )


def test_standardize_fills_what_a_linear_model_cannot_take():
    x = np.where(RANDOM.random(X.shape) < 0.1, np.nan, X)
    form, _ = run("standardize", x)
    np.testing.assert_allclose(form.apply(NEW), StandardScaler().fit(x.T).transform(NEW.T).T)
    odd = form.apply(np.tile([np.nan, np.inf, -np.inf], (4, 1)))
    np.testing.assert_allclose(
        odd, np.c_[np.zeros(4), form.apply(x).max(axis=1), form.apply(x).min(axis=1)]
    )


def test_rank_gives_normal_scores_of_a_long_tail():
    x = np.exp(3 * np.random.default_rng(1).normal(size=(1, 5000)))
    form, after = run("rank", x, np.arange(5000) % 2)
    assert np.corrcoef(after.x[1], np.log(x[0]))[0, 1] > 0.998
    np.testing.assert_array_equal(
        form.apply(np.array([[np.nan, -np.inf, np.inf]]))[1],
        [0, after.x[1].min(), after.x[1].max()],
    )


@pytest.mark.parametrize(
    ("name", "params", "library"),
    [
        ("pca", {"components": 3}, PCA(3)),
        ("kernel_pca", {}, KernelPCA(4, kernel="cosine")),
        (
            "kernel_pca",
            {"kernel": "rbf", "components": 5, "gamma": 0.05},
            KernelPCA(5, kernel="rbf", gamma=0.05),
        ),
        ("kernel_pca", {"kernel": "poly", "components": 5}, KernelPCA(5, kernel="poly")),
    ],
)
def test_projections_equal_the_library_up_to_sign(name, params, library):
    np.testing.assert_allclose(
        np.abs(run(name, **params)[0].apply(NEW)),
        np.abs(library.fit(X.T).transform(NEW.T).T),
        atol=1e-5,
    )


def test_mixture_and_histogram_columns():
    apart = 20 * (np.arange(300) % 2)  # so far that any start finds the clusters
    x = X + apart
    new = NEW + apart
    mixture = GaussianMixture(2, random_state=0).fit(x.T)
    ours = run("mixture", x, components=2, responsibilities=2)[0].apply(new)
    shares = mixture.predict_proba(new.T).T
    if shares[:, 0].argmax() != ours[4:6, 0].argmax():
        shares = shares[::-1]
    expected = np.vstack([new, shares, shares, mixture.score_samples(new.T)])
    np.testing.assert_allclose(ours, expected, atol=1e-5)

    form, _ = run("histogram", X[:1])
    counts, edges = np.histogram(X[0], 50)
    values = np.r_[
        edges[0], (edges[1:] + edges[:-1]) / 2, edges[-1], edges[0] - 1e-9, edges[-1] + 1e-9
    ]
    np.testing.assert_array_equal(
        form.apply(values[None])[1], np.r_[counts[0], counts, counts[-1], 0, 0]
    )


def test_iqr_drops_rows_of_its_class_only():
    x = np.random.default_rng(2).standard_t(2, size=(1, 300))
    first, third = np.percentile(x[0, Y == 1], [25, 75])
    is_out = (Y == 1) & (np.abs(x[0] - (first + third) / 2) > 2 * (third - first))
    assert is_out.any()
    np.testing.assert_array_equal(run("iqr", x, columns="a", within="positive")[1].x, x[:, ~is_out])


def test_undersample_keeps_the_minority_and_can_correct_for_it():
    _, after = run("undersample", share=0.5, correct=True)
    assert np.bincount(after.y).tolist() == [round((Y == 0).sum() / 2), Y.sum()]
    np.testing.assert_allclose(after.shifts, [np.log(2), 0], atol=0.01)


def test_smote_draws_from_the_same_segments_as_imbalanced_learn():
    x = StandardScaler().fit(X[:2, Y == 1].T).transform(X[:2].T)
    library = SMOTE(random_state=0)
    _, labels = library.fit_resample(x, Y)
    _, after = run("smote", x.T)
    assert np.bincount(after.y).tolist() == np.bincount(labels).tolist()
    parents = x[Y == 1]
    starts = parents[:, None]
    ends = parents[library.nn_k_.kneighbors(parents, return_distance=False)[:, 1:]]
    for new in after.x.T[len(Y) :]:
        by_way_of_new = np.linalg.norm(new - starts, axis=2) + np.linalg.norm(new - ends, axis=2)
        detours = by_way_of_new - np.linalg.norm(ends - starts, axis=2)
        assert detours.min() < 1e-9


@pytest.mark.parametrize("minority", [1, 2, 40])
def test_smote_takes_missing_values_categories_and_few_rows(minority):
    x = np.vstack([np.where(X[0] > 1.5, np.nan, X[0]), RANDOM.choice([0, 5, np.nan], 300)])
    _, after = run("smote", x, (np.arange(300) < minority).astype(int), sizes=(0, 6))
    assert after.y.mean() == 0.5 and set(np.nan_to_num(after.x[1], nan=0)) <= {0, 5}
    assert np.isnan(after.x[0, 300:]).mean() == pytest.approx(
        np.isnan(x[0, :minority]).mean(), abs=0.2
    )


def test_smote_gives_validation_rows_no_children():
    x = X.copy()
    x[0, np.random.default_rng(0).random(300) >= 7 / 8] = 1e6
    _, after = run("smote", x, stops_early=True)
    is_validation = validation_rows(after)
    assert (after.x[0, is_validation] == 1e6).all()
    assert (after.x[0, ~is_validation] < 100).all()


def test_target_encoding_hides_a_row_from_itself():
    codes = RANDOM.integers(1000, size=(1, 3000)).astype(float)
    y = RANDOM.integers(2, size=3000)
    form, after = run("encode", codes, y, sizes=(1000,))
    assert roc_auc_score(y, after.x[0]) < 0.53 and roc_auc_score(y, form.apply(codes)[0]) > 0.75
    assert form.apply(np.array([[-1.0]]))[0, 0] == 0  # an unseen category gets the prior


def test_pairs_find_what_neither_column_shows(tmp_path):
    first, second = RANDOM.integers(12, size=(2, 3000))
    y = RANDOM.integers(2, size=(12, 12))[first, second] ^ (RANDOM.random(3000) < 0.1)
    learners = [
        {"learner": "logistic"},
        {"learner": "logistic", "steps": [{"step": "pairs", "min_categories": 10}]},
    ]
    result = train_on(
        pd.DataFrame({"a": first, "b": second, "y": y}),
        tmp_path,
        recipe={"learners": learners},
        categorical=["a", "b"],
    )
    scores = result["out_of_fold"]["scores"]
    assert scores["logistic"]["roc_auc"] < 0.75 and scores["logistic_2"]["roc_auc"] > 0.87

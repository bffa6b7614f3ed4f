import subprocess
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask_ml.wrappers import ParallelPostFit
from distributed import Client, get_task_stream
from sklearn.ensemble import (
    RandomForestClassifier,
    RandomForestRegressor,
    StackingClassifier,
    StackingRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import stacking
from stacking import StackClassifier, StackRegressor
from tests.conftest import QUICK, ROOT, train_on
from tests.support.tables import mixed_table, number_table

TINY = {
    "folds": {"count": 2},
    "learners": [{"learner": "logistic"}, {"learner": "decision_tree", "params": {"max_depth": 4}}],
}
EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": (
        "repeated rows fall into several folds, a weighted row into one"
    ),
}


@parametrize_with_checks(
    [StackClassifier(recipe=TINY), StackRegressor(recipe=TINY)],
    expected_failed_checks=lambda _: EXCEPTIONS,
)
@pytest.mark.filterwarnings("ignore::stacking.LeftOutWarning")  # some give rows no weight
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def split(frame):
    return frame.drop(columns="y"), frame.y


@pytest.mark.parametrize(
    ("cv", "passthrough", "classes"),
    [(5, False, 2), (KFold(3, shuffle=True, random_state=0), True, 3)],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")  # from the oracle
def test_with_refit_it_equals_stacking_classifier(cv, passthrough, classes):
    x, y = split(number_table())
    x, y = (
        x.drop(columns="amount"),
        np.array(["no", "yes", "maybe"])[y + (classes == 3) * (x.b > 1) * (2 - y)],
    )
    estimators = [
        ("forest", RandomForestClassifier(10, random_state=0)),
        ("knn", KNeighborsClassifier()),
        ("piped", make_pipeline(StandardScaler(), GaussianNB())),
    ]
    common = {
        "estimators": estimators,
        "final_estimator": LogisticRegression(tol=1e-10),
        "cv": cv,
        "passthrough": passthrough,
    }
    ours, theirs = (
        StackClassifier(refit=True, **common).fit(x, y),
        StackingClassifier(**common).fit(x, y),
    )
    new = number_table(seed=1)[list(x)]
    np.testing.assert_allclose(ours.predict_proba(new), theirs.predict_proba(new), atol=1e-5)
    np.testing.assert_array_equal(ours.predict(new), theirs.predict(new))


def test_with_refit_it_equals_stacking_regressor():
    x = number_table().drop(columns="y").to_numpy()
    y = x[:, 0] * x[:, 1] + x[:, 2]
    common = {
        "estimators": [("forest", RandomForestRegressor(5, random_state=0)), ("ridge", Ridge())],
        "final_estimator": Ridge(),
        "cv": 4,
    }
    ours, theirs = (
        StackRegressor(refit=True, **common).fit(x, y),
        StackingRegressor(**common).fit(x, y),
    )
    np.testing.assert_allclose(ours.predict(x + 0.1), theirs.predict(x + 0.1), atol=1e-7)
    np.testing.assert_allclose(ours.transform(x + 0.1), theirs.transform(x + 0.1), atol=1e-7)


def test_in_a_pipeline_in_a_grid_search():
    pipeline = make_pipeline(
        StandardScaler(), StackClassifier([("knn", KNeighborsClassifier())], cv=2)
    )
    search = GridSearchCV(
        pipeline, {"stackclassifier__knn__n_neighbors": [1, 25]}, cv=2, scoring="roc_auc"
    )
    assert search.fit(*split(number_table())).best_params_ == {
        "stackclassifier__knn__n_neighbors": 25
    }


def test_it_trains_what_the_job_trains_and_saves_what_the_job_scores(tmp_path):
    frame = mixed_table().assign(y=lambda frame: np.array(["no", "yes"])[frame.y])
    stack = StackClassifier(recipe=QUICK).fit(*split(frame))
    train_on(frame, tmp_path)
    pd.testing.assert_frame_equal(
        stack.meta_train_, pd.read_parquet(tmp_path / "model" / "meta_train.parquet")
    )
    stack.save(tmp_path / "saved")
    stacking.score(tmp_path / "saved", tmp_path / "train.parquet", tmp_path / "scores")
    scores = pd.read_parquet(tmp_path / "scores")
    np.testing.assert_allclose(scores.score, stack.predict_proba(frame)[:, 1])
    np.testing.assert_array_equal(scores.prediction, stack.predict(frame))


def test_dask_input_gives_lazy_output_and_the_same_model():
    x, y = split(mixed_table())
    expected = StackClassifier(recipe=QUICK).fit(x, y)
    lazy_x, lazy_y = dd.from_pandas(x, npartitions=4), dd.from_pandas(y, npartitions=4)
    with (
        Client(processes=False, protocol="inproc://", dashboard_address="127.0.0.1:0"),
        get_task_stream() as stream,
    ):
        stack = StackClassifier(recipe=QUICK).fit(lazy_x, lazy_y)
        probabilities = stack.predict_proba(
            lazy_x.map_partitions(lambda part: part.loc[300:])
        )  # its first partition is empty
        assert isinstance(probabilities, dd.DataFrame)
        np.testing.assert_allclose(
            probabilities.compute(), expected.predict_proba(x[300:]), atol=1e-9
        )
    assert sum(str(task["key"]).startswith("run_fit_task") for task in stream.data) == 2 * 3 + 4
    np.testing.assert_array_equal(stack.predict(lazy_x).compute(), expected.predict(x))


def test_dask_arrays_and_parallel_post_fit():
    x, y = (each.to_numpy() for each in split(number_table()))
    lazy = da.from_array(x, chunks=(200, 2))
    stack, expected = (
        StackClassifier(recipe=QUICK).fit(lazy, da.from_array(y[:, None], chunks=250)),
        StackClassifier(recipe=QUICK).fit(x, y),
    )
    assert isinstance(stack.predict(lazy), da.Array)
    np.testing.assert_allclose(stack.predict_proba(lazy).compute(), expected.predict_proba(x))
    np.testing.assert_allclose(
        ParallelPostFit(stack).predict_proba(lazy.rechunk({1: -1})).compute(),
        expected.predict_proba(x),
    )


def test_a_splitter_that_leaves_rows_out_is_refused():
    with pytest.raises(ValueError, match="pass time=COLUMN"):
        StackClassifier(recipe=QUICK, cv=TimeSeriesSplit()).fit(*split(number_table()))


def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(
        "import stacking\nfrom tests.support.tables import number_table\n"
        f"frame, recipe = number_table(), {QUICK!r}\nframe.to_parquet('t.parquet')\n"
        "stacking.train('t.parquet', 'y', 'm', recipe=recipe)\n"
        "print(stacking.StackClassifier(recipe=recipe).fit(frame[['a']], "
        "frame.y).predict(frame).shape)\n"
    )
    code = (
        f"import runpy, sys; sys.path.insert(0, {str(ROOT)!r}); "
        "runpy.run_path('script.py', run_name='__main__')"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("(600,)\n", "")


def test_input_as_pandas_and_numpy_users_have_it():
    x, y = split(number_table())
    x = x.set_axis([2, 0, 3, 1], axis=1).assign(band=pd.cut(x.a, 4)).rename(columns={"band": 4})
    stack = StackClassifier(recipe=QUICK, threshold=np.float64(0.3), refit=np.True_).fit(
        x, y.astype("boolean")
    )
    assert stack.predict(x).dtype == bool
    np.testing.assert_array_equal(stack.predict_proba(x[[0, 1, 2, 3, 4]]), stack.predict_proba(x))

"""A frame of any library is the table that its parquet file is."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from distributed import LocalCluster, get_worker

import stacking
from stacking import InputError, StackClassifier
from tests.conftest import QUICK, train_on
from tests.support.tables import mixed_table

OPTIONS = {"id": "key", "missing": "gone", "checkpoints": "none"}


def keyed_table(seed=0):
    frame = mixed_table(400, seed).astype({"colour": "category"})
    frame["count"] = np.where(frame.a > 1, "gone", frame.b.round(2).astype(str))
    return frame.set_axis(pd.Index([f"k{row:03}" for row in range(400)], name="key"))


def in_polars(frame):
    return pytest.importorskip("polars").from_pandas(frame.reset_index())


LIBRARIES = {
    "pandas": lambda frame: frame,
    "arrow": pa.table,
    "polars": in_polars,
    "lazy polars": lambda frame: in_polars(frame).lazy(),
    "dask": lambda frame: dd.from_pandas(frame, npartitions=3),
}


@pytest.fixture(scope="module")
def from_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("from_file")
    return folder / "model", train_on(keyed_table(), folder, **OPTIONS)


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_job_takes_a_frame(library, from_file, tmp_path):
    model, expected = from_file
    convert = LIBRARIES[library]
    night = keyed_table(seed=1)
    trained = stacking.train(
        convert(keyed_table()), "y", tmp_path / "m", recipe=QUICK, test=convert(night), **OPTIONS
    )
    assert trained["model_hash"] == expected["model_hash"]

    probabilities = stacking.load(model).predict_proba(night)[:, 1]
    first, second = night.index[np.argsort(-probabilities)[:2]]
    out = tmp_path / "scores"
    stacking.score(model, convert(night), out, alerts=1, exclude=convert(night.loc[[first]]))
    np.testing.assert_allclose(pd.read_parquet(out).score, probabilities)
    assert list(pd.read_parquet(out / "_alerts.parquet").key) == [second]

    by_model = stacking.evaluate(model, convert(night))["scores"]["stack"]
    by_scores = stacking.evaluate(out, convert(night))["scores"]["stack"]
    assert by_scores["roc_auc"] == pytest.approx(by_model["roc_auc"])
    explained = stacking.explain(model, convert(night), first)
    assert explained["score"] == pytest.approx(probabilities.max())
    assert stacking.profile(convert(night), "y", out=tmp_path / "p.html")["rows"] == 400


def test_a_frame_is_one_dated_night(from_file, tmp_path):
    model, _ = from_file
    stacking.score(model, keyed_table(1), tmp_path, date="2026-01-30")
    assert len(pd.read_parquet(tmp_path / "date=2026-01-30")) == 400
    with pytest.raises(InputError, match="one night"):
        stacking.score(model, keyed_table(1), tmp_path, date="2026-01-30..2026-01-31")


def test_compare_takes_frames():
    result = stacking.compare(
        keyed_table(), "y", recipes=[QUICK, QUICK], unlabeled=keyed_table(1), **OPTIONS
    )
    assert len(result["recipes"]) == 2


def only_on_a_worker(part):
    get_worker()
    return part


def test_a_dask_frame_is_computed_on_the_named_cluster(from_file, tmp_path):
    model, _ = from_file
    night = dd.from_pandas(keyed_table(1), npartitions=2)
    night = night.map_partitions(only_on_a_worker, meta=night._meta)
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(processes=False, **local) as cluster:
        result = stacking.score(model, night, tmp_path / "s", scheduler=cluster.scheduler_address)
    assert result["rows"]["scored"] == 400


@pytest.mark.parametrize("library", ["pandas", "dask"])
def test_a_bad_cell_is_placed_in_the_whole_frame(library, tmp_path):
    frame = keyed_table()
    frame.loc["k350", "count"] = "oops"
    with pytest.raises(InputError, match="row 351.*oops"):
        stacking.train(LIBRARIES[library](frame), "y", tmp_path, partition_rows=100, **OPTIONS)


def test_no_error_prints_rows(tmp_path):
    frame = pd.DataFrame({"name": ["Ada Secret", "Bo Secret"], "y": [0, 1]})
    mistakes = [
        {"table": frame, "target": frame.name},
        {"table": frame, "target": list(frame.name)},
        {"table": frame, "target": "y", "recipe": {"test": frame}},
        {"table": frame.to_dict(), "target": "y"},
        {"table": frame.to_numpy(), "target": "y"},
        {"table": frame.to_csv(), "target": "y"},
        {"table": pa.table(frame), "target": "absent"},
    ]
    for arguments in mistakes:
        with pytest.raises(InputError) as refusal:
            stacking.train(out=tmp_path / "model", **arguments)
        assert "Secret" not in str(refusal.value)


@pytest.mark.parametrize("library", ["arrow", "polars"])
def test_an_estimator_finds_the_names_of_any_frame(library):
    frame = keyed_table().drop(columns="count")
    expected = StackClassifier(recipe=QUICK, id="key").fit(frame.drop(columns="y"), frame.y)
    table = LIBRARIES[library](frame)
    x = table.select([*frame.columns.drop("y"), "key"])
    stack = StackClassifier(recipe=QUICK, id="key").fit(x, table["y"], unlabeled=x)
    assert list(stack.feature_names_in_) == [*expected.feature_names_in_, "key"]
    np.testing.assert_allclose(stack.predict_proba(table), expected.predict_proba(frame))

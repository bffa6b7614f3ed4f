"""Past the cap, fits draw their own rows, and boosters hold theirs in bytes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import stacking
from stacking.model.bins import Bins
from stacking.steps.binning import MOST_BINS, Bin, EncodeBytes, as_bytes
from stacking.steps.encoding import Encode
from stacking.steps.step import Columns, FitRows, Setting
from stacking.storage.models import load_model
from stacking.training import trial
from stacking.training.fitter import Fitter

BOOSTER = {"learner": "lightgbm", "name": "boost", "patience": 5, "params": {"n_estimators": 40}}
LINEAR = {"learner": "logistic", "name": "linear"}
CAP = 16_000  # a thousand rows of 16 cells, or 3,810 binned ones with a large category
SETTING = Setting(seed=0, repeat=0)


def table(rows, seed=0):
    random = np.random.default_rng(seed)
    a, b, c = random.normal(size=(3, rows))
    shop = random.integers(400, size=rows)
    margins = 2 * a * (b > 0) + np.random.default_rng(9).normal(0, 1.5, 400)[shop] - 1
    return pd.DataFrame(
        {
            "id": seed * 10**6 + np.arange(rows),
            "a": a,
            "b": b,
            "c": np.where(c > 1, np.nan, c),
            "shop": [f"s{code}" for code in shop],
            "kind": random.choice(["x", "y", None], rows),
            "y": (random.logistic(size=rows) < margins).astype(int),
        }
    )


def train(frame, folder, learners, recipe=None, **options):
    content = {"learners": learners, "max_cells": CAP, "folds": {"count": 3}} | (recipe or {})
    return stacking.train(
        frame, "y", folder, recipe=content, id="id", checkpoints="none", **options
    )


def meta_train(folder):
    return pd.read_parquet(folder / "meta_train.parquet")


@pytest.fixture
def fitted_rows(monkeypatch):
    """By learner, the numbers of the rows of each fit, and whether their cells were bytes."""
    seen = {}
    fit = Fitter.fit

    def noting(self, spec, *more):
        rows = self.rows.where(spec.split.is_fitted(self.rows))
        entry = (spec.split.fold, set(rows.numbers), rows.x.dtype == np.uint8)
        seen.setdefault(spec.learner.name, []).append(entry)
        return fit(self, spec, *more)

    monkeypatch.setattr(Fitter, "fit", noting)
    return seen


def test_each_fit_draws_its_own_rows_and_none_of_its_fold(tmp_path, fitted_rows):
    result = train(table(30_000), tmp_path, [BOOSTER, LINEAR])
    folds = meta_train(tmp_path).fold.to_numpy()
    assert len(folds) == 30_000
    for name, size, is_binned in [("boost", 3810, True), ("linear", CAP / 16, False)]:
        for fold, numbers, in_bytes in fitted_rows[name]:
            assert len(numbers) == pytest.approx(size, rel=0.1)
            assert in_bytes == is_binned
            assert fold not in folds[list(numbers)]
        in_any = set.union(*(numbers for _, numbers, _ in fitted_rows[name]))
        assert len(in_any) > 2.3 * size
        if is_binned:
            assert result["rows"]["fitted"] == pytest.approx(len(in_any), rel=0.05)


def test_pairs_of_categories_count_towards_the_cap(tmp_path, fitted_rows):
    random = np.random.default_rng(0)
    shops = {f"shop{place}": random.integers(60, size=9000).astype(str) for place in range(7)}
    frame = table(9000).assign(**{name: np.char.add("s", codes) for name, codes in shops.items()})
    train(frame, tmp_path, [BOOSTER], {"steps": [{"step": "pairs"}]})
    width = 4 + 2 * (8 + 28) + 12
    assert len(fitted_rows["boost"][0][1]) == pytest.approx(10 * CAP / width, rel=0.1)


def test_binned_rows_teach_as_much_as_numbers_and_keep_the_rate(tmp_path):
    frame = table(5600)
    fresh = table(10_000, seed=1)
    train(frame, tmp_path / "bytes", [BOOSTER])
    train(frame, tmp_path / "numbers", [BOOSTER], {"max_cells": 10**7})
    binned, plain = (
        stacking.load(tmp_path / name).predict_proba(fresh)[:, 1] for name in ("bytes", "numbers")
    )
    steps = load_model(tmp_path / "bytes", ()).stack.levels[0].fits[0].steps
    assert isinstance(steps[0], Bins)
    assert roc_auc_score(fresh.y, binned) > roc_auc_score(fresh.y, plain) - 0.01
    assert binned.mean() == pytest.approx(fresh.y.mean(), abs=0.02)


def test_noise_is_reported_as_noise(tmp_path):
    frame = table(12_000)
    frame["y"] = np.random.default_rng(1).permutation(frame.y)
    train(frame, tmp_path, [BOOSTER | {"patience": None}])
    assert roc_auc_score(frame.y, meta_train(tmp_path).boost) == pytest.approx(0.5, abs=0.02)


def test_partitions_workers_and_threads_change_no_output(tmp_path, monkeypatch):
    frame = table(12_000)
    frame.to_parquet(tmp_path / "table.parquet", row_group_size=1000)
    train(frame, tmp_path / "one", [BOOSTER])
    monkeypatch.setattr("stacking.training.level_tasks.FEWEST_THREADED_ROWS", 0)
    train(tmp_path / "table.parquet", tmp_path / "two", [BOOSTER], partition_rows=1000, workers=2)
    pd.testing.assert_frame_equal(meta_train(tmp_path / "one"), meta_train(tmp_path / "two"))


@pytest.mark.parametrize("kind", ["multiclass", "regression", "forward"])
def test_other_tasks_and_folds_learn_from_bytes(tmp_path, fitted_rows, kind):
    frame = table(9000)
    options = {}
    if kind == "multiclass":
        frame["y"] += frame.b > 1
    elif kind == "regression":
        frame["y"] += 3 * frame.a
    else:
        frame["when"] = pd.date_range("2024-01-01", periods=len(frame), freq="10min")
        options = {"time": "when", "gap": "1d"}
    train(frame, tmp_path, [BOOSTER], **options)
    assert all(in_bytes for *_, in_bytes in fitted_rows["boost"])
    predicted = stacking.load(tmp_path).predict(frame)
    assert np.corrcoef(predicted, frame.y)[0, 1] > 0.45


def test_a_sample_that_lacks_only_a_surplus_is_shared(tmp_path, fitted_rows):
    frame = table(20_000)
    frame["y"] = (frame.id % 900 == 0).astype(int)
    train(frame, tmp_path, [BOOSTER])
    assert not any(in_bytes for *_, in_bytes in fitted_rows["boost"])


def test_rows_that_only_an_own_sample_had_are_not_judged(tmp_path):
    frame = table(12_000)
    train(frame, tmp_path, [BOOSTER])
    for rows in (frame, frame.assign(id=frame.id + 10**7)):
        with pytest.raises(stacking.InputError, match="no honest figure"):
            stacking.evaluate(tmp_path, rows)
    assert stacking.evaluate(tmp_path, table(3000, seed=1))["rows"] == 3000


def test_a_trial_leaves_out_only_the_learners_that_add_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(trial, "LARGE_ROWS", 1000)
    monkeypatch.setattr(trial, "TRIAL_ROWS", 3000)
    blind = {"learner": "sklearn.dummy:DummyClassifier", "name": "blind"}
    tried = train(table(12_000), tmp_path / "tried", [blind, BOOSTER], {"trial": True})
    assert list(tried["skipped"]) == ["blind"]
    assert "blind" not in meta_train(tmp_path / "tried")
    assert not train(table(12_000), tmp_path / "all", [blind, BOOSTER])["skipped"]


@pytest.mark.parametrize("seed", range(8))
def test_bins_keep_the_order_and_are_about_even(seed):
    random = np.random.default_rng(seed)
    values = random.lognormal(0, 3, 20_000).round(seed)
    values[random.random(len(values)) < seed / 10] = 0
    values[:3] = np.nan, np.inf, -np.inf
    form, _ = Bin(step="bin").fit(values[None], Columns.numeric(["a"]), SETTING)
    [bins] = form.apply(values[None])
    assert np.isnan(bins[0])
    assert (np.diff(bins[1:][np.argsort(values[1:])]) >= 0).all()
    assert 0.8 * MOST_BINS < len(np.unique(bins[1:])) <= MOST_BINS
    assert len(np.unique(values[3:][bins[3:] == bins[values == 0].max(initial=-1)])) <= 1


def test_a_category_past_two_bytes_is_encoded_in_the_same_order():
    random = np.random.default_rng(0)
    codes = random.choice([0, 253, 254, 256, 65_534, 70_000, np.nan], 4000)
    x = np.array([codes, random.integers(3, size=4000)])
    y = (random.random(4000) < np.nan_to_num(codes % 7, nan=2.5) / 7).astype(np.intp)
    columns = Columns(("shop", "kind"), (70_001, 3))
    rows = FitRows(x=x, columns=columns, y=y, classes=2, inner=random.random(4000))
    _, expected = Encode(step="encode", keep=48).run(rows, SETTING)
    in_bytes = FitRows(**vars(rows) | {"x": as_bytes(x, columns)})
    _, encoded = EncodeBytes(step="encode").run(in_bytes, SETTING)
    assert encoded.columns == expected.columns
    for ours, theirs in zip(encoded.x, expected.x, strict=True):
        np.testing.assert_array_equal(ours, np.unique(theirs, return_inverse=True)[1])

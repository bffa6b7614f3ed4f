"""Small versions of tables that are larger than the cap on a fit."""

import numpy as np
import pandas as pd
import pytest
from dask.sizeof import sizeof
from sklearn.metrics import roc_auc_score

import stacking
from stacking.features.history.computing import ExtendedPartition
from stacking.learners.learner import Learner
from stacking.recipes.recipe import Recipe
from stacking.steps.outliers import Iqr
from stacking.tables.files import FilePartition
from stacking.training.table import NumberedPartition
from tests.conftest import QUICK, train_on
from tests.support.tables import meta_train, number_table

CAPPED = QUICK | {"max_cells": 32_000}


@pytest.fixture(scope="module")
def frame():
    return number_table(30_000, positives=0.02)


def test_every_row_gets_an_output_and_the_sampling_is_corrected(frame, tmp_path):
    result = train_on(frame, tmp_path, recipe=CAPPED, partition_rows=4000)
    outputs = meta_train(tmp_path)
    assert result["rows"]["fitted"] < len(frame) and "capped" in " ".join(result["notes"])
    assert (
        outputs.y.equals(frame.y)
        and outputs.notna().all().all()
        and result["out_of_fold"]["rows"] == len(frame)
    )
    assert result["out_of_fold"]["scores"]["lightgbm"]["roc_auc"] == pytest.approx(
        roc_auc_score(frame.y, outputs.lightgbm)
    )
    assert outputs.logistic.mean() == pytest.approx(0.02, rel=0.1)
    assert stacking.load(result["model"]).predict_proba(frame)[:, 1].mean() == pytest.approx(
        0.02, rel=0.15
    )


def test_the_cap_counts_cells_after_smote_and_cuts_rare_classes_last(frame, tmp_path, monkeypatch):
    sizes = []
    fit = Learner.fit

    def watch(learner, rows, *others):
        sizes.append((learner.name, len(rows.y), int((rows.y[rows.inner >= 0] == 1).sum())))
        return fit(learner, rows, *others)

    monkeypatch.setattr(Learner, "fit", watch)
    train_on(frame, tmp_path, recipe=CAPPED | {"steps": [{"step": "smote"}]})
    first_level = [size for size in sizes if size[0] != "stack"]
    assert (
        all(1700 < rows < 2200 and positives == 400 for _, rows, positives in first_level)
        and len(first_level) == 6
    )


def test_quartiles_are_those_of_all_the_rows_of_a_fit(frame, tmp_path, monkeypatch):
    used, run = [], Iqr.run
    monkeypatch.setattr(
        Iqr,
        "run",
        lambda self, rows, setting: used.append(setting.quartiles) or run(self, rows, setting),
    )
    steps = [
        {"step": "log1p", "columns": ["amount"]},
        {"step": "iqr", "columns": ["amount"], "within": "negative"},
    ]
    train_on(frame, tmp_path, recipe=CAPPED | {"steps": steps}, partition_rows=7000)
    values, folds = np.sign(frame.amount) * np.log1p(frame.amount.abs()), meta_train(tmp_path).fold
    expected = {
        tuple(np.percentile(values[(folds != fold) & (frame.y == 0)], [25, 75]))
        for fold in range(3)
    }
    assert {tuple(each[0]) for each in used} == expected


@pytest.mark.parametrize(
    ("recipe", "passes"),
    [(QUICK, 2), (CAPPED, 4), (CAPPED | {"steps": [{"step": "iqr", "columns": ["a"]}]}, 5)],
)
def test_passes_over_the_features_are_few(frame, tmp_path, monkeypatch, recipe, passes):
    reads = []
    batches = FilePartition.batches
    monkeypatch.setattr(
        FilePartition,
        "batches",
        lambda self, schema, *size: reads.append(schema.names) or batches(self, schema, *size),
    )
    model = train_on(frame[:12_000], tmp_path, recipe=recipe)["model"]
    assert sum("a" in names for names in reads) == passes and len(reads) <= 4 + max(passes - 3, 0)
    reads.clear()
    stacking.score(model, tmp_path / "train.parquet", tmp_path / "scores")
    assert len(reads) == 1


def test_a_learner_that_cannot_finish_is_refused_before_any_fit(tmp_path):
    with pytest.raises(
        stacking.InputError,
        match="svc would be fitted on 120,000 rows.*undersample step, set max_cells",
    ):
        train_on(number_table(150_000), tmp_path, recipe={"learners": [{"learner": "svc"}]})
    assert [path.name for path in tmp_path.iterdir()] == ["train.parquet"]


def test_large_trees_on_many_columns_fit_in_a_small_worker(tmp_path):
    random = np.random.default_rng(0)
    frame = (
        pd.DataFrame(random.normal(size=(600, 1000)))
        .add_prefix("x")
        .assign(y=random.integers(2, size=600))
    )
    learners = [
        {"learner": name, "params": {"n_estimators": 1, "num_leaves": 1024, "max_bin": 255}}
        for name in ("lightgbm", "histogram_forest")
    ]
    recipe = {"folds": {"count": 2}, "learners": learners}
    train_on(frame, tmp_path, recipe=recipe, workers=1, memory_limit="1.2GiB")
    assert len(meta_train(tmp_path)) == 600


@pytest.mark.parametrize(
    ("rows", "columns", "repeats"), [(500, 20, 3), (500, 5000, 1), (50_000, 20, 1)]
)
def test_only_small_tables_are_repeated(rows, columns, repeats):
    assert Recipe(repeats="auto").for_size(rows, columns).repeats == repeats


@pytest.mark.parametrize(
    ("rows", "columns", "most", "folds", "repeats"),
    [
        (1000, 20, 100, 15, 1),
        (1000, 20, 2, 5, 3),  # a rare class, or folds in time
        (1000, 5000, 100, 5, 1),
        (50_000, 20, 100, 5, 1),
        (5_000_000, 20, 100, 3, 1),
    ],
)
def test_the_smaller_the_table_the_more_folds(rows, columns, most, folds, repeats):
    recipe = Recipe(repeats="auto", folds={"count": "auto"}).for_size(rows, columns, most)
    assert (recipe.folds.count, recipe.repeats) == (folds, repeats)


def test_dask_sees_the_features_that_a_numbered_partition_holds():
    features = np.zeros((50, 1000), np.float32)
    partition = NumberedPartition(ExtendedPartition(None, 0, [], features), None)
    assert sizeof(partition) >= features.nbytes

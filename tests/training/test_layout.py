"""Invariants 2 and 3: workers, partitions, formats and batches change no fold and no score."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stacking
from stacking.training.folds.dealt import PlainFolds, StratifiedFolds
from stacking.training.rows import Rows
from tests.conftest import train_on
from tests.support.tables import meta_train, mixed_table

RECIPE = {
    "folds": {"count": 3},
    "steps": [{"step": "iqr", "columns": ["a"]}],
    "learners": [
        {"learner": "lightgbm", "patience": 5, "steps": [{"step": "smote"}]},
        {"learner": "mlp", "patience": 2, "params": {"max_iter": 10}, "steps": [{"step": "rank"}]},
        {"learner": "knn"},
        {"learner": "svc"},
    ],
}


@given(
    labels=st.lists(st.integers(0, 2), min_size=1, max_size=300),
    cut=st.integers(0, 300),
    kind=st.sampled_from([PlainFolds, StratifiedFolds]),
    shuffle=st.booleans(),
)
def test_folds_are_balanced_and_ignore_partitions(labels, cut, kind, shuffle):
    y = np.array(labels, np.int16)

    def counts(part):
        return np.bincount(part, minlength=3)[None]

    def assign(start, end):
        folds = kind(count=4, repeats=2, seed=0, totals=counts(y), shuffle=shuffle)
        return folds.assign(Rows.of(y[start:end], None), counts(y[:start]))

    whole = assign(0, len(y))
    np.testing.assert_array_equal(np.hstack([assign(0, cut), assign(cut, len(y))]), whole)
    for members in [y == label for label in range(3)] if kind is StratifiedFolds else [y >= 0]:
        assert np.ptp(np.bincount(whole[1, members], minlength=4)) <= 1


@pytest.mark.parametrize("cap", [{}, {"max_cells": 8000}])
def test_training_ignores_workers_partitions_and_format(tmp_path, cap):
    frame, recipe = mixed_table(), RECIPE | cap
    plain = train_on(frame, tmp_path / "plain", recipe=recipe)
    frame.to_csv(tmp_path / "train.csv", index=False)
    layout = {"partition_rows": 170, "workers": None if cap else 2}
    other = stacking.train(tmp_path / "train.csv", "y", tmp_path / "model", recipe=recipe, **layout)
    pd.testing.assert_frame_equal(
        meta_train(tmp_path), meta_train(tmp_path / "plain"), atol=1e-6, rtol=0
    )
    assert other["out_of_fold"]["scores"]["stack"] == pytest.approx(
        plain["out_of_fold"]["scores"]["stack"]
    )
    scores = [
        stacking.load(each["model"]).predict_proba(mixed_table(seed=1)) for each in (plain, other)
    ]
    np.testing.assert_allclose(*scores, atol=1e-6)


def test_a_score_depends_on_its_row_alone(tmp_path):
    model, new = (
        train_on(mixed_table(), tmp_path, recipe=RECIPE)["model"],
        mixed_table(2300, seed=1),
    )
    loaded = stacking.load(model)
    together = loaded.predict_proba(new)[:, 1]
    alone = [loaded.predict_proba(new.iloc[[row]])[0, 1] for row in range(0, len(new), 50)]
    np.testing.assert_allclose(alone, together[::50], atol=1e-6)
    new.iloc[::-1, ::-1].to_csv(tmp_path / "reversed.csv", index=False)
    stacking.score(model, tmp_path / "reversed.csv", tmp_path / "scores", partition_rows=333)
    np.testing.assert_allclose(
        pd.read_parquet(tmp_path / "scores").score[::-1], together, atol=1e-6
    )

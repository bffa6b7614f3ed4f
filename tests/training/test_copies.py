"""Copies of rows must not flatter the report, and natural repeats must not lower it."""

import numpy as np
import pandas as pd
import pytest

from tests.conftest import train_on
from tests.support.tables import meta_train, mixed_table, number_table

MEMORISER = {"learners": [{"learner": "decision_tree"}]}


def few_values(values, noise):
    """Three columns of codes, whose every combination has its own usual label."""
    random = np.random.default_rng(0)
    codes = random.integers(values, size=(3, 3000))
    usual = random.integers(2, size=[values] * 3)[tuple(codes)]
    return pd.DataFrame(codes.T, columns=["a", "b", "c"]).assign(
        y=usual ^ (random.random(3000) < noise)
    )


def auc(result, learner="decision_tree"):
    return result["out_of_fold"]["scores"][learner]["roc_auc"]


@pytest.mark.parametrize("copied", ["all", "some", "positives"])
@pytest.mark.parametrize("options", [{}, {"segment": "colour"}, {"max_cells": 16_000}])
def test_copies_of_noise_score_as_chance(tmp_path, copied, options):
    frame = mixed_table(signal=0).drop(columns="shop")
    copies = {"all": [frame], "some": [frame[:400]], "positives": [frame[frame.y == 1]] * 3}[copied]
    table = pd.concat([frame, *copies], ignore_index=True).reset_index(names="key")
    assert auc(train_on(table, tmp_path, recipe=MEMORISER | options, id="key")) < 0.56


def test_a_doubled_table_is_known_among_natural_repeats(tmp_path):
    frame = few_values(15, noise=0.5)
    assert (
        auc(train_on(pd.concat([frame, frame], ignore_index=True), tmp_path, recipe=MEMORISER))
        < 0.55
    )


def test_copies_share_a_fold_in_any_partitions(tmp_path):
    table = pd.concat([number_table()] * 2, ignore_index=True)
    train_on(table, tmp_path / "whole", recipe=MEMORISER)
    train_on(table, tmp_path / "parts", recipe=MEMORISER, partition_rows=170)
    folds = meta_train(tmp_path / "whole").fold.to_numpy()
    assert (folds[:600] == folds[600:]).all() and (
        folds == meta_train(tmp_path / "parts").fold
    ).all()


def test_copies_do_not_fool_early_stopping(tmp_path):
    frame = number_table(900, signal=0, positives=0.5).assign(part=np.arange(900) % 2)
    recipe = {"learners": [{"learner": "lightgbm", "patience": 5}], "folds": {"column": "part"}}
    train_on(pd.concat([frame, frame], ignore_index=True), tmp_path, recipe=recipe)
    assert meta_train(tmp_path).lightgbm.std() < 0.1


@pytest.mark.parametrize(("values", "noise"), [(3, 0.1), (8, 0.1), (8, 0), (12, 0.1)])
def test_natural_repeats_still_inform_each_other(tmp_path, values, noise):
    result = train_on(few_values(values, noise), tmp_path, recipe=MEMORISER)
    assert result["folds"]["kind"] == "stratified" and auc(result) > 0.7


@pytest.mark.parametrize(("name", "target"), [("bank", "y"), ("adult", "income")])
def test_the_repeats_of_public_tables_are_natural(tmp_path, data, name, target):
    recipe = {
        "learners": [{"learner": "decision_tree", "params": {"max_depth": 2}}],
        "folds": {"count": 2},
    }
    result = train_on(pd.read_parquet(data / name / "train.parquet"), tmp_path, target, recipe)
    assert result["folds"]["kind"] == "stratified"


@pytest.mark.parametrize(
    "exports",
    [
        lambda frame: [frame.assign(batch=1), frame.assign(batch=2)],
        lambda frame: [frame.assign(batch="old"), frame[:200].assign(batch="new")],
        lambda frame: [frame, frame.round(4)],
        lambda frame: [frame, frame.round(2)],
    ],
)
def test_near_copies_of_noise_score_as_chance(tmp_path, exports):
    table = pd.concat(exports(number_table(900, signal=0)), ignore_index=True)
    result = train_on(table, tmp_path, recipe=MEMORISER)
    assert result["folds"]["kind"] == "grouped"
    assert auc(result) < 0.56


def test_copies_of_positives_do_not_raise_precision(tmp_path):
    frame = number_table(1500, signal=0, positives=0.1)
    table = pd.concat([frame, *[frame[frame.y == 1]] * 4], ignore_index=True)
    scores = train_on(table, tmp_path, recipe=MEMORISER, partition_rows=400)["out_of_fold"][
        "scores"
    ]
    assert scores["stack"]["average_precision"] == pytest.approx(frame.y.mean(), abs=0.04)

"""A column that alone gives the label away stops training. One that is merely strong does not."""

import numpy as np
import pandas as pd
import pytest

import stacking
from stacking.errors import CheckFailed
from stacking.recipes.recipe import load_recipe
from stacking.training.plan import TrainingRequest, plan_training
from stacking.training.sinks import Nowhere
from stacking.training.train import train_stack
from tests.conftest import QUICK, train_on
from tests.support.reading import RUNNER, opened

RANDOM = np.random.default_rng(0)
Y = (RANDOM.random(3000) < 0.1).astype(int)
NOISE = RANDOM.normal(size=len(Y))


class Passed(Exception):
    pass


@pytest.fixture
def check(monkeypatch):
    """Train up to the first fit."""

    def stop(*_):
        raise Passed

    def run(path, target="y", **options):
        recipe = load_recipe(QUICK, options | {"target": target})
        plan = plan_training(RUNNER, TrainingRequest(opened(path), recipe, "quick"))
        with pytest.raises(Passed):
            train_stack(RUNNER, plan, unlabeled=None, checkpoints=None, sink=Nowhere())

    monkeypatch.setattr("stacking.training.train.fit_level", stop)
    return run


def table(folder, column, y=Y):
    pd.DataFrame({"noise": NOISE, "v": column, "y": y}).to_parquet(folder / "table.parquet")
    return folder / "table.parquet"


GIVE_AWAYS = {
    "a copy": (1 - Y, Y),
    "codes in no order": (2 * RANDOM.integers(0, 4, len(Y)) + Y, Y),
    "a category": (np.where(Y, "refunded", RANDOM.choice(["paid", "open"], len(Y))), Y),
    "a later amount": (Y * np.abs(NOISE), Y),
    "a reason that only positives have": (
        [f"r{row % 400}" if y else None for row, y in enumerate(Y)],
        Y,
    ),
    "three classes": (NOISE.round(2), np.digitize(NOISE.round(2), [-1, 1])),
    "a regression's own logarithm": (
        np.log(np.arange(1.5, len(Y) + 1)),
        np.arange(1.5, len(Y) + 1),
    ),
}
MERELY_STRONG = {
    "four deviations apart": (NOISE + 4 * Y, Y),
    "right 97 times in 100": (Y ^ (RANDOM.random(len(Y)) < 0.03), Y),
    "certain of half the positives": (Y * (NOISE > 0), Y),
    "rows that repeat": (np.tile(NOISE[:150], 20), np.tile(Y[:150], 20)),
    "a close estimate": (
        NOISE + RANDOM.normal(0, 0.1, len(Y)),
        NOISE + RANDOM.normal(0, 0.1, len(Y)),
    ),
}


@pytest.mark.parametrize("name", GIVE_AWAYS)
def test_a_give_away_is_named(name, check, tmp_path):
    with pytest.raises(CheckFailed, match="Column 'v'.*--drop v.*--accept leak"):
        check(table(tmp_path, *GIVE_AWAYS[name]), drop="noise")


@pytest.mark.parametrize("name", MERELY_STRONG)
def test_a_strong_column_passes(name, check, tmp_path):
    check(table(tmp_path, *MERELY_STRONG[name]))


def test_the_check_can_be_accepted(tmp_path):
    train_on(pd.DataFrame({"v": Y, "noise": NOISE, "y": Y}), tmp_path, accept="leak")
    assert (tmp_path / "model/metrics.json").exists()


def test_the_handbooks_scenario_stops_training(data, tmp_path):
    with pytest.raises(CheckFailed, match="TX_FRAUD_SCENARIO") as stopped:
        stacking.train(
            data / "handbook/daily",
            "TX_FRAUD",
            tmp_path / "model",
            recipe=QUICK,
            id="TRANSACTION_ID",
        )
    assert stopped.value.exit_status == 3
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("creditcard", "Class"),
        ("handbook", "TX_FRAUD"),
        ("santander", "TARGET"),
        ("adult", "income"),
        ("bank", "y"),
        ("amazon", "ACTION"),
        ("forest", "Cover_Type"),
        ("housing", "median_house_value"),
    ],
)
def test_the_public_tables_pass(name, target, check, data):
    check(data / name / "train.parquet", target, max_cells=3_000_000)

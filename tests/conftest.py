import json
import os
import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import stacking
from stacking.simulation import card_transactions

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("STACKING_DATA", ROOT.parent / "shared" / "data"))

# Trains in well under a second.
QUICK = {
    "folds": {"count": 3},
    "learners": [
        {"learner": "lightgbm", "params": {"n_estimators": 25, "num_leaves": 7}},
        {"learner": "logistic"},
    ],
}


def command(*arguments, status=0, **options):
    """Run `stacking` as a real process. It takes seconds, so most tests call the functions."""
    done = subprocess.run(
        [sys.executable, "-m", "stacking", *map(str, arguments)],
        capture_output=True,
        text=True,
        **options,
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return json.loads(done.stdout) if "--json" in arguments and not status else done


def train_on(frame, folder, target="y", recipe=QUICK, **options):
    """Train on a data frame through a real file, into `folder / "model"`."""
    folder.mkdir(exist_ok=True, parents=True)
    frame.to_parquet(folder / "train.parquet")
    return stacking.train(
        folder / "train.parquet", target, folder / "model", recipe=recipe, **options
    )


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("the public tables are not here: set STACKING_DATA")
    return DATA


@pytest.fixture(scope="session")
def cards(tmp_path_factory):
    """A folder, only to be read, of `train.parquet`, a later `night.parquet` and a `model`."""
    folder = tmp_path_factory.mktemp("cards")
    card_transactions(date(2025, 2, 1), 1, per_day=3000).to_parquet(folder / "night.parquet")
    history = card_transactions(date(2025, 1, 1), 30, per_day=500)
    train_on(history, folder, "fraud", id="transaction", drop="card", test=folder / "night.parquet")
    return folder

"""A small table of transactions, and its backtest."""

from datetime import date

import pandas as pd

import stacking
from stacking.simulation import raw_transactions

FIRST_DAY = date(2025, 1, 1)
RECIPE = {
    "folds": {"count": 2},
    "learners": [{"learner": "lightgbm", "params": {"n_estimators": 10, "num_leaves": 5}}],
}
PLAIN = {"id": "transaction", "time": "time", "gap": "2d", "recipe": RECIPE}
BUDGET = {"alerts": 5, "per": "card"}


def transactions(days=16):
    """The rows with their label, and the chargebacks with the time at which each came."""
    rows, listed = raw_transactions(FIRST_DAY, days, per_day=150)
    rows["fraud"] = (rows.transaction.isin(listed.transaction) | (rows.amount > 90)).astype(int)
    frauds = rows[rows.fraud == 1]
    delays = pd.to_timedelta(frauds.index % 4, "D")
    return rows, pd.DataFrame({"transaction": frauds.transaction, "known": frauds.time + delays})


def backtest(table, out, **options):
    schedule = {"every": "2d", "window": "8d", "start": "2025-01-13"}
    return stacking.backtest(table, "fraud", out, **(PLAIN | BUDGET | schedule | options))


def scores_in(folder):
    scores = pd.read_parquet(folder / "scores")
    return scores.astype({"date": str})


def written_at(folder):
    """For each model and night, by its folder's name."""
    manifests = [*folder.glob("models/2*/_manifest.json"), *folder.glob("scores/*/_manifest.json")]
    return {path.parent.name: path.stat().st_mtime_ns for path in manifests}

"""Made-up payments, a file for each day, for the benchmarks of history."""

from datetime import date, timedelta

import numpy as np
import pandas as pd

from benchmarks.harness import WORK

FOLDER = WORK / "history"
FIRST_DAY = date(2025, 1, 1)
DAY = 86_400
ROLES = [
    *("--target", "fraud", "--id", "id", "--time", "at", "--gap", "7d"),
    *("--entity", "card", "--entity", "terminal"),
]
LIGHT_RECIPE = 'learners = [{ learner = "lightgbm", params = { n_estimators = 50 } }]'


def day_name(day):
    return str(FIRST_DAY + timedelta(day))


def _payments_of(day, per_day, cards):
    """Times are distinct, up to one row a second. One terminal in a hundred is mostly fraud."""
    random = np.random.default_rng(day)
    terminal = random.integers(2 * cards, size=per_day)
    seconds = np.arange(per_day) * DAY // per_day
    rows = pd.DataFrame(
        {
            "id": day * per_day + np.arange(per_day),
            "at": pd.Timestamp(day_name(day)) + pd.to_timedelta(seconds, "s"),
            "card": random.integers(cards, size=per_day),
            "terminal": terminal,
            "amount": random.lognormal(3.5, 1, per_day).round(2),
        }
    )
    is_fraud = random.random(per_day) < np.where(terminal % 100, 0.003, 0.6)
    return rows, rows.id[is_fraud]


def payments(rows, days, cards):
    """A folder with `raw/DATE.parquet` and `chargebacks.csv`, which is written once."""
    folder = FOLDER / f"{rows}-rows-{days}-days-{cards}-cards"
    if not (folder / "chargebacks.csv").exists():
        (folder / "raw").mkdir(parents=True, exist_ok=True)
        frauds = []
        for day in range(days):
            table, fraud_ids = _payments_of(day, rows // days, cards)
            table.to_parquet(folder / "raw" / f"{day_name(day)}.parquet")
            frauds.append(fraud_ids)
        pd.concat(frauds).to_csv(folder / "chargebacks.csv", index=False)
    return folder


def training_flags(folder):
    """With one small learner, so that most of the time goes to the history."""
    recipe = folder / "light.toml"
    recipe.write_text(LIGHT_RECIPE)
    labels = folder / "chargebacks.csv"
    saving = "--checkpoints", "none", "--out", folder / "model"
    return *ROLES, "--labels", labels, "--recipe", recipe, *saving, "--json"

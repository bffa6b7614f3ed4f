"""Every command and the Python interface, on a small and a large table of simulated purchases."""

import shutil
from datetime import date

import stacking
from benchmarks.harness import STACKING, WORK, print_table, run
from benchmarks.kernels import timed
from stacking.simulation import card_transactions

SIZES = {"small": 10_000, "large": 1_000_000}
MEANING = ["--target", "fraud", "--id", "transaction", "--drop", "card"]


def seconds_by_command(folder, rows):
    frame = card_transactions(date(2025, 1, 1), 100, rows // 100, seed=3)
    frame.to_parquet(parquet := folder / "table.parquet", row_group_size=250_000)
    frame.to_csv(csv := folder / "table.csv", index=False)
    card_transactions(date(2025, 6, 1), 10, rows // 10, seed=3).to_parquet(
        later := folder / "later.parquet", row_group_size=250_000
    )
    model, scores = folder / "model", folder / "scores"
    commands = {
        "train, CSV": ["train", csv, *MEANING, "--out", model, "--checkpoints", "none"],
        "score, parquet": ["score", model, parquet, "--out", folder / "from parquet"],
        "score, CSV to CSV": ["score", model, csv, "--out", folder / "scores.csv"],
        "score, 100 alerts per card": [
            "score",
            model,
            later,
            "--out",
            scores,
            "--alerts",
            100,
            "--per",
            "card",
        ],
        "evaluate a model": ["evaluate", model, later],
        "evaluate scores": ["evaluate", scores, later],
        "explain": ["explain", model, parquet, "--row", frame.transaction[7]],
        "profile": ["profile", parquet, "--target", "fraud", "--out", folder / "profile.html"],
        "inspect": ["inspect", model],
    }
    found = {name: run(*STACKING, *arguments).seconds for name, arguments in commands.items()}
    loaded, row = stacking.load(model), frame[:1]
    found["`predict_proba`, all rows"] = timed(lambda: loaded.predict_proba(frame), 1)[0]
    found["`predict_proba`, one row"] = timed(lambda: loaded.predict_proba(row), 51)[0]
    return found


def main():
    columns = []
    for name, rows in SIZES.items():
        shutil.rmtree(folder := WORK / "commands" / name, ignore_errors=True)
        folder.mkdir(parents=True)
        columns.append(seconds_by_command(folder, rows))
    header = ["seconds", *(f"{rows:,} rows" for rows in SIZES.values())]
    print_table(
        header, [[name, *(f"{column[name]:.3g}" for column in columns)] for name in columns[0]]
    )

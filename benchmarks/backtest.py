"""A backtest against `train`, `score` and `evaluate` for each window: its time and its figures.

`python -m benchmarks.backtest [DAYS [ROWS_A_DAY]]` runs it at another size.
"""

import shutil
import sys
from datetime import date

import pandas as pd

from benchmarks.harness import STACKING, WORK, print_table, run
from stacking.simulation import raw_transactions

FOLDER = WORK / "backtest"
PROBLEM = ["--target", "fraud", "--id", "transaction", "--time", "time", "--gap", "7d"]
ENTITIES = ["--entity", "card", "--entity", "terminal"]
LABELS = ["--labels", FOLDER / "chargebacks.csv"]
TRAINING = [*PROBLEM, *ENTITIES, *LABELS, "--recipe", "fast"]
BUDGET = ["--alerts", 20, "--per", "card"]
COMPARED = ("rows", "scores", "decisions", "budget")


def write_tables(days, per_day):
    """One file for the backtest, and a file for each day for the commands."""
    shutil.rmtree(FOLDER, ignore_errors=True)
    (FOLDER / "raw").mkdir(parents=True)
    rows, chargebacks = raw_transactions(date(2025, 1, 1), days, per_day)
    rows.to_parquet(FOLDER / "transactions.parquet")
    chargebacks.to_csv(FOLDER / "chargebacks.csv", index=False)
    for day, members in rows.groupby(rows.time.dt.date):
        members.to_parquet(FOLDER / "raw" / f"{day}.parquet", index=False)
    return len(rows)


def folder_of(span):
    """Links to these days' files."""
    folder = FOLDER / "{first}-{last}".format(**span)
    if folder.exists():  # one window's rows may be a later one's history
        return folder
    folder.mkdir()
    for day in pd.date_range(span["first"], span["last"]):
        (folder / f"{day:%F}.parquet").symlink_to(FOLDER / "raw" / f"{day:%F}.parquet")
    return folder


def by_hand(window):
    """The seconds that the commands take, and their figures. Finding the rows costs nothing."""
    model = FOLDER / "models" / window["as_of"]
    scores = FOLDER / "scores" / window["as_of"]
    history = ["--history", folder_of(window["history"])] if window["history"] else []
    days = ["--date", "{first}..{last}".format(**window["scored"])]
    table = folder_of(window["trained"])
    nights = FOLDER / "raw" / "{date}.parquet"
    commands = [
        ["train", table, *TRAINING, *history, "--as-of", window["as_of"], "--out", model],
        ["score", model, nights, *days, *LABELS, *BUDGET, "--out", scores],
        ["evaluate", scores, *LABELS, *BUDGET, "--json"],
    ]
    runs = [run(*STACKING, *command) for command in commands]
    return sum(done.seconds for done in runs), runs[-1].json()


def main(days=70, per_day=2000):
    rows = write_tables(days, per_day)
    command = [*STACKING, "backtest", FOLDER / "transactions.parquet", *TRAINING, *BUDGET]
    command += ["--every", "7d", "--window", "28d", "--out", FOLDER / "out", "--json"]
    backtest = run(*command)
    again = run(*command)
    windows = backtest.json()["windows"]
    seconds = 0
    equal = 0
    for window in windows:
        taken, figures = by_hand(window)
        seconds += taken
        equal += all(window["evaluation"][part] == figures[part] for part in COMPARED)
    print_table(
        ["rows", "windows", "with equal figures", "commands", "backtest", "ratio", "run again"],
        [
            [
                f"{rows:,}",
                len(windows),
                equal,
                f"{seconds:.1f} s",
                f"{backtest.seconds:.1f} s",
                f"{backtest.seconds / seconds:.2f}",
                f"{again.seconds:.1f} s",
            ]
        ],
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

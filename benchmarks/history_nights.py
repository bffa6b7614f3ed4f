"""A night after 90 days against one after 40, and against computing all 91 days again."""

import shutil

import pandas as pd

from benchmarks.harness import STACKING, median_run, print_table, run
from benchmarks.history_tables import day_name, payments, training_flags

ROWS_PER_DAY = 100_000
DAYS = 91
TRAINING_DAYS = range(28, 45)  # with the days before them, enough for a window of 30 days


def train(folder):
    table = folder / "training"
    shutil.rmtree(table, ignore_errors=True)
    table.mkdir()
    for day in TRAINING_DAYS:
        shutil.copy(folder / "raw" / f"{day_name(day)}.parquet", table)
    run(*STACKING, "train", table, "--history", folder / "raw", *training_flags(folder))


def _score(folder, table, out):
    labels = folder / "chargebacks.csv"
    return *STACKING, "score", folder / "model", table, "--labels", labels, "--out", out


def night(folder, day, cached=True):
    """Each run finds the cache as the night before left it, or finds none."""
    out = folder / "scores"
    before = folder / "night-before"
    command = _score(folder, folder / "raw" / "{date}.parquet", out)
    for old in (out, before):
        shutil.rmtree(old, ignore_errors=True)
    out.mkdir()
    if cached:
        run(*command, "--date", day_name(day - 1))
    out.rename(before)

    def restore():
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(before, out)

    return median_run(*command, "--date", day_name(day), before=restore)


def main(scale=1.0):
    per_day = int(ROWS_PER_DAY * scale)
    folder = payments(per_day * DAYS, DAYS, cards=per_day)
    train(folder)
    whole = folder / "whole"
    runs = {
        "a night after 40 days": night(folder, 40),
        "a night after 90 days, with no cache": night(folder, 90, cached=False),
        "a night after 90 days": night(folder, 90),
        "all 91 days as one table": median_run(
            *_score(folder, folder / "raw", whole),
            before=lambda: shutil.rmtree(whole, ignore_errors=True),
        ),
    }
    last_night = pd.read_parquet(folder / "scores" / f"date={day_name(90)}").score
    assert last_night.tolist() == pd.read_parquet(whole).score[-per_day:].tolist()
    late = runs["a night after 90 days"].seconds
    print_table(
        [f"{per_day:,} rows a day", "seconds", "peak MiB", "a night after 90 days, against it"],
        [
            [name, f"{done.seconds:.1f}", f"{done.peak_mib:.0f}", f"{late / done.seconds:.2f}"]
            for name, done in runs.items()
        ],
    )

"""Scoring parquet to parquet, with the default recipe on the credit-card table."""

import pickle
import shutil
import sys
import warnings

import numpy as np
import pandas as pd

from benchmarks import autogluon
from benchmarks.harness import REPEATS, STACKING, WORK, median_run, print_table
from benchmarks.library_stacks import fit_like_learners, fit_with_libraries
from benchmarks.tables import TABLES

ROWS, SLOW_PEER_ROWS, FEW_ROWS = 10_000_000, 1_000_000, 1000
FOLDER, TABLE = WORK / "scoring", TABLES[0]


def ours(count, *flags, repeats=REPEATS):
    out = FOLDER / "scores"
    command = [*STACKING, "score", FOLDER / "model", TABLE.drawn(count), "--out", out, *flags]
    return median_run(
        *command, repeats=repeats, before=lambda: shutil.rmtree(out, ignore_errors=True)
    )


def pickled(how, name, count, repeats=REPEATS):
    arguments = how, FOLDER / f"{name}.pickle", TABLE.drawn(count), FOLDER / f"{name}-{how}"
    return median_run(sys.executable, "-m", "benchmarks.peers.pickled", *arguments, repeats=repeats)


def prepare():
    x = pd.read_parquet(TABLE.path("train")).drop(columns="Time")
    y = x.pop("Class")
    with warnings.catch_warnings(action="ignore"):
        stack, same = fit_with_libraries(x, y)
        peers = {"same": same, "like": fit_like_learners(same, x, y)}
    stack.save(FOLDER / "model")
    for name, estimator in peers.items():
        (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(estimator))


def main():
    FOLDER.mkdir(exist_ok=True)
    prepare()
    few, script = ours(FEW_ROWS, repeats=5), pickled("script", "like", FEW_ROWS, repeats=5)
    own = ours(ROWS)
    rows = [["ours", f"{ROWS:,}", f"{ROWS / own.seconds:,.0f}", "", f"{own.peak_mib:.0f}"]]

    def add(name, count, seconds, measured):
        rows.append(
            [
                name,
                f"{count:,}",
                f"{count / seconds:,.0f}",
                f"{seconds / count * ROWS / own.seconds:.1f}",
                f"{measured.peak_mib:.0f}",
            ]
        )

    bare = median_run(
        sys.executable, "-m", "benchmarks.peers.bare_copy", TABLE.drawn(ROWS), FOLDER / "bare"
    )
    add("reading the file and writing one column", ROWS, bare.seconds, bare)

    # The slow peers score fewer rows, so they are timed without their start-up.
    same = pickled("dask", "same", SLOW_PEER_ROWS)
    expected = pd.read_parquet(FOLDER / "scores").score[:SLOW_PEER_ROWS]
    np.testing.assert_allclose(pd.read_parquet(FOLDER / "same-dask").score, expected, atol=1e-5)
    add("the same stack through its libraries", SLOW_PEER_ROWS, float(same.output), same)
    like = pickled("dask", "like", ROWS)
    add("a StackingClassifier of like learners", ROWS, like.seconds, like)
    gluon = autogluon.scoring(TABLE, SLOW_PEER_ROWS)
    add("AutoGluon best_quality", SLOW_PEER_ROWS, float(gluon.output), gluon)
    print_table(["", "rows", "rows/s", "ours is faster by", "peak MiB"], rows)
    print(
        f"{FEW_ROWS} rows, whole process: {few.seconds:.2f} s, "
        f"against {script.seconds:.2f} s for a pickle in a script."
    )
    one, two = (ours(ROWS, "--workers", workers).seconds for workers in (1, 2))
    print(f"One worker {one:.1f} s, two {two:.1f} s: {one / two:.2f} times as fast.")
    alerts = ours(ROWS, "--alerts", ROWS // 1000).seconds
    print(f"With reasons for 0.1% of the rows: {alerts:.1f} s, against {own.seconds:.1f} s.\n")

"""The default recipe on two workers of 2 GiB, against one LightGBM that holds all the rows.

`python -m benchmarks.all_rows [TABLE ...]` runs some of the tables.
"""

import shutil
import sys

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score, root_mean_squared_error

from benchmarks import all_rows_tables
from benchmarks.harness import STACKING, WORK, print_table, run
from benchmarks.large import LIMITS, write

FOLDER = WORK / "all-rows"
ROWS = 2_400_000
TEST_ROWS = 100_000
# The objective of each, and how it is judged.
TABLES = {
    "rules": ("binary", roc_auc_score),
    "categories": ("binary", roc_auc_score),
    "ridges": ("regression", root_mean_squared_error),
}


def files_of(name):
    FOLDER.mkdir(parents=True, exist_ok=True)
    simulate = getattr(all_rows_tables, name)
    train = write(FOLDER / f"{name}.parquet", lambda: simulate(ROWS, seed=0))
    test = write(FOLDER / f"{name}-test.parquet", lambda: simulate(TEST_ROWS, seed=1))
    return train, test


def ours(train, test):
    """The training's run, and the scores of the test rows."""
    model = FOLDER / f"{train.stem}-model"
    flags = ["--target", "y", "--out", model, "--checkpoints", "none", *LIMITS]
    training = run(*STACKING, "train", train, *flags)
    shutil.rmtree(FOLDER / "scores", ignore_errors=True)
    run(*STACKING, "score", model, test, "--out", FOLDER / "scores")
    scores = pd.read_parquet(FOLDER / "scores")
    return training, scores["score" if "score" in scores else "prediction"]


def measure(name):
    objective, metric = TABLES[name]
    train, test = files_of(name)
    truth = pd.read_parquet(test, columns=["y"])["y"]
    saved = FOLDER / "peer.npy"
    peer = run(sys.executable, "-m", "benchmarks.peers.one_booster", train, test, objective, saved)
    peer_seconds = float(peer.output)
    training, scores = ours(train, test)
    return [
        f"{name}: {metric.__name__}",
        f"{metric(truth, scores):.4f}",
        f"{metric(truth, np.load(saved)):.4f}",
        f"{training.seconds:.0f}",
        f"{peer_seconds:.0f}",
        f"{training.seconds / peer_seconds:.2f}",
        f"{training.worker_mib:.0f}",
        f"{peer.peak_mib:.0f}",
        f"{training.json()['rows']['fitted']:,}",
    ]


def main(names=()):
    header = ["", "ours", "LightGBM", "our seconds", "its seconds", "ratio"]
    header += ["a worker's MiB", "its MiB", "rows fitted"]
    print_table(header, map(measure, names or TABLES))


if __name__ == "__main__":
    main(sys.argv[1:])

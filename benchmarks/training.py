"""The same learners, parameters and folds, against three stacking libraries."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import (
    DATA,
    STACKING,
    WORK,
    median_run,
    peer_python,
    print_table,
    requirements,
)
from benchmarks.large import millions

RECIPE = """
folds = { column = "part" }
meta = { learner = "logistic", scale = false }

[[learners]]
learner = "lightgbm"
params = { n_estimators = 200, learning_rate = 0.05, num_leaves = 31, reg_lambda = 5 }

[[learners]]
learner = "lightgbm"
params = { n_estimators = 200, learning_rate = 0.05, reg_lambda = 5, extra_trees = true }

[[learners]]
learner = "logistic"
scale = false

[[learners]]
learner = "mlp"
scale = false
params = { hidden_layer_sizes = [32], max_iter = 8, random_state = 0 }
"""
PEERS = ["scikit-learn", "vecstack", "mlxtend"]


def write_tables(folder):
    train, test = (
        pd.read_parquet(DATA / "creditcard" / f"{part}.parquet").drop(columns="Time")
        for part in ("train", "test")
    )
    features = train.columns.drop("Class")
    scaler = StandardScaler().fit(train[features])
    train[features], test[features], train["part"] = (
        scaler.transform(train[features]),
        scaler.transform(test[features]),
        0,
    )
    for fold, (_, held) in enumerate(StratifiedKFold(5).split(train, train.Class)):
        train.loc[held, "part"] = fold
    train.to_parquet(folder / "train.parquet")
    test.to_parquet(folder / "test.parquet")
    return test.Class


def scaling(command):
    one, two = (median_run(*command, "--workers", workers).seconds for workers in (1, 2))
    return f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}"


def main():
    (folder := WORK / "training").mkdir(exist_ok=True)
    truth = write_tables(folder)
    (folder / "recipe.toml").write_text(RECIPE)
    flags = [
        "--target",
        "Class",
        "--recipe",
        folder / "recipe.toml",
        "--test",
        folder / "test.parquet",
    ]
    outputs = ["--out", folder / "model", "--checkpoints", "none", "--json"]
    train = [*STACKING, "train", folder / "train.parquet", *flags, *outputs]
    ours = median_run(*train)
    area = ours.json()["test"]["scores"]["stack"]["roc_auc"]
    rows = [["ours", f"{ours.seconds:.1f}", "", f"{ours.peak_mib:.0f}", f"{area:.4f}"]]
    python = peer_python(
        "stackers", "vecstack", "mlxtend", *requirements("scikit-learn", "lightgbm", "pyarrow")
    )
    for peer in PEERS:
        theirs = median_run(python, "benchmarks/peers/stackers.py", peer, folder)
        their_area = roc_auc_score(truth, np.load(folder / "scores.npy"))
        rows.append(
            [
                peer,
                f"{theirs.seconds:.1f}",
                f"{theirs.seconds / ours.seconds:.2f}",
                f"{theirs.peak_mib:.0f}",
                f"{their_area:.4f}",
            ]
        )
        if peer == "vecstack":  # it also averages the folds' fits, and keeps its meta set
            own = pd.read_parquet(folder / "model" / "meta_train.parquet")
            np.testing.assert_allclose(
                own[["lightgbm", "mlp"]], np.load(folder / "meta.npy")[:, [0, 3]], atol=1e-4
            )
    print_table(["", "seconds", "times ours", "peak MiB", "test ROC AUC"], rows)
    long = [*STACKING, "train", millions(1), "--target", "y", "--id", "id", *outputs]
    jobs = {"that job": train, "the default recipe on a million rows": long}
    print_table(
        ["", "one worker, s", "two, s", "ratio"],
        ([name, *scaling(job)] for name, job in jobs.items()),
    )

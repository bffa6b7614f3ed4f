"""The default recipe against AutoGluon on the public tables: test scores, and time taken."""

import json
import shutil

import numpy as np
import pandas as pd
from sklearn import metrics

from benchmarks import autogluon
from benchmarks.harness import STACKING, WORK, print_table, run
from benchmarks.tables import DRAWN_FLAGS, TABLES

OUR_ROWS, THEIR_ROWS = 2_000_000, 200_000


def judge(table, predictions):
    """`predictions` has a column for each class, named by its label, or one of values."""
    y = pd.read_parquet(table.path("test"))[table.target]
    if table.task == "binary":
        truth, scores = y == table.positive, predictions[str(table.positive)]
        return metrics.average_precision_score(truth, scores), metrics.roc_auc_score(truth, scores)
    if table.task == "regression":
        values = predictions.iloc[:, 0]
        return metrics.root_mean_squared_error(y, values), metrics.r2_score(y, values)
    shares = predictions[[str(label) for label in np.unique(y)]].to_numpy(float)
    shares = shares / shares.sum(axis=1, keepdims=True)
    return metrics.log_loss(y, shares), metrics.accuracy_score(
        y, np.unique(y)[shares.argmax(axis=1)]
    )


def ours(table):
    model, scores = WORK / "accuracy" / table.name, WORK / "accuracy" / f"{table.name}-scores"
    training = run(
        *STACKING,
        "train",
        table.path("train"),
        *table.flags(),
        "--out",
        model,
        "--checkpoints",
        "none",
    )
    run(*STACKING, "score", model, table.path("test"), "--out", scores)
    found = pd.read_parquet(scores).drop(columns=list(table.id))
    names = {name: name.removeprefix("score_") for name in found} | {"score": str(table.positive)}
    return training, judge(table, found.rename(columns=names))


def scoring_speeds():
    """Ours is a whole process. AutoGluon scores fewer rows, so it is timed without its start-up."""
    for table in (each for each in TABLES if each.task == "binary"):
        shutil.rmtree(out := WORK / "accuracy" / "drawn-scores", ignore_errors=True)
        flags = ["--out", out, *DRAWN_FLAGS]
        own = run(*STACKING, "score", WORK / "accuracy" / table.name, table.drawn(OUR_ROWS), *flags)
        speeds = (
            OUR_ROWS / own.seconds,
            THEIR_ROWS / float(autogluon.scoring(table, THEIR_ROWS).output),
        )
        yield table.name, *(f"{speed:,.0f}" for speed in speeds), f"{speeds[0] / speeds[1]:.1f}"


def main():
    run(*STACKING, "demo", "--out", WORK / "demo")  # compiles the kernels
    rows, ratios, our_seconds, their_seconds = [], [], 0, 0
    for table in TABLES:
        presets = list(autogluon.PRESETS) if table.task == "binary" else ["best_quality"]
        folders = [autogluon.trained(table, preset) for preset in presets]
        best = max(judge(table, pd.read_parquet(folder / "scores.parquet")) for folder in folders)
        their_run, (our_run, own) = json.loads((folders[0] / "run.json").read_text()), ours(table)
        if table.task == "binary":
            ratios.append(own[0] / best[0])
            our_seconds, their_seconds = (
                our_seconds + our_run.seconds,
                their_seconds + their_run["seconds"],
            )
        figures = [f"{first:.5g} / {second:.4f}" for first, second in (own, best)]
        costs = [
            f"{our_run.seconds:.1f} / {their_run['seconds']:.0f}",
            f"{our_run.peak_mib:.0f} / {their_run['peak_mib']:.0f}",
        ]
        rows.append([table.name, *figures, f"{own[0] / best[0]:.3f}", *costs])
    print_table(["table", "ours", "AutoGluon", "ratio", "seconds", "peak MiB"], rows)
    print(f"Average precision: mean ratio {np.mean(ratios):.3f}, least {min(ratios):.3f}.")
    print(
        f"Training: {our_seconds:.0f} s against {their_seconds:.0f} s, "
        f"a ratio of {their_seconds / our_seconds:.1f}.\n"
    )
    print_table(["scoring", "ours, rows/s", "AutoGluon, rows/s", "ratio"], scoring_speeds())

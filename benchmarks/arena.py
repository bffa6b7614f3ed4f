"""Rate recipes against TabArena's published results, on its first split of each table.

`python -m benchmarks.arena RECIPE [TABLE ...]` rates one recipe, on all tables or on those named.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

from benchmarks.harness import DATA, STACKING, print_table, release_command, run

ARENA = DATA / "arena"
RELEASE = "1.0.0"  # its default recipe
RECIPES = (RELEASE, "fast", "default", "best")
PEER = "AutoGluon 1.4 (best, 4h)"
ANCHOR = "RF (default)"
ANCHOR_ELO = 1000
PRIOR_WINS = 0.01  # so that a method that never wins has a finite rating
ELO_ROUNDS = 2000


def split_table(name, about):
    """The training rows and the test rows, with classes as numbers."""
    table = pd.read_parquet(ARENA / f"{name}.parquet")
    if about["task"] != "regression":
        table[about["target"]] = pd.factorize(table[about["target"]], sort=True)[0]
    is_test = pd.read_parquet(ARENA / "folds" / f"{name}.parquet")["r0"].to_numpy() == 0
    return table[~is_test], table[is_test]


def error_of(scores, truth, task):
    """TabArena's metric for the task: RMSE, 1 - ROC AUC or log loss."""
    if task == "regression":
        return root_mean_squared_error(truth, scores["prediction"])
    if task == "binary":
        return 1 - roc_auc_score(truth, scores["score"])
    classes = range(len(scores.filter(like="score_").columns))
    return log_loss(truth, scores[[f"score_{label}" for label in classes]], labels=list(classes))


def measure(recipe, name, about):
    """The error on the test rows, and the seconds of the whole `train` command."""
    command = STACKING
    if recipe == RELEASE:
        command = release_command()
        recipe = "default"
    target = about["target"]
    flags = ["--recipe", recipe, "--target", target, "--task", about["task"], "--time", "none"]
    for column in about["categorical"]:
        if column != target:
            flags += ["--categorical", column]
    train, test = split_table(name, about)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        train.to_parquet(folder / "train.parquet", index=False)
        test.drop(columns=target).to_parquet(folder / "test.parquet", index=False)
        model = folder / "model"
        training = run(*command, "train", folder / "train.parquet", "--out", model, *flags)
        run(*command, "score", model, folder / "test.parquet", "--out", folder / "scores")
        scores = pd.read_parquet(folder / "scores")
    return {"error": error_of(scores, test[target], about["task"]), "seconds": training.seconds}


def elo_ratings(errors):
    """By method, from errors of the shape (tables, methods): a Bradley-Terry fit of who wins."""
    wins = np.zeros((errors.shape[1], errors.shape[1]))
    for on_table in errors.to_numpy():
        wins += np.less.outer(on_table, on_table) + np.equal.outer(on_table, on_table) / 2
    np.fill_diagonal(wins, 0)
    games = wins + wins.T
    strengths = np.ones(len(wins))
    for _ in range(ELO_ROUNDS):
        exposure = (games / np.add.outer(strengths, strengths)).sum(axis=1)
        strengths = (wins.sum(axis=1) + PRIOR_WINS) / exposure
        strengths /= geometric_mean(strengths)
    ratings = pd.Series(400 * np.log10(strengths), errors.columns)
    return ratings - ratings[ANCHOR] + ANCHOR_ELO


def geometric_mean(values):
    return float(np.exp(np.log(values).mean()))


def rate(recipe, tables=()):
    """Print the recipe's figures on each table, and return those for all of them."""
    published = pd.read_csv(ARENA / "published.csv")
    if tables:
        published = published[published["dataset"].isin(tables)]
    errors = published.pivot(index="dataset", columns="method", values="metric_error")
    index = json.loads((ARENA / "index.json").read_text())
    ours = pd.DataFrame([measure(recipe, name, index[name]) for name in errors.index], errors.index)
    ours["ratio"] = ours["error"] / errors[PEER]
    print_table(
        [recipe, "error", "error ratio", "seconds"],
        [
            [table.Index, f"{table.error:.5g}", f"{table.ratio:.3f}", f"{table.seconds:.1f}"]
            for table in ours.itertuples()
        ],
    )
    ratings = elo_ratings(errors.assign(ours=ours["error"]))
    return {
        "Elo": round(ratings["ours"]),
        "AutoGluon's Elo": round(ratings[PEER]),
        "top Elo": round(ratings.drop("ours").max()),
        "error ratio": round(geometric_mean(ours["ratio"]), 3),
        "seconds": round(ours["seconds"].sum()),
        "AutoGluon's seconds": round(published["time_train_s"][published["method"] == PEER].sum()),
    }


def main(recipes=(), tables=()):
    recipes = recipes or RECIPES
    figures = {recipe: rate(recipe, tables) for recipe in recipes}
    print_table(
        ["recipe", *figures[recipes[0]]],
        [[recipe, *values.values()] for recipe, values in figures.items()],
    )


if __name__ == "__main__":
    main(recipes=sys.argv[1:2], tables=sys.argv[2:])

"""Today's code beside release 1.0.0, on the same files.

`python -m benchmarks.release [PART ...]` runs some of `reading`, `scoring` and `fast`.
"""

import shutil
import sys

import pandas as pd
import pyarrow.csv
import pyarrow.parquet as pq
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks import accuracy, large
from benchmarks.harness import STACKING, WORK, median_run, print_table, release_command, run
from benchmarks.tables import DRAWN_FLAGS, TABLES

FOLDER = WORK / "against-release"
CREDITCARD_ROWS = 10_000_000
OTHER_ROWS = 1_000_000
LINEAR = 'refit = true\nlearners = [{ learner = "logistic" }]'


def scoring_seconds(command, model, table):
    out = FOLDER / "scores"
    accepted = DRAWN_FLAGS if command == STACKING else ["--accept", "constant"]
    scoring = [*command, "score", model, table, "--out", out, *accepted]
    return median_run(*scoring, before=lambda: shutil.rmtree(out, ignore_errors=True)).seconds


def trained_by_release(table, name, *flags):
    model = FOLDER / name
    if not model.exists():
        flags = [*table.flags(), *flags, "--out", model, "--checkpoints", "none"]
        run(*release_command(), "train", table.path("train"), *flags)
    return model


def reading():
    """Both score with one linear model, which costs next to nothing."""
    (FOLDER / "linear.toml").write_text(LINEAR)
    rows = []
    for table in (table for table in TABLES if table.name in ("creditcard", "adult")):
        recipe = ["--recipe", FOLDER / "linear.toml"]
        model = trained_by_release(table, f"{table.name}-linear", *recipe)
        parquet = table.drawn(OTHER_ROWS)
        csv = FOLDER / f"{table.name}.csv"
        pyarrow.csv.write_csv(pq.read_table(parquet), csv)
        for path in (parquet, csv):
            ours = scoring_seconds(STACKING, model, path)
            theirs = scoring_seconds(release_command(), model, path)
            rows.append([table.name, path.suffix[1:], f"{ours:.2f}", f"{theirs:.2f}"])
    print_table(["a million rows of", "format", "today, s", "1.0.0, s"], rows)


def _scoring_of(table):
    count = CREDITCARD_ROWS if table.name == "creditcard" else OTHER_ROWS
    drawn = table.drawn(count)
    _, (figure, _) = accuracy.ours(table)
    ours = scoring_seconds(STACKING, WORK / "accuracy" / table.name, drawn)
    theirs = scoring_seconds(release_command(), trained_by_release(table, table.name), drawn)
    speeds = [f"{count / seconds:,.0f}" for seconds in (ours, theirs)]
    return [table.name, f"{figure:.5g}", f"{count:,}", *speeds, f"{theirs / ours:.2f}"]


def scoring():
    """Each scores with its own default recipe."""
    header = ["", "our test figure", "rows", "today, rows/s", "1.0.0, rows/s", "ratio"]
    print_table(header, map(_scoring_of, TABLES))


def _on_30_million_rows(name, command, recipe):
    model = FOLDER / f"30m-{recipe}"
    flags = ["--target", "y", "--id", "id", "--time", "none", "--checkpoints", "none"]
    flags += ["--recipe", recipe, "--out", model, *large.LIMITS]
    training = run(*command, "train", large.millions(30), *flags)
    test = large.write(FOLDER / "test.parquet", lambda: large.simulate(large.FILE_ROWS, 30, 1000))
    shutil.rmtree(FOLDER / "scores", ignore_errors=True)
    run(*command, "score", model, test, "--out", FOLDER / "scores")
    truth = pd.read_parquet(test, columns=["y"])["y"]
    scores = pd.read_parquet(FOLDER / "scores")["score"]
    figures = [metric(truth, scores) for metric in (average_precision_score, roc_auc_score)]
    return [
        name,
        f"{training.seconds:.0f}",
        f"{training.worker_mib:.0f}",
        f"{training.json()['rows']['fitted']:,}",
        *(f"{figure:.4f}" for figure in figures),
    ]


def fast():
    cases = [("`fast`", STACKING, "fast"), ("1.0.0's default", release_command(), "default")]
    print_table(
        ["30 million rows", "seconds", "worker, peak MiB", "fitted", "average precision", "AUC"],
        (_on_30_million_rows(*case) for case in cases),
    )


def main(parts=()):
    FOLDER.mkdir(exist_ok=True)
    by_name = {part.__name__: part for part in (reading, scoring, fast)}
    for name in parts or by_name:
        by_name[name]()


if __name__ == "__main__":
    main(sys.argv[1:])

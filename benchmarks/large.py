"""Tables far larger than memory, on two workers of 2 GiB each. Needs 23 GB of disk."""

import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import STACKING, WORK, print_table, run
from benchmarks.tables import delivery_columns

FOLDER, FILE_ROWS = WORK / "large-tables", 1_000_000
LIMITS = ["--workers", 2, "--memory-limit", "2GiB", "--json"]
FILTERED = """
steps = [{ step = "iqr", columns = ["x0", "x1"] }]
learners = [
  { learner = "lightgbm", params = { n_estimators = 100 }, steps = [{ step = "smote" }] },
  { learner = "logistic" },
]
"""


def simulate(rows, columns, seed, cut=5.6, **more):
    """With the usual cut, about 1% of the rows are positive."""
    random = np.random.default_rng(seed)
    x = random.standard_normal((columns, rows), np.float32)
    y = (
        x[0] + x[1] * x[2] + np.abs(x[3]) + x[4:10].sum(axis=0) / 3 + random.logistic(size=rows) / 2
        > cut
    )
    numbers = {f"x{place}": values for place, values in enumerate(x)}
    return pa.table({**delivery_columns(seed * rows, rows, random), **numbers, "y": y, **more})


def write(path, make):
    if not path.exists():
        pq.write_table(
            make(),
            path,
            row_group_size=250_000,
            use_dictionary=["card", "note"],
            compression="none",
        )
    return path


def millions(count):
    """A folder of links to the first so many files."""
    (folder := FOLDER / f"{count}m").mkdir(parents=True, exist_ok=True)
    for index in range(count):
        if not (link := folder / f"{index}.parquet").exists():
            link.symlink_to(
                write(
                    FOLDER / f"{index}.parquet", lambda index=index: simulate(FILE_ROWS, 30, index)
                )
            )
    return folder


def measure(name, *arguments):
    done = run(*STACKING, *arguments, *LIMITS)
    return [
        name,
        f"{done.seconds:.0f}",
        f"{done.driver_mib:.0f}",
        f"{done.worker_mib:.0f}",
        done.processes,
    ], done.json()


def train(name, table, *flags):
    row, result = measure(
        f"train {name}",
        "train",
        table,
        "--target",
        "y",
        "--id",
        "id",
        "--time",
        "none",  # forward folds would leave the oldest rows out of the meta set
        "--out",
        FOLDER / "model",
        "--checkpoints",
        "none",
        *flags,
    )
    assert (
        pq.read_metadata(FOLDER / "model" / "meta_train.parquet").num_rows == result["rows"]["read"]
    )
    return row


def score(name, table):
    shutil.rmtree(FOLDER / "scores", ignore_errors=True)
    row, result = measure(
        f"score {name}", "score", FOLDER / "model", table, "--out", FOLDER / "scores"
    )
    assert result["rows"]["scored"] == result["rows"]["read"]
    return row


def cases():
    (filtered := FOLDER / "filtered.toml").write_text(FILTERED)
    (linear := FOLDER / "linear.toml").write_text(
        'learners = [{ learner = "logistic" }, { learner = "qda" }]'
    )
    for count in (3, 30):
        yield train(f"{count} million rows, default", millions(count))
    for count in (10, 100):
        yield score(f"{count} million rows, default", millions(count))
    for count in (3, 30):
        yield train(f"{count} million rows, IQR and SMOTE", millions(count), "--recipe", filtered)
    segments = write(
        FOLDER / "segments.parquet",
        lambda: simulate(1_000_000, 10, 0, cut=2, shop=np.arange(1_000_000) % 10_000),
    )
    yield train(
        "10,000 segments of 100 rows, logistic and QDA",
        segments,
        "--segment",
        "shop",
        "--recipe",
        linear,
    )
    yield score("the same", segments)
    wide = write(FOLDER / "wide.parquet", lambda: simulate(4000, 5000, 0))
    yield train("4,000 rows of 5,000 columns, default", wide)
    yield score("the same", wide)


def main():
    FOLDER.mkdir(exist_ok=True)
    print_table(
        ["", "seconds", "driver, peak MiB", "worker, peak MiB", "processes started"], cases()
    )

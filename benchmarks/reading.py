"""Reading a table and typing its cells, on one thread, against pyarrow's own readers."""

import time
from contextlib import closing
from functools import partial

import pyarrow.csv
import pyarrow.parquet as pq

import stacking
from benchmarks.harness import REPEATS, WORK, print_table
from benchmarks.tables import TABLES
from stacking.features.stage import open_features
from stacking.runtime.runner import Threads
from stacking.storage.models import load_model
from stacking.tables.formats import Formats
from stacking.tables.sources import source_of

ROWS = 1_000_000
NAMES = ("creditcard", "adult")  # numbers, and mostly text
FOLDER = WORK / "reading"
SMALL_RECIPE = {
    "folds": {"count": 2},
    "learners": [{"learner": "lightgbm", "params": {"n_estimators": 5}}],
}


def schema_of(table):
    model = FOLDER / table.name
    options = {"recipe": SMALL_RECIPE, "positive": table.positive, "drop": table.drop}
    stacking.train(table.path("test"), table.target, model, checkpoints="none", **options)
    return load_model(model, ()).stack.schema


def read_features(source, schema):
    with closing(Threads(1)) as runner:
        features = open_features(runner, source, schema, Formats())
    for partition in features.partitions:
        for batch in features.reader.batches(partition):
            assert batch.x.shape == (len(schema.features), len(batch))


def processor_seconds(read):
    """The least of several runs. The first also loads kernels."""
    runs = []
    for _ in range(REPEATS + 1):
        start = time.process_time()
        read()
        runs.append(time.process_time() - start)
    return min(runs)


def measure(table):
    schema = schema_of(table)
    parquet = table.drawn(ROWS)
    csv = FOLDER / f"{table.name}.csv"
    pyarrow.csv.write_csv(pq.read_table(parquet), csv)
    arrow_readers = {
        parquet: partial(pq.read_table, columns=schema.columns, use_threads=False),
        csv: partial(
            pyarrow.csv.read_csv,
            read_options=pyarrow.csv.ReadOptions(use_threads=False),
            convert_options=pyarrow.csv.ConvertOptions(include_columns=schema.columns),
        ),
    }
    for path, arrow_reader in arrow_readers.items():
        ours = processor_seconds(partial(read_features, source_of(path), schema))
        arrows = processor_seconds(partial(arrow_reader, path))
        speeds = [f"{ROWS / seconds:,.0f}" for seconds in (ours, arrows)]
        yield [table.name, path.suffix[1:], *speeds, f"{ours / arrows:.2f}"]


def main():
    FOLDER.mkdir(exist_ok=True)
    rows = [row for table in TABLES if table.name in NAMES for row in measure(table)]
    print_table(["table", "format", "ours, rows/s", "pyarrow, rows/s", "our time over its"], rows)

"""AutoGluon's side of the benchmarks. Runs in its own environment, with one JSON argument."""

import json
import sys
import time

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from autogluon.tabular import TabularPredictor


def train(table, model, target, task, drop, categorical, preset, seconds):
    frame = pd.read_parquet(table).drop(columns=drop).astype(dict.fromkeys(categorical, "category"))
    metric = "root_mean_squared_error" if task == "regression" else "log_loss"
    predictor = TabularPredictor(
        target, problem_type=task, eval_metric=metric, path=model, verbosity=0
    )
    predictor.fit(frame, presets=preset, time_limit=seconds, dynamic_stacking=False)


def score(table, model, categorical, out):
    predictor = TabularPredictor.load(model)
    predictor.persist()
    predict = predictor.predict_proba if predictor.can_predict_proba else predictor.predict
    writer, start = None, time.perf_counter()
    for batch in pq.ParquetFile(table).iter_batches(250_000):
        scores = pd.DataFrame(
            predict(batch.to_pandas().astype(dict.fromkeys(categorical, "category")))
        )
        scores = pa.Table.from_pandas(scores.rename(columns=str), preserve_index=False)
        writer = writer or pq.ParquetWriter(out, scores.schema)
        writer.write_table(scores)
    writer.close()
    print(time.perf_counter() - start)


if __name__ == "__main__":
    {"train": train, "score": score}[sys.argv[1]](**json.loads(sys.argv[2]))

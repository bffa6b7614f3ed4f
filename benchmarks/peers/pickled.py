"""Score parquet to parquet with a pickled estimator: by ParallelPostFit, or in a plain script."""

import pickle
import sys
import time

import numpy as np
import pandas as pd

if __name__ == "__main__":
    how, model, table, out = sys.argv[1:]
    with open(model, "rb") as file:
        estimator = pickle.load(file)
    if how == "script":
        scores = estimator.predict_proba(pd.read_parquet(table).drop(columns=["Time", "Class"]))[
            :, 1
        ]
        pd.DataFrame({"score": scores}).to_parquet(out)
    else:
        import dask.dataframe as dd
        from dask_ml.wrappers import ParallelPostFit
        from threadpoolctl import threadpool_limits

        # Threads: the libraries release the GIL, and nothing has to start or be copied.
        start = time.perf_counter()
        with threadpool_limits(1):
            rows = dd.read_parquet(table, split_row_groups=True).drop(columns=["Time", "Class"])
            scores = ParallelPostFit(estimator, predict_proba_meta=np.zeros((1, 2))).predict_proba(
                rows
            )
            dd.from_dask_array(scores[:, 1], columns="score").to_frame().to_parquet(
                out, write_index=False, overwrite=True
            )
        print(time.perf_counter() - start)

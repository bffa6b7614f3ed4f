"""One LightGBM on all rows and all cores: `one_booster TRAIN TEST OBJECTIVE OUT`.

It stops early on a fortieth of the rows, and prints the seconds that reading and fitting took.
"""

import sys
import time

import lightgbm
import numpy as np
import pandas as pd

ROUNDS = 1200
PARAMS = {
    "learning_rate": 0.15,
    "num_leaves": 63,
    "feature_fraction": 0.5,
    "min_data_in_leaf": 40,
    "lambda_l2": 10,
    "max_bin": 63,
    "cat_smooth": 30,
    "verbose": -1,
}


def read(path):
    table = pd.read_parquet(path)
    return table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))


if __name__ == "__main__":
    train, test, objective, out = sys.argv[1:]
    start = time.perf_counter()
    x = read(train)
    y = x.pop("y")
    held = len(x) // 40
    fitted = lightgbm.Dataset(x[held:], y[held:])
    booster = lightgbm.train(
        PARAMS | {"objective": objective},
        fitted,
        ROUNDS,
        valid_sets=[fitted.create_valid(x[:held], y[:held])],
        callbacks=[lightgbm.early_stopping(30, verbose=False)],
    )
    print(time.perf_counter() - start)
    np.save(out, booster.predict(read(test).drop(columns="y")))

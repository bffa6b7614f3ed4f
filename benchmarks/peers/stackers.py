"""Fit one library's stack on the benchmark's table, and score its test rows, on both cores."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.neural_network import MLPClassifier

peer, folder = sys.argv[1], Path(sys.argv[2])
train, new = (
    pd.read_parquet(folder / "train.parquet"),
    pd.read_parquet(folder / "test.parquet").drop(columns="Class"),
)
x, y, new = train[list(new)].to_numpy(), train.Class.to_numpy(), new.to_numpy()
# vecstack fits one model at a time, so its boosters get the threads.
shared = {
    "n_estimators": 200,
    "learning_rate": 0.05,
    "reg_lambda": 5,
    "verbose": -1,
    "force_col_wise": True,
}
shared["n_jobs"] = 2 if peer == "vecstack" else 1
learners = [
    LGBMClassifier(num_leaves=31, **shared),
    LGBMClassifier(extra_trees=True, **shared),
    LogisticRegression(max_iter=1000),
    MLPClassifier((32,), max_iter=8, random_state=0),
]
meta = LogisticRegression(max_iter=1000)
if peer == "vecstack":
    from vecstack import stacking

    options = {
        "regression": False,
        "needs_proba": True,
        "mode": "oof_pred_bag",
        "n_folds": 5,
        "stratified": True,
    }
    held_out, new = (each[:, 1::2] for each in stacking(learners, x, y, new, **options))
    np.save(folder / "meta.npy", held_out)
    stack = meta.fit(held_out, y)
elif peer == "mlxtend":
    from mlxtend.classifier import StackingCVClassifier

    options = {
        "use_probas": True,
        "drop_proba_col": "first",
        "cv": StratifiedKFold(5),
        "shuffle": False,
        "n_jobs": 2,
    }
    stack = StackingCVClassifier(learners, meta, **options).fit(x, y)
else:
    from sklearn.ensemble import StackingClassifier

    stack = StackingClassifier(
        [(str(place), each) for place, each in enumerate(learners)], meta, n_jobs=2
    ).fit(x, y)
np.save(folder / "scores.npy", stack.predict_proba(new)[:, 1])

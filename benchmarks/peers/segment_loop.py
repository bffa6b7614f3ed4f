"""The published per-segment solution as a plain scikit-learn loop, run on all cores by joblib."""

import json
import sys
import time
import warnings

import lightgbm
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.decomposition import KernelPCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, NuSVC

POLYNOMIAL = {"kernel": "poly", "gamma": "auto", "probability": True}
LEARNERS = [
    NuSVC(degree=4, nu=0.4, coef0=0.08, **POLYNOMIAL),
    NuSVC(degree=2, nu=0.4, coef0=0.08, **POLYNOMIAL),
    QuadraticDiscriminantAnalysis(reg_param=0.111),
    SVC(degree=4, **POLYNOMIAL),
    KNeighborsClassifier(16),
    LogisticRegression(C=0.05, l1_ratio=1, solver="liblinear"),
]
BOOSTER = {"n_estimators": 5000, "learning_rate": 0.025, "num_leaves": 18, "min_child_samples": 78}
BOOSTER |= {
    "colsample_bytree": 0.45,
    "reg_alpha": 7.96,
    "reg_lambda": 7.78,
    "n_jobs": 1,
    "verbose": -1,
}


def first_level(x, y, new):
    warnings.simplefilter("ignore")
    kept = x.std(axis=0) > 2
    held_out, on_new = np.zeros((len(x), 6)), np.zeros((len(new), 6))
    for seed, start in enumerate(["kmeans", "random"] * 2):
        axes = KernelPCA(kept.sum(), kernel="cosine", random_state=seed).fit_transform(
            np.vstack([x, new])[:, kept]
        )
        mixture = GaussianMixture(5, init_params=start, random_state=seed).fit(axes)
        bins = [np.histogram(column, 50) for column in axes.T]
        density = np.mean(
            [
                counts[np.digitize(column, edges[1:-1])]
                for column, (counts, edges) in zip(axes.T, bins, strict=True)
            ],
            axis=0,
        )
        columns = [
            axes,
            *[mixture.predict_proba(axes)] * 5,
            *[mixture.score_samples(axes)] * 3,
            density,
        ]
        own, other = np.split(StandardScaler().fit_transform(np.column_stack(columns)), [len(x)])
        for fitted, held in StratifiedKFold(5, shuffle=True, random_state=seed).split(
            own, mixture.predict(axes[: len(x)])
        ):
            for index, learner in enumerate(LEARNERS):
                model = clone(learner).fit(own[fitted], y[fitted])
                held_out[held, index] += model.predict_proba(own[held])[:, 1] / 4
                on_new[:, index] += model.predict_proba(other)[:, 1] / 20
    return held_out, y, on_new


def second_level(x, y, new, fitted, held, seed):
    warnings.simplefilter("ignore")
    net = MLPClassifier((16,), solver="lbfgs", random_state=seed).fit(x[fitted], y[fitted])
    stop = lightgbm.early_stopping(100, verbose=False)
    booster = lightgbm.LGBMClassifier(random_state=seed, **BOOSTER)
    booster.fit(x[fitted], y[fitted], eval_X=(x[held],), eval_y=(y[held],), callbacks=[stop])
    return np.column_stack([model.predict_proba(new)[:, 1] for model in (net, booster)])


if __name__ == "__main__":
    train, test = (
        dict(list(pd.read_parquet(path).drop(columns="id").groupby("segment")))
        for path in sys.argv[1:]
    )

    def features(frame):
        return frame.drop(columns=["segment", "target"]).to_numpy()

    with Parallel(2) as parallel:
        parallel(
            delayed(len)(LEARNERS) for _ in range(4)
        )  # starting the workers does not grow with the segments
        start = time.perf_counter()
        parts = parallel(
            delayed(first_level)(
                features(train[key]), train[key].target.to_numpy(), features(test[key])
            )
            for key in train
        )
        x, y, new = (np.concatenate(each) for each in zip(*parts, strict=True))
        splits = [
            (*split, seed)
            for seed in range(4)
            for split in StratifiedKFold(5, shuffle=True, random_state=seed).split(x, y)
        ]
        second = np.mean(
            parallel(delayed(second_level)(x, y, new, *split) for split in splits), axis=0
        )
    truth = np.concatenate([test[key].target for key in train])
    print(
        json.dumps(
            {
                "seconds": time.perf_counter() - start,
                "roc_auc": roc_auc_score(truth, np.hstack([new, second]).mean(axis=1)),
            }
        )
    )

"""Each form against its library, on one thread, for the five fits of a learner."""

import json
import statistics
import time
import warnings

import lightgbm
import numpy as np
from scipy.special import expit
from sklearn import (
    discriminant_analysis,
    ensemble,
    linear_model,
    neighbors,
    neural_network,
    svm,
    tree,
)
from sklearn.base import clone
from sklearn.datasets import make_classification
from threadpoolctl import threadpool_limits

from benchmarks.harness import WORK, peer_python, print_table, run
from stacking.learners.catalogue import family_of
from stacking.model.fit import Bank, Fit, compact

FOLDS = 5
BOOSTER = lightgbm.LGBMClassifier(
    n_estimators=300, num_leaves=31, learning_rate=0.05, n_jobs=1, verbose=-1
)
# The estimator, the rows that it is fitted on, and the rows that it scores.
OTHERS = {
    "random forest, 100 trees": (ensemble.RandomForestClassifier(), 5000, 50_000),
    "decision tree": (tree.DecisionTreeClassifier(), 20_000, 200_000),
    "AdaBoost, 100 stumps": (ensemble.AdaBoostClassifier(n_estimators=100), 2000, 50_000),
    "gradient boosting, 100 trees": (ensemble.GradientBoostingClassifier(), 2000, 100_000),
    "logistic regression": (linear_model.LogisticRegression(), 5000, 200_000),
    "MLP, 64 and 32 units": (neural_network.MLPClassifier((64, 32), max_iter=5), 5000, 200_000),
    "QDA": (discriminant_analysis.QuadraticDiscriminantAnalysis(), 5000, 200_000),
    "SVC": (svm.SVC(), 5000, 10_000),
    "kNN": (neighbors.KNeighborsClassifier(algorithm="brute"), 20_000, 5000),
}


def timed(function, repeats=3):
    """The median time, and the result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def problem(rows, new_rows):
    x, y = make_classification(
        rows + new_rows, 30, n_informative=14, n_redundant=0, n_clusters_per_class=4, random_state=0
    )
    return x[:rows], y[:rows], x[rows:]


def library_scores(estimator, x):
    if hasattr(estimator, "predict_proba"):
        return estimator.predict_proba(x)[:, 1]
    return expit(estimator.decision_function(x))


def race(estimator, x, y, new):
    """Our seconds, the library's, the fitted estimators, and the scores on which the two agree."""
    fitted = []
    fits = []
    for fold in range(FOLDS):
        is_fitted = np.arange(len(y)) % FOLDS != fold
        with warnings.catch_warnings(action="ignore"):
            model = clone(estimator).fit(x[is_fitted], y[is_fitted])
        form, link = family_of(model).to_form(model, x[is_fitted], y[is_fitted], classifies=True)
        fitted.append(model)
        fits.append(Fit(0, 0, fold, [], form, link, classes=np.arange(2), shifts=np.zeros(2)))

    bank = Bank(compact(fits), 1, 2, "probability")
    columns = new.T.copy()
    bank.apply(columns[:, :1])
    our_seconds, ours = timed(lambda: bank.apply(columns)[0], 5)
    their_seconds, theirs = timed(
        lambda: np.mean([library_scores(model, new) for model in fitted], axis=0)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    return our_seconds, their_seconds, fitted, ours


def lleaves_seconds(fitted, new, expected):
    folder = WORK / "lleaves"
    folder.mkdir(exist_ok=True)
    for fold, model in enumerate(fitted):
        model.booster_.save_model(folder / f"{fold}.txt")
    np.savez(folder / "rows.npz", new=new, expected=expected)
    python = peer_python("lleaves", "lleaves", "llvmlite<0.45")
    return json.loads(run(python, "benchmarks/peers/lleaves_peer.py", folder).output)


def tree_rows(rows=50_000, new_rows=100_000, estimator=BOOSTER, with_lleaves=True):
    x, y, new = problem(rows, new_rows)
    ours, theirs, fitted, scores = race(estimator, x, y, new)
    results = [("LightGBM, 300 trees of 31 leaves", ours, theirs, new_rows)]
    if with_lleaves:
        results.append(
            ("the same, against lleaves", ours, lleaves_seconds(fitted, new, scores), new_rows)
        )
    for table in (x, new):
        table[:, :3] = np.digitize(table[:, :3], np.linspace(-4, 4, 20))
        table[np.random.default_rng(0).random(table.shape) < 0.1] = np.nan
    with_categories = clone(estimator).set_params(categorical_column=[0, 1, 2])
    ours, theirs, _, _ = race(with_categories, x, y, new)
    results.append(("LightGBM, with 10% NaN and 3 category columns", ours, theirs, new_rows))
    return results


@threadpool_limits.wrap(limits=1)
def main():
    results = tree_rows()
    for name, (estimator, rows, new_rows) in OTHERS.items():
        results.append((name, *race(estimator, *problem(rows, new_rows))[:2], new_rows))
    rows = [
        [name, f"{size / ours:,.0f}", f"{size / theirs:,.0f}", f"{theirs / ours:.1f}"]
        for name, ours, theirs, size in results
    ]
    print_table(["five fits of", "ours, rows/s", "peer, rows/s", "ratio"], rows)

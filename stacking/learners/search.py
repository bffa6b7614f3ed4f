"""Search a learner's parameters with dask-ml, inside the rows of one fit."""

from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from stacking.model.records import Array
from stacking.recipes.recipe import Search
from stacking.steps.step import SYNTHETIC, FitRows


class InnerSplits(BaseCrossValidator):
    def __init__(self, splits: list[tuple[Array, Array]]) -> None:
        self.splits = splits

    def split(self, X: Any = None, y: Any = None, groups: Any = None) -> Any:
        return iter(self.splits)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return len(self.splits)


def _at_fitted_balance(held: Array, rows: FitRows) -> Array:
    """Repeat the held rows of each class that SMOTE has grown, so that candidates are judged as they are fitted."""
    is_real = rows.inner != SYNTHETIC
    if is_real.all():
        return held
    real_counts = np.bincount(rows.y[is_real], minlength=rows.classes)
    growth = np.bincount(rows.y, minlength=rows.classes) / np.maximum(real_counts, 1)
    return np.repeat(held, np.round(growth).astype(int)[rows.y[held]])


def inner_splits(rows: FitRows, count: int, gap: float) -> list[tuple[Array, Array]]:
    """The indices of the fitted and the held rows. No fitted row was made from a held one."""
    blocks = count + (rows.times is not None)  # forward in time, the first block is only fitted
    sources = rows.inner[None] if rows.parents is None else rows.parents
    source_folds = np.minimum(sources * blocks, blocks - 1).astype(int)
    splits = []
    for fold in range(blocks - count, blocks):
        comes_from_fold = (source_folds == fold).any(axis=0)
        held = comes_from_fold & (rows.inner != SYNTHETIC)
        fitted = ~comes_from_fold
        if rows.times is not None:
            fitted = rows.times < rows.times[held].min(initial=np.inf) - gap
        if held.any() and fitted.any():
            splits.append((np.flatnonzero(fitted), _at_fitted_balance(np.flatnonzero(held), rows)))
    return splits


def _scorer(estimator: Any, classes: int) -> Any:
    from sklearn.metrics import log_loss, make_scorer

    if not classes:
        return "neg_mean_squared_error"
    if hasattr(estimator, "predict_proba"):
        return make_scorer(
            log_loss,
            greater_is_better=False,
            response_method="predict_proba",
            labels=list(range(classes)),
        )
    return "roc_auc" if classes == 2 else "accuracy"


def best_parameters(
    estimator: Any, search: Search, rows: FitRows, seed: int, gap: float, options: dict[str, Any]
) -> dict[str, Any]:
    from dask_ml.model_selection import GridSearchCV, RandomizedSearchCV
    from distributed import get_worker, worker_client

    with ExitStack() as stack:
        scheduler: Any = "synchronous"
        with suppress(ValueError):  # on a worker, the candidates become tasks of the same cluster
            get_worker()
            scheduler = stack.enter_context(worker_client()).get
        splits = InnerSplits(inner_splits(rows, search.folds, gap))
        common = {
            "cv": splits,
            "scoring": _scorer(estimator, rows.classes),
            "refit": False,
            "scheduler": scheduler,
        }
        if search.tries:
            searcher = RandomizedSearchCV(
                estimator, search.params, n_iter=search.tries, random_state=seed, **common
            )
        else:
            searcher = GridSearchCV(estimator, search.params, **common)
        results = searcher.fit(np.ascontiguousarray(rows.x.T), rows.y, **options).cv_results_
    return dict(results["params"][np.nanargmax(results["mean_test_score"])])

"""Search a learner's parameters with dask-ml, inside the rows of one fit."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import BaseCrossValidator

from stacking.learners.learner import FitSetting
from stacking.model.records import Array
from stacking.recipes.recipe import Search
from stacking.steps.inner_splits import cross_validation_splits
from stacking.steps.step import FitRows


class GivenSplits(BaseCrossValidator):
    """Hands dask-ml the indices of each split's fitted and held-out rows."""

    def __init__(self, splits: list[tuple[Array, Array]]) -> None:
        self.splits = splits

    def split(
        self, X: object = None, y: object = None, groups: object = None
    ) -> Iterator[tuple[Array, Array]]:
        return iter(self.splits)

    def get_n_splits(self, X: object = None, y: object = None, groups: object = None) -> int:
        return len(self.splits)


def best_parameters(
    estimator: BaseEstimator,
    search: Search,
    rows: FitRows,
    *,
    setting: FitSetting,
    fit_options: Mapping[str, object],
) -> dict[str, object]:
    from dask_ml.model_selection import GridSearchCV, RandomizedSearchCV

    splits = [
        (fitted, _at_fitted_balance(held_out, rows))
        for fitted, held_out in cross_validation_splits(rows, search.folds, setting.gap)
    ]
    with _scheduler() as scheduler:
        options = {
            "cv": GivenSplits(splits),
            "scoring": _scorer(estimator, rows.classes),
            "refit": False,
            "scheduler": scheduler,
        }
        if search.tries:
            searcher = RandomizedSearchCV(
                estimator, search.params, n_iter=search.tries, random_state=setting.seed, **options
            )
        else:
            searcher = GridSearchCV(estimator, search.params, **options)
        x = rows.frame.of(rows.x) if rows.frame else np.ascontiguousarray(rows.x.T)
        searcher.fit(x, rows.y, **fit_options)
    best = np.nanargmax(searcher.cv_results_["mean_test_score"])
    return dict(searcher.cv_results_["params"][best])


def as_json(parameters: Mapping[str, object]) -> str:
    """Equal parameters give equal text."""
    return json.dumps(dict(sorted(parameters.items())), default=_plain)


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return getattr(value, "__name__", None) or repr(value)


@contextmanager
def _scheduler() -> Iterator[str | Callable[..., object]]:
    """On a worker, the candidates become tasks of the same cluster."""
    from distributed import worker_client

    if _is_on_worker():
        with worker_client() as client:
            yield client.get
    else:
        yield "synchronous"


def _is_on_worker() -> bool:
    from distributed import get_worker

    try:
        get_worker()
    except ValueError:
        return False
    return True


def _at_fitted_balance(held_out: Array, rows: FitRows) -> Array:
    """Repeat the rows of each class that SMOTE has grown, to judge a candidate as it is fitted."""
    if rows.is_real.all():
        return held_out
    real_counts = np.bincount(rows.y[rows.is_real], minlength=rows.classes)
    growth = rows.class_counts() / np.maximum(real_counts, 1)
    copies = np.round(growth).astype(int)
    return np.repeat(held_out, copies[rows.y[held_out]])


def _scorer(estimator: BaseEstimator, classes: int) -> str | Callable[..., float]:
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

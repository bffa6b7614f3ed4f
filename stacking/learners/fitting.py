"""Fit one learner on one fit's rows, and return its form."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from stacking.learners.blending import fit_blend
from stacking.learners.catalogue import Learner
from stacking.learners.converted import Converted, NoForm
from stacking.learners.forms import from_perceptron, from_support_vectors, similarity_of, to_form
from stacking.learners.search import best_parameters
from stacking.model.fit import Fit
from stacking.model.layers import Layers
from stacking.model.outputs import Average, Rescaled
from stacking.model.records import Array
from stacking.steps.step import FitRows

MOST_GRAM_ROWS = 3000
FEWEST_WATCHED_ROWS = 20
ROUNDS_UNWATCHED = 100  # where there are too few rows to watch
SINGLE_MAX = float(np.finfo(np.float32).max)


def _weighted(rows: FitRows, estimator: Any = None) -> dict[str, Any]:
    prefix = f"{estimator.steps[-1][0]}__" if hasattr(estimator, "steps") else ""
    return {} if rows.weights is None else {f"{prefix}sample_weight": rows.weights}


def _split_for_watching(rows: FitRows) -> tuple[FitRows, FitRows] | None:
    watched = rows.watched
    if min(watched.sum(), (~watched).sum()) < FEWEST_WATCHED_ROWS:
        return None
    if rows.classes and (
        len(np.unique(rows.y[~watched])) < rows.classes or len(np.unique(rows.y[watched])) < 2
    ):
        return None
    return rows.take(np.flatnonzero(~watched)), rows.take(np.flatnonzero(watched))


def _rounds_for_all_rows(best_round: int, patience: int, limit: int) -> int:
    """Forward in time the watched rows are the newest, so a second fit takes them in.

    If they hold a new pattern, the first fit stops at once. The second still needs rounds to learn it.
    """
    return min(max(best_round, patience), limit)


def _fit_lightgbm(estimator: Any, rows: FitRows, patience: int | None) -> None:
    import lightgbm

    categories = rows.columns.categories.tolist()
    if patience and (split := _split_for_watching(rows)):
        fitted, watched = split
        estimator.fit(
            fitted.x.T,
            fitted.y,
            sample_weight=fitted.weights,
            categorical_feature=categories,
            eval_X=(watched.x.T,),
            eval_y=(watched.y,),
            eval_sample_weight=[watched.weights],
            callbacks=[lightgbm.early_stopping(patience, verbose=False)],
        )
        if rows.times is None:
            return
        best_round = estimator.best_iteration_ or estimator.n_estimators  # dart never stops early
        estimator.set_params(
            n_estimators=_rounds_for_all_rows(best_round, patience, estimator.n_estimators)
        )
    elif patience:
        estimator.set_params(n_estimators=min(estimator.n_estimators, ROUNDS_UNWATCHED))
    estimator.fit(rows.x.T, rows.y, sample_weight=rows.weights, categorical_feature=categories)


def _loss(converted: Converted, rows: FitRows) -> float:
    fit = Fit(0, 0, 0, [], *converted, np.arange(rows.classes), np.zeros(rows.classes))
    predictions = fit.predictions(converted.form.apply(rows.x), rows.classes)
    if not rows.classes:
        return float(np.average((predictions[0] - rows.y) ** 2, weights=rows.weights))
    own = (
        np.abs(predictions[0] - 1 + rows.y)
        if rows.classes == 2
        else predictions[rows.y, np.arange(len(rows.y))]
    )
    return float(np.average(-np.log(own + 1e-12), weights=rows.weights))


def _epochs(estimator: Any, rows: FitRows) -> Iterator[Converted]:
    """The running mean of a perceptron's weights after each epoch. The estimator itself stays unfitted."""
    estimator = copy.deepcopy(estimator)
    x, y = (
        np.ascontiguousarray(rows.x.T, np.float32),
        rows.y if rows.classes else rows.y.astype(np.float32),
    )
    options = _weighted(rows) | ({"classes": np.arange(rows.classes)} if rows.classes else {})
    if isinstance(estimator.batch_size, int):  # small tables need several steps in an epoch
        estimator.set_params(
            batch_size=int(np.clip(len(y) // 16, min(16, len(y)), estimator.batch_size))
        )
    estimator.set_params(
        random_state=np.random.RandomState(estimator.random_state)
    )  # or every epoch has one order
    mean = None
    for _ in range(estimator.max_iter):
        latest, link = from_perceptron(estimator.partial_fit(x, y, **options))
        for weights in (
            estimator.coefs_
        ):  # those of dead units decay into subnormal numbers, which are very slow
            weights[np.abs(weights) < 1e-12] = 0
        mean = latest if mean is None else _between(mean, latest)
        yield Converted(mean, link)


def _after_epochs(estimator: Any, rows: FitRows, count: int) -> Converted:
    return next(islice(_epochs(estimator, rows), count - 1, None))


def _fit_perceptron(estimator: Any, rows: FitRows, patience: int) -> Converted:
    """Keep the epoch that had the least loss on the watched rows.

    The library's own early stopping watches accuracy, which says nothing where one class is rare.
    """
    if not (split := _split_for_watching(rows)):
        return _after_epochs(estimator, rows, min(estimator.max_iter, ROUNDS_UNWATCHED // 4))
    fitted, watched = split
    best = None
    least_loss = np.inf
    best_epoch = waited = 0
    for epoch, converted in enumerate(_epochs(estimator, fitted), 1):
        loss = _loss(converted, watched)
        waited = 0 if loss < least_loss * (1 - 1e-3) else waited + 1
        if loss <= least_loss or best is None:
            best = converted
            best_epoch = epoch
            least_loss = loss
        if waited >= patience:
            break
    if rows.times is not None:
        return _after_epochs(
            estimator, rows, _rounds_for_all_rows(best_epoch, patience, estimator.max_iter)
        )
    assert best is not None
    return best


def _between(earlier: Any, later: Any) -> Layers:
    def mix(name: str) -> list[Array]:
        return [
            0.6 * old + 0.4 * new
            for old, new in zip(getattr(earlier, name), getattr(later, name), strict=True)
        ]

    return Layers(mix("weights"), mix("biases"), later.activation)


def _fit_on_gram(estimator: Any, x: Array, rows: FitRows) -> Converted:
    """One matrix product gives the kernel matrix several times faster than the library's loop over pairs.

    The solver then stops elsewhere within its tolerance, so this is only worth it for thousands of fits.
    """
    similarity = similarity_of(estimator, x)
    estimator.set_params(kernel="precomputed").fit(
        similarity.between(x, x.T, x @ x.T), rows.y, **_weighted(rows)
    )
    return from_support_vectors(estimator, x, similarity)


def _fit_estimator(learner: Learner, estimator: Any, rows: FitRows) -> Converted:
    x = rows.x.T
    if learner.family == "lightgbm":
        _fit_lightgbm(estimator, rows, learner.patience)
    elif learner.family == "histogram_forest":
        estimator.fit(x, rows.y, rows.weights, rows.columns.categories.tolist())
    elif learner.patience:
        return _fit_perceptron(estimator, rows, learner.patience)
    else:
        is_small = learner.in_segments and len(x) <= MOST_GRAM_ROWS and rows.weights is None
        if learner.family in ("svc", "nusvc") and is_small:
            with suppress(NoForm):
                return _fit_on_gram(estimator, x, rows)
        if learner.kind.takes_missing:  # such libraries take NaN, but no infinity
            x = x.clip(-SINGLE_MAX, SINGLE_MAX)
        if learner.family == "mlp":  # it draws batches of rows
            x = np.ascontiguousarray(x)
        estimator.fit(x if learner.family else x.copy(), rows.y, **_weighted(rows, estimator))
    return to_form(estimator, x, rows.y, rows.classes > 0)


def _needs_scaled_target(learner: Learner, y: Array) -> bool:
    """Perceptrons and support vectors need a target like their columns, and LightGBM one that fits in float32."""
    if learner.family == "lightgbm":
        return learner.is_built_in and bool(abs(y.mean()) > 1e4 * y.std())
    return learner.scale and learner.family in ("mlp", "svc", "nusvc")


def fit_learner(
    learner: Learner, rows: FitRows, seed: int, kinds: list[str], gap: float
) -> tuple[Converted, Array]:
    """The form, and the classes that the fit met. `kinds` are those of the outputs that the level reads."""
    classes = np.arange(rows.classes)
    if learner.estimator is None:
        if learner.family == "weights":
            return Converted(fit_blend(rows, kinds), "margin" if rows.classes else "value"), classes
        return Converted(Average(kinds, learner.family == "vote"), "value"), classes
    if rows.classes:
        classes = np.flatnonzero(np.bincount(rows.y))
        rows = replace(rows, y=np.searchsorted(classes, rows.y), classes=len(classes))
        if len(classes) == 1:
            return Converted(Layers([np.zeros((1, len(rows.x)))], [np.zeros(1)]), "label"), classes
    estimator = copy.deepcopy(learner.estimator)
    unseeded = [
        key
        for key, value in estimator.get_params().items()
        if key.endswith("random_state") and value is None
    ]
    if unseeded:
        estimator.set_params(**dict.fromkeys(unseeded, seed))
    if (
        learner.is_built_in and rows.weights is not None
    ):  # or their scale would change the regularisation
        rows = replace(rows, weights=rows.weights / rows.weights.mean())
    if is_scaled := not rows.classes and _needs_scaled_target(learner, rows.y):
        centre, spread = rows.y.mean(), rows.y.std() or 1
        rows = replace(rows, y=(rows.y - centre) / spread)
    if learner.search:
        estimator.set_params(
            **best_parameters(
                estimator, learner.search, rows, seed, gap, _weighted(rows, estimator)
            )
        )
    converted = _fit_estimator(learner, estimator, rows)
    return Converted(
        Rescaled(converted.form, centre, spread), "value"
    ) if is_scaled else converted, classes

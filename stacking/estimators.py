"""scikit-learn estimators on the same training path as the command."""

from collections.abc import Collection, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    RegressorMixin,
    TransformerMixin,
    is_classifier,
)
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from stacking.errors import InputError
from stacking.metrics.summaries import describe_tallies, without_plots
from stacking.model.level import output_names
from stacking.model.records import Array
from stacking.model.schema import Label
from stacking.predictor import Model
from stacking.recipes.recipe import Recipe, load_recipe, read_recipe, recipe_name
from stacking.runtime.connecting import Connection, connect
from stacking.storage.checkpoints import Checkpoints
from stacking.storage.files import Location
from stacking.storage.publishing import real_name
from stacking.tables.memory import Frame, Values, is_lazy
from stacking.tables.sources import FrameSource
from stacking.training.inputs import TrainingInput
from stacking.training.level_plans import check_recipe
from stacking.training.sinks import InMemory
from stacking.training.train import train_stack

# The names of the columns that the other arguments of `fit` become.
LABEL = "label"
WEIGHT = "sample weight"
GROUP = "sample group"
FOLD = "sample fold"

# The parameters that are recipe keys too.
RECIPE_PARAMETERS = ("refit", "threshold", "id", "drop", "categorical", "segment", "time", "gap")
OUTPUTS = {
    "auto": None,
    "predict_proba": "probability",
    "decision_function": "logit",
    "predict": "label",
}


def _checked_target(y: Values) -> Values:
    """One dimension, and still lazy if it was."""
    if is_lazy(y):
        if y.ndim == 2 and y.shape[1] == 1:
            return y[y.columns[0]] if hasattr(y, "columns") else y[:, 0]
        return y
    if hasattr(y, "iloc"):
        y = y.to_numpy()  # keeps the type of nullable labels with no missing one
    return column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)


def _target_name(y: Values, taken: Sequence[str]) -> str:
    """A series' own name, unless a feature has it."""
    names = [LABEL, f"the {LABEL}"]
    if hasattr(y, "index") and isinstance(getattr(y, "name", None), str):
        names.insert(0, y.name)
    return next(name for name in names if name not in taken)


def _as_labels(classes: Array | None) -> list[Label]:
    if classes is None:
        return []
    return [label if isinstance(label, Label) else str(label) for label in classes.tolist()]


def _seed(random_state: int | np.random.RandomState | None) -> int | None:
    if random_state is None:
        return None
    if isinstance(random_state, Integral):
        return int(random_state) % 2**30
    return int(check_random_state(random_state).randint(2**30))


class _Stack(TransformerMixin, BaseEstimator):
    def __init__(
        self,
        estimators: Sequence[tuple[str, Any]] | None = None,
        final_estimator: Any = None,
        *,
        recipe: Any = "default",
        cv: Any = None,
        stack_method: str = "auto",
        passthrough: bool = False,
        refit: bool | None = None,
        threshold: float | str = 0.5,
        id: Sequence[str] = (),
        drop: Sequence[str] = (),
        categorical: Sequence[str] = (),
        segment: str | None = None,
        time: str | None = None,
        gap: str | None = None,
        checkpoints: Location | None = None,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimators = estimators
        self.final_estimator = final_estimator
        self.recipe = recipe
        self.cv = cv
        self.stack_method = stack_method
        self.passthrough = passthrough
        self.refit = refit
        self.threshold = threshold
        self.id = id
        self.drop = drop
        self.categorical = categorical
        self.segment = segment
        self.time = time
        self.gap = gap
        self.checkpoints = checkpoints
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    def _named(self) -> dict[str, Any]:
        try:
            return dict(self.estimators or ())
        except (TypeError, ValueError):  # only `fit` may refuse a parameter
            return {}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep)
        if not deep:
            return params
        for name, estimator in self._named().items():
            params[name] = estimator
            if hasattr(estimator, "get_params"):
                params |= {f"{name}__{key}": value for key, value in estimator.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        self.estimators = params.pop("estimators", self.estimators)
        if params.keys() & self._named().keys():
            self.estimators = [
                (name, params.pop(name, estimator)) for name, estimator in self._named().items()
            ]
        return super().set_params(**params)

    def _checked(self, X: Frame, reset: bool) -> Frame:
        """Frames keep their types, and a fitted stack finds their columns by name."""
        is_frame = hasattr(X, "columns")
        if is_frame and not reset:
            return X
        if is_frame or is_lazy(X):
            header = X._meta if is_frame and is_lazy(X) else X
            validate_data(self, header, reset=reset, skip_check_array=True)
            return X
        fewest_rows = 2 if reset else 0
        return validate_data(
            self,
            X,
            reset=reset,
            dtype=None,
            ensure_all_finite=False,
            ensure_min_samples=fewest_rows,
        )

    def _column_names(self, X: Frame) -> list[str]:
        if hasattr(X, "columns"):
            return [str(name) for name in X.columns]
        return [f"x{place}" for place in range(self.n_features_in_)]

    def _splits_by_cv(self, X: Frame, groups: Values | None) -> bool:
        """Whether scikit-learn's splitter gives the folds, and not the recipe."""
        if self.cv is None:
            return False
        if not isinstance(self.cv, Integral):
            return True
        # As in scikit-learn, a number of folds for its estimators means the unshuffled ones.
        return bool(self.estimators) and not is_lazy(X) and not self.time and groups is None

    def _given_folds(self, X: Frame, y: Array, groups: Values | None) -> Array:
        """(rows,): the fold in which `cv` holds each row out."""
        refusal = InputError(
            "cv must hold each row out once, and fit on all the others. "
            "For folds in time, pass time=COLUMN."
        )
        if is_lazy(X):
            X = np.empty((len(y), 0))
        splitter = check_cv(self.cv, y, classifier=is_classifier(self))
        folds = np.full(len(y), -1)
        held_rows = 0
        for fold, (fitted, held) in enumerate(splitter.split(X, y, groups)):
            folds[held] = fold
            held_rows += len(held)
            if len(fitted) + len(held) != len(y) or held_rows > len(y):
                raise refusal
        if (folds < 0).any():
            raise refusal
        return folds

    def _row_columns(
        self, X: Frame, y: Values, sample_weight: Values | None, groups: Values | None
    ) -> dict[str, Values]:
        """The weights, and the groups or the folds, under their names as columns."""
        columns = {WEIGHT: sample_weight}
        if self._splits_by_cv(X, groups):
            columns[FOLD] = self._given_folds(X, np.asarray(y), groups)
        else:
            columns[GROUP] = groups
        given = {
            name: values if is_lazy(values) else np.asarray(values)
            for name, values in columns.items()
            if values is not None
        }
        weights = given.get(WEIGHT)
        if isinstance(weights, np.ndarray) and not weights.any():
            raise InputError("Every sample weight is zero. At least one must be more.")
        return given

    def _recipe_content(self, has_given_folds: bool) -> dict[str, Any]:
        """The recipe, with the learners and the folds that the parameters put in their place."""
        content = read_recipe(self.recipe)
        if self.estimators is not None:
            if self.recipe == "default":
                content = {}
            content["learners"] = [
                {"name": name, "learner": estimator}
                for name, estimator in self.estimators
                if estimator != "drop"
            ]
        if self.final_estimator is not None:
            content["meta"] = {"learner": self.final_estimator}
        if self.passthrough:
            meta = content.get("meta", {"learner": "logistic"})
            last_level = 1 + len(content.get("levels", ()))
            content["meta"] = meta | {"reads": ["features", last_level]}
        if has_given_folds:
            content["folds"] = {"column": FOLD}
        elif self.cv is not None:
            content["folds"] = content.get("folds", {}) | {"count": int(self.cv)}
        return content

    def _recipe(
        self, target: str, classes: Array | None, *, columns: Collection[str], has_unlabeled: bool
    ) -> Recipe:
        if self.stack_method not in OUTPUTS:
            raise InputError(f"stack_method must be one of {', '.join(OUTPUTS)}.")
        options: dict[str, object] = {
            "target": target,
            "task": "regression" if classes is None else "multiclass",
            "output": OUTPUTS[self.stack_method],
            "seed": _seed(self.random_state),
        }
        for name in RECIPE_PARAMETERS:
            value = getattr(self, name)
            options[name] = value.tolist() if hasattr(value, "tolist") else value
        if classes is not None and len(classes) == 2:
            options["positive"] = 1  # the table holds indices into the classes
        if has_unlabeled:
            options["unlabeled"] = "given"
        if WEIGHT in columns:
            options["weight"] = WEIGHT
        if GROUP in columns:
            options["group"] = GROUP
        recipe = load_recipe(self._recipe_content(has_given_folds=FOLD in columns), options)
        check_recipe(recipe)
        return recipe

    def _classes(self, y: Values) -> Array | None:
        return None

    def fit(
        self,
        X: Frame,
        y: Values,
        sample_weight: Values | None = None,
        groups: Values | None = None,
        unlabeled: Frame | None = None,
    ) -> Self:
        """`X` is (rows, columns), from NumPy, pandas or Dask. Rows of one group share a fold."""
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        X = self._checked(X, reset=True)
        names = self._column_names(X)
        labels = _checked_target(y)
        target = _target_name(labels if is_lazy(y) else y, taken=names)
        classes = self._classes(labels)
        columns = {target: labels, **self._row_columns(X, labels, sample_weight, groups)}
        inputs = TrainingInput(
            name="custom" if self.estimators else recipe_name(self.recipe),
            recipe=self._recipe(
                target, classes, columns=columns, has_unlabeled=unlabeled is not None
            ),
            table=FrameSource(X, names, columns, {} if classes is None else {target: classes}),
            unlabeled=None if unlabeled is None else FrameSource(unlabeled, names),
        )
        checkpoints = Checkpoints(real_name(self.checkpoints)) if self.checkpoints else None
        with connect(Connection(), "inline", self.n_jobs) as runner:
            planned = inputs.plan(runner, _as_labels(classes))
            trained = train_stack(
                runner,
                planned.plan,
                unlabeled=planned.unlabeled,
                checkpoints=checkpoints,
                sink=InMemory(),
            )
            self.model_ = Model(runner.result(trained.stack), names, classes)
        self.meta_train_ = pa.concat_tables(trained.meta_train.stored.tables).to_pandas()
        self.metrics_ = without_plots(
            describe_tallies(trained.meta_train.tallies, trained.threshold)
        )
        return self

    def predict(self, X: Frame) -> Frame:
        check_is_fitted(self)
        return self.model_.predict(self._checked(X, reset=False))

    def transform(self, X: Frame) -> Frame:
        """The meta test set: each first-level learner's output, averaged over its fits."""
        check_is_fitted(self)
        return self.model_.transform(self._checked(X, reset=False))

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Array:
        check_is_fitted(self)
        stack = self.model_.stack
        return np.array(output_names(stack.levels[0].learners, stack.schema.classes), object)

    def save(self, path: Location) -> None:
        """Write the model that `stacking score` and `stacking.load` read."""
        check_is_fitted(self)
        self.model_.save(path)


class StackClassifier(ClassifierMixin, _Stack):
    """A stack for two or more classes. docs/python.md describes the parameters."""

    def _classes(self, y: Values) -> Array:
        if is_lazy(y):
            import dask.array

            distinct = y.unique() if hasattr(y, "unique") else dask.array.unique(y)
            y = np.asarray(distinct.compute())
            check_array(y, ensure_2d=False, dtype=None, input_name="y")
        else:
            check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise InputError(
                f"y has one class, {self.classes_.tolist()[0]!r}. Add rows of another."
            )
        return self.classes_

    def predict_proba(self, X: Frame) -> Frame:
        """(rows, classes), in the order of `classes_`."""
        check_is_fitted(self)
        return self.model_.predict_proba(self._checked(X, reset=False))


class StackRegressor(RegressorMixin, _Stack):
    """A stack for a numeric target. docs/python.md describes the parameters."""

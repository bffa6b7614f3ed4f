"""scikit-learn estimators on the same training path as the command."""

from collections.abc import Sequence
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
from stacking.predictor import Model
from stacking.recipes.recipe import Recipe, load_recipe, read_recipe, recipe_name
from stacking.runtime.connecting import Connection, connect
from stacking.storage.checkpoints import Checkpoints
from stacking.storage.files import Location
from stacking.storage.publishing import real_name
from stacking.tables.memory import is_lazy
from stacking.training.frames import FOLD, GROUP, LABEL, WEIGHT, frame_table
from stacking.training.level_plans import check_recipe
from stacking.training.plan import TrainingRequest, plan_training
from stacking.training.sinks import InMemory
from stacking.training.train import train_stack

OUTPUTS = {
    "auto": None,
    "predict_proba": "probability",
    "decision_function": "logit",
    "predict": "label",
}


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
        random_state: Any = None,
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
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _named(self) -> dict[str, Any]:
        try:
            return dict(self.estimators or ())
        except (TypeError, ValueError):  # only `fit` may refuse a parameter
            return {}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep)
        for name, estimator in self._named().items() if deep else ():
            inner = estimator.get_params() if hasattr(estimator, "get_params") else {}
            params |= {name: estimator, **{f"{name}__{key}": value for key, value in inner.items()}}
        return params

    def set_params(self, **params: Any) -> Self:
        self.estimators = params.pop("estimators", self.estimators)
        if params.keys() & self._named().keys():
            self.estimators = [
                (name, params.pop(name, estimator)) for name, estimator in self._named().items()
            ]
        return super().set_params(**params)

    def _checked(self, X: Any, reset: bool) -> Any:
        """Frames keep their types, and a fitted stack finds their columns by name."""
        if hasattr(X, "columns") and not reset:
            return X
        if is_lazy(X) or hasattr(X, "columns"):
            validate_data(
                self,
                X._meta if hasattr(X, "_meta") and hasattr(X, "columns") else X,
                reset=reset,
                skip_check_array=True,
            )
            return X
        return validate_data(
            self, X, reset=reset, dtype=None, ensure_all_finite=False, ensure_min_samples=2 * reset
        )

    def _given_folds(self, X: Any, y: Any, groups: Any) -> Array:
        folds, size = np.full(len(y), -1), 0
        for fold, (fitted, held) in enumerate(
            check_cv(self.cv, y, classifier=is_classifier(self)).split(X, y, groups)
        ):
            folds[held], size = fold, size + len(held)
            if len(fitted) + len(held) != len(y) or size > len(y):
                size = -1
                break
        if size != len(y) or (folds < 0).any():
            raise InputError(
                "cv must hold each row out once, and fit on all the others. For folds in time, pass time=COLUMN."
            )
        return folds

    def _recipe(self, extras: dict[str, Any], options: dict[str, Any]) -> Recipe:
        if self.stack_method not in OUTPUTS:
            raise InputError(f"stack_method must be one of {', '.join(OUTPUTS)}.")
        content = read_recipe(self.recipe)
        if self.estimators is not None:
            content = content if self.recipe != "default" else {}
            content["learners"] = [
                {"name": name, "learner": each} for name, each in self.estimators if each != "drop"
            ]
        if self.final_estimator is not None or (self.passthrough and "meta" not in content):
            content["meta"] = {
                "learner": "logistic" if self.final_estimator is None else self.final_estimator
            }
        if self.passthrough:
            content["meta"] = content["meta"] | {
                "reads": ["features", 1 + len(content.get("levels", ()))]
            }
        if self.cv is not None:
            content["folds"] = (
                {"column": FOLD}
                if FOLD in extras
                else content.get("folds", {}) | {"count": int(self.cv)}
            )
        seed = self.random_state
        if seed is not None:
            seed = (
                int(seed) % 2**30
                if isinstance(seed, Integral)
                else check_random_state(seed).randint(2**30)
            )
        options |= {
            name: getattr(self, name)
            for name in (
                "refit",
                "threshold",
                "id",
                "drop",
                "categorical",
                "segment",
                "time",
                "gap",
            )
        }
        options |= {"output": OUTPUTS[self.stack_method], "seed": seed}
        options |= {
            role: name for role, name in (("weight", WEIGHT), ("group", GROUP)) if name in extras
        }
        return load_recipe(
            content,
            {
                name: value.tolist() if hasattr(value, "tolist") else value
                for name, value in options.items()
            },
        )

    def _classes(self, y: Any) -> Array | None:
        return None

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, unlabeled: Any = None
    ) -> Self:
        """`X` is (rows, columns), from NumPy, pandas or Dask. Rows of one group share a fold."""
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        X = self._checked(X, reset=True)
        names = [
            str(name)
            for name in getattr(X, "columns", [f"x{place}" for place in range(self.n_features_in_)])
        ]
        if is_lazy(y) and y.ndim == 2 and y.shape[1] == 1:
            y = y[y.columns[0]] if hasattr(y, "columns") else y[:, 0]
        own_name = (
            y.name if hasattr(y, "index") and isinstance(getattr(y, "name", None), str) else LABEL
        )
        target = next(name for name in (own_name, LABEL, f"the {LABEL}") if name not in names)
        if not is_lazy(y):
            y = (
                y.to_numpy() if hasattr(y, "iloc") else y
            )  # keeps the type of nullable labels with no missing one
            y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        classes, extras = self._classes(y), {target: y, WEIGHT: sample_weight, GROUP: groups}
        # As in scikit-learn, a number of folds for its estimators means the unshuffled ones.
        if self.cv is not None and (
            not isinstance(self.cv, Integral)
            or (self.estimators and not (is_lazy(X) or self.time) and groups is None)
        ):
            extras |= {
                FOLD: self._given_folds(
                    np.empty((len(y), 0)) if is_lazy(X) else X, np.asarray(y), groups
                ),
                GROUP: None,
            }
        extras = {
            name: own if is_lazy(own) else np.asarray(own)
            for name, own in extras.items()
            if own is not None
        }
        if isinstance(weights := extras.get(WEIGHT), np.ndarray) and not weights.any():
            raise InputError("Every sample weight is zero. At least one must be more.")
        task = "regression" if classes is None else "multiclass"
        positive = 1 if classes is not None and len(classes) == 2 else None
        recipe = self._recipe(
            extras,
            {
                "target": target,
                "task": task,
                "positive": positive,
                "unlabeled": None if unlabeled is None else "given",
            },
        )
        check_recipe(recipe)
        labels = (
            []
            if classes is None
            else [
                each if isinstance(each, bool | int | float | str) else str(each)
                for each in classes.tolist()
            ]
        )
        store = Checkpoints(real_name(self.checkpoints)) if self.checkpoints else None
        with connect(Connection(), "inline", self.n_jobs) as runner:
            table = frame_table(runner, X, names, extras, target, classes)
            name = "custom" if self.estimators else recipe_name(self.recipe)
            plan = plan_training(runner, TrainingRequest(table, recipe, name, labels))
            unlabeled_table = None
            if unlabeled is not None:
                unlabeled_table = frame_table(runner, unlabeled, names, {})
            trained = train_stack(
                runner, plan, unlabeled=unlabeled_table, checkpoints=store, sink=InMemory()
            )
            self.model_ = Model(runner.result(trained.stack), names, classes)
        self.meta_train_ = pa.concat_tables(trained.meta_train.stored.tables).to_pandas()
        self.metrics_ = without_plots(
            describe_tallies(trained.meta_train.tallies, trained.threshold)
        )
        return self

    def predict(self, X: Any) -> Any:
        check_is_fitted(self)
        return self.model_.predict(self._checked(X, reset=False))

    def transform(self, X: Any) -> Any:
        """The meta test set: each first-level learner's output, averaged over its fits."""
        check_is_fitted(self)
        return self.model_.transform(self._checked(X, reset=False))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        check_is_fitted(self)
        stack = self.model_.stack
        return np.array(output_names(stack.levels[0].learners, stack.schema.classes), object)

    def save(self, path: Location) -> None:
        """Write the model that `stacking score` and `stacking.load` read."""
        check_is_fitted(self)
        self.model_.save(path)


class StackClassifier(ClassifierMixin, _Stack):
    """A stack for two or more classes. docs/python.md describes the parameters."""

    def _classes(self, y: Any) -> Array:
        if is_lazy(y):
            import dask.array

            y = np.asarray((y.unique() if hasattr(y, "unique") else dask.array.unique(y)).compute())
            check_array(y, ensure_2d=False, dtype=None, input_name="y")
        else:
            check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise InputError(
                f"y has one class, {self.classes_.tolist()[0]!r}. Add rows of another."
            )
        return self.classes_

    def predict_proba(self, X: Any) -> Any:
        """(rows, classes), in the order of `classes_`."""
        check_is_fitted(self)
        return self.model_.predict_proba(self._checked(X, reset=False))


class StackRegressor(RegressorMixin, _Stack):
    """A stack for a numeric target. docs/python.md describes the parameters."""

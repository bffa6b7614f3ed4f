"""The estimators' parameters, and the recipe that they stand for."""

from collections.abc import Collection, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from stacking.errors import InputError
from stacking.estimators.rows import FOLD, GROUP, WEIGHT
from stacking.model.records import Array
from stacking.model.schema import Label
from stacking.recipes.recipe import (
    Recipe,
    built_in_names,
    for_other_learners,
    load_recipe,
    read_recipe,
)
from stacking.storage.files import Location
from stacking.training.level_plans import check_recipe

# The parameters that are recipe keys too.
RECIPE_PARAMETERS = (
    "refit",
    "threshold",
    "id",
    "drop",
    "categorical",
    "segment",
    "time",
    "gap",
    "entity",
    "amount",
    "windows",
    "label_time",
)
OUTPUTS = {
    "auto": None,
    "predict_proba": "probability",
    "decision_function": "logit",
    "predict": "label",
}


def _seed(random_state: int | np.random.RandomState | None) -> int | None:
    if random_state is None:
        return None
    if isinstance(random_state, Integral):
        return int(random_state) % 2**30
    return int(check_random_state(random_state).randint(2**30))


class StackParameters(BaseEstimator):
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
        positive: Label | None = None,
        threshold: float | str = 0.5,
        id: Sequence[str] = (),
        drop: Sequence[str] = (),
        categorical: Sequence[str] = (),
        segment: str | None = None,
        time: str | None = None,
        gap: str | None = None,
        entity: Sequence[str] | None = None,
        amount: Sequence[str] | None = None,
        windows: Sequence[str] | None = None,
        label_time: str | None = None,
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
        self.positive = positive
        self.threshold = threshold
        self.id = id
        self.drop = drop
        self.categorical = categorical
        self.segment = segment
        self.time = time
        self.gap = gap
        self.entity = entity
        self.amount = amount
        self.windows = windows
        self.label_time = label_time
        self.checkpoints = checkpoints
        self.random_state = random_state
        self.n_jobs = n_jobs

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

    def _recipe_content(self, has_given_folds: bool) -> dict[str, Any]:
        """The recipe, with the learners and the folds that the parameters put in their place."""
        content = read_recipe(self.recipe)
        if self.estimators is not None:
            if self.recipe == "default":
                content = {}
            elif self.recipe in built_in_names():
                content = for_other_learners(content)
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
        if classes is None:
            options["positive"] = self.positive  # which a regression refuses
        elif len(classes) == 2:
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

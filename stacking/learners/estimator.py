"""A learner that a library fits: how its estimator is built, fitted and converted.

A family names its estimator's classes and writes `convert`. The other public methods are the
places where a family may differ, and do what suits a plain scikit-learn estimator.
"""

import copy
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils.validation import has_fit_parameter

from stacking.errors import InputError, suggestion
from stacking.learners.converted import Converted, NoForm
from stacking.learners.learner import FitSetting, FittedLearner, Learner
from stacking.learners.search import best_parameters
from stacking.model.layers import Layers
from stacking.model.opaque import Opaque
from stacking.model.outputs import Rescaled
from stacking.model.records import Array
from stacking.recipes.recipe import LearnerSpec
from stacking.steps.step import FitRows

SINGLE_MAX = float(np.finfo(np.float32).max)
# An opaque classifier is scored by the first of these methods that it has.
LINK_OF_METHOD = {"predict_proba": "share", "decision_function": "margin", "predict": "label"}

Params = Mapping[str, object]


@dataclass(eq=False)
class EstimatorLearner(Learner):
    estimator: BaseEstimator

    # Import paths, so that a library is loaded only when a recipe uses it.
    classifier: ClassVar[str] = ""
    regressor: ClassVar[str] = ""
    relatives: ClassVar[tuple[str, ...]] = ()  # other classes that `convert` understands
    install_advice: ClassVar[str] = "Install it."
    needs_scaling: ClassVar[bool] = False

    # Building

    @classmethod
    def recognises(cls, estimator: BaseEstimator) -> bool:
        """Only the library's own classes count, since a subclass may predict in another way."""
        package = type(estimator).__module__.partition(".")[0]
        return any(
            path.startswith((f"{package}.", f"{package}:"))
            and path.endswith(f":{type(estimator).__name__}")
            for path in (cls.classifier, cls.regressor, *cls.relatives)
        )

    @classmethod
    def build(cls, spec: LearnerSpec, name: str, *, classifies: bool) -> Self:
        path = cls.classifier if classifies else cls.regressor
        if not path:
            raise InputError(f"Learner {name} needs classes, and this is a regression. Remove it.")
        try:
            estimator_class = resolve_name(path)
        except (ImportError, OSError) as error:
            raise InputError(
                f"Learner {name} cannot load its library ({error}). {cls.install_advice}"
            ) from error
        estimator = estimator_class(**cls.defaults(spec.params))
        return cls.around(estimator, spec, name, classifies=classifies, is_built_in=True)

    @classmethod
    def around(
        cls,
        estimator: BaseEstimator,
        spec: LearnerSpec,
        name: str,
        *,
        classifies: bool,
        is_built_in: bool,
    ) -> Self:
        """The learner that fits this estimator, with the recipe's parameters set and checked."""
        scale = spec.scale
        if scale is None:
            scale = is_built_in and cls.needs_scaling
        learner = cls(
            name=name,
            estimator=estimator,
            scale=scale,
            patience=spec.patience,
            search=spec.search,
            is_built_in=is_built_in,
        )
        learner._check_task(classifies)
        learner._check_names(spec)
        estimator.set_params(**spec.params)
        learner.configure()
        learner._check_values()
        return learner

    @classmethod
    def defaults(cls, params: Params) -> Params:
        """Where the built-in learner departs from its library. `params` are the recipe's."""
        return {}

    def parameter_names(self) -> set[str]:
        return set(self.estimator.get_params())

    def configure(self) -> None:
        """Set what no recipe may change: a fit runs on one thread, and quietly."""
        threads = [key for key in self.estimator.get_params() if key.endswith("n_jobs")]
        self.estimator.set_params(**dict.fromkeys(threads, 1))

    def can_stop_early(self) -> bool:
        return False

    def _check_task(self, classifies: bool) -> None:
        if not hasattr(self.estimator, "__sklearn_tags__"):
            return
        if classifies and is_regressor(self.estimator):
            raise InputError(f"Learner {self.name} is a regressor, which does not suit the target.")
        if not classifies and is_classifier(self.estimator):
            raise InputError(
                f"Learner {self.name} is a classifier, which does not suit the target."
            )

    def _check_names(self, spec: LearnerSpec) -> None:
        known = self.parameter_names()
        searched = spec.search.params if spec.search else {}
        for key in [*spec.params, *searched]:
            if key not in known:
                raise InputError(
                    f"Learner {self.name}: there is no parameter {key!r}. "
                    f"{suggestion(key, sorted(known))}"
                )

    def _check_values(self) -> None:
        if self.patience and not self.can_stop_early():
            raise InputError(
                f"Learner {self.name}: patience is for boosters such as lightgbm, "
                "and for mlp with the adam or sgd solver."
            )
        if hasattr(self.estimator, "_parameter_constraints"):
            try:
                self.estimator._validate_params()
            except ValueError as error:
                raise InputError(f"Learner {self.name}: {error}") from error

    # Fitting

    @property
    def takes_weights(self) -> bool:
        return bool(has_fit_parameter(self.estimator, "sample_weight"))

    def _fit(self, rows: FitRows, setting: FitSetting) -> FittedLearner:
        if self.is_built_in and rows.weights is not None:
            # Or their scale would change the regularisation.
            rows = replace(rows, weights=rows.relative_weights())
        if rows.classes:
            return self._fit_classes(rows, setting)
        return self._fit_values(rows, setting)

    def _fit_classes(self, rows: FitRows, setting: FitSetting) -> FittedLearner:
        """The library sees only the classes that these rows have, numbered from 0."""
        met = np.flatnonzero(np.bincount(rows.y))
        if len(met) == 1:
            always_first = Layers([np.zeros((1, len(rows.x)))], [np.zeros(1)])
            return FittedLearner(always_first, "label", met)
        rows = replace(rows, y=np.searchsorted(met, rows.y), classes=len(met))
        form, link = self._search_and_fit(rows, setting)
        return FittedLearner(form, link, met)

    def _fit_values(self, rows: FitRows, setting: FitSetting) -> FittedLearner:
        no_classes = np.arange(0)
        if not self.needs_scaled_target(rows.y):
            form, link = self._search_and_fit(rows, setting)
            return FittedLearner(form, link, no_classes)
        centre = rows.y.mean()
        spread = rows.y.std() or 1
        form, _ = self._search_and_fit(replace(rows, y=(rows.y - centre) / spread), setting)
        return FittedLearner(Rescaled(form, centre, spread), "value", no_classes)

    def _search_and_fit(self, rows: FitRows, setting: FitSetting) -> Converted:
        estimator = copy.deepcopy(self.estimator)
        estimator.set_params(**dict.fromkeys(self.unset_seeds(), setting.seed))
        if self.search:
            best = best_parameters(
                estimator, self.search, rows, setting=setting, fit_options=self.fit_options(rows)
            )
            estimator.set_params(**best)
        return self.fit_estimator(estimator, rows, setting)

    def needs_scaled_target(self, y: Array) -> bool:
        return False

    def unset_seeds(self) -> list[str]:
        """The parameters that take the fit's seed."""
        params = self.estimator.get_params()
        return [key for key in params if key.endswith("random_state") and params[key] is None]

    def matrix(self, rows: FitRows) -> Array:
        """(rows, columns), as the library wants it."""
        if self.takes_missing:  # such libraries take NaN, but no infinity
            return rows.x.T.clip(-SINGLE_MAX, SINGLE_MAX)
        return rows.x.T

    def fit_options(self, rows: FitRows) -> Params:
        """The keywords of the estimator's `fit`."""
        if rows.weights is None:
            return {}
        return {"sample_weight": rows.weights}

    def fit_estimator(
        self, estimator: BaseEstimator, rows: FitRows, setting: FitSetting
    ) -> Converted:
        """`estimator` is this fit's own copy, seeded and with the searched parameters set."""
        x = self.matrix(rows)
        estimator.fit(x, rows.y, **self.fit_options(rows))
        return self.to_form(estimator, x, rows.y, classifies=rows.classes > 0)

    # Converting

    @classmethod
    def convert(cls, estimator: BaseEstimator, x: Array, y: Array) -> Converted:
        """Plain arrays that predict what the estimator does. Raises `NoForm` if there are none.

        `x`, of the shape (rows, columns), and `y` are what it was fitted on.
        """
        raise NoForm

    @classmethod
    def to_form(cls, estimator: BaseEstimator, x: Array, y: Array, classifies: bool) -> Converted:
        """The family's form if it covers this estimator, and else the opaque form."""
        with suppress(NoForm):
            return cls.convert(estimator, x, y)
        if not classifies:
            return Converted(Opaque.of(estimator, "predict"), "value")
        method = next(method for method in LINK_OF_METHOD if hasattr(estimator, method))
        return Converted(Opaque.of(estimator, method), LINK_OF_METHOD[method])

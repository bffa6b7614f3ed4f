"""A learner that a library fits: how its estimator is built, fitted and converted.

A family names its estimator's classes and writes `convert`. The other public methods are the
places where a family may differ, and do what suits a plain scikit-learn estimator.
"""

import copy
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pkgutil import resolve_name
from typing import ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils.validation import has_fit_parameter

from stacking.errors import InputError, suggestion
from stacking.learners.agreement import agree, is_confirmed, predictions, some_rows
from stacking.learners.class_weights import change_class_weights
from stacking.learners.converted import Converted, NoForm, class_count
from stacking.learners.frames import Spellings, with_stand_ins
from stacking.learners.learner import FitSetting, FittedLearner, Learner
from stacking.learners.parts import parts_of
from stacking.learners.search import as_json, best_parameters
from stacking.model.frame import SINGLE_MAX, EstimatorInput, Frame
from stacking.model.layers import Layers
from stacking.model.opaque import Opaque
from stacking.model.outputs import Rescaled
from stacking.model.records import Array
from stacking.model.schema import Label
from stacking.recipes.recipe import LearnerSpec
from stacking.steps.labels import by_class_index
from stacking.steps.step import Columns, FitRows

# Parameters that have an entry for each column.
PER_COLUMN_PARAMS = ("monotonic_cst", "monotone_constraints")
# An opaque classifier is scored by the first of these methods that it has.
LINK_OF_METHOD = {"predict_proba": "share", "decision_function": "margin", "predict": "label"}

Params = Mapping[str, object]


@dataclass(eq=False)
class EstimatorLearner(Learner):
    estimator: BaseEstimator
    spellings: Spellings = field(default_factory=dict)
    table_width: int = 0  # the columns that its level has, before any step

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
        for part in parts_of(self.estimator):
            if "n_jobs" in part.get_params(deep=False):
                # In scikit-learn None is one thread, and a logistic regression takes nothing else.
                is_from_sklearn = type(part).__module__.startswith("sklearn.")
                part.set_params(n_jobs=None if is_from_sklearn else 1)

    def can_stop_early(self) -> bool:
        return False

    def meet_table(self, columns: Columns, spellings: Spellings, labels: Sequence[Label]) -> None:
        self.table_width = len(columns.names)
        if not self.is_built_in and self.most_categories(columns):
            self.spellings = spellings
        where = f"Learner {self.name}, class_weight"
        change_class_weights(self, lambda weights: by_class_index(weights, labels, where))

    def settings(self) -> tuple[object, ...]:
        return *super().settings(), self.spellings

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
                f"Learner {self.name}: patience is for boosters such as lightgbm and XGBoost, "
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

    @property
    def holds_signs(self) -> bool:
        return self._free_constraints() is not None

    def _free_constraints(self) -> str | None:
        """The library's parameter for the columns' signs, unless the user has set it."""
        params = self.estimator.get_params()
        known = self.parameter_names()
        return next(
            (name for name in PER_COLUMN_PARAMS if name in known and params.get(name) is None), None
        )

    def constrain(self, estimator: BaseEstimator, signs: tuple[int, ...]) -> None:
        estimator.set_params(**{str(self._free_constraints()): signs})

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
        learner = self if len(met) == rows.classes else self._for_classes(met.tolist())
        rows = replace(rows, y=np.searchsorted(met, rows.y), classes=len(met))
        return learner._frame_and_fit(rows, setting)._replace(classes=met)

    def _for_classes(self, met: list[int]) -> Self:
        """A copy whose class weights are numbered as these classes will be."""
        learner = replace(self, estimator=copy.deepcopy(self.estimator))
        change_class_weights(
            learner,
            lambda weights: {place: weights.get(label, 1) for place, label in enumerate(met)},
        )
        return learner

    def _fit_values(self, rows: FitRows, setting: FitSetting) -> FittedLearner:
        if not self.needs_scaled_target(rows.y):
            return self._frame_and_fit(rows, setting)
        centre = rows.y.mean()
        spread = rows.y.std() or 1
        fitted = self._frame_and_fit(replace(rows, y=(rows.y - centre) / spread), setting)
        return fitted._replace(form=Rescaled(fitted.form, centre, spread))

    def _frame_and_fit(self, rows: FitRows, setting: FitSetting) -> FittedLearner:
        return self.search_and_fit(replace(rows, frame=self.frame(rows)), setting)

    def search_and_fit(self, rows: FitRows, setting: FitSetting) -> FittedLearner:
        estimator = copy.deepcopy(self.estimator)
        estimator.set_params(**dict.fromkeys(self.unset_seeds(), setting.seed))
        if not self.is_built_in:
            self._leave_added_columns_free(estimator, len(rows.x))
        if any(rows.columns.signs):
            self.constrain(estimator, rows.columns.signs)
        chosen = ""
        if self.search:
            best = best_parameters(
                estimator, self.search, rows, setting=setting, fit_options=self.fit_options(rows)
            )
            estimator.set_params(**best)
            chosen = as_json(best)
        form, link = self.fit_estimator(estimator, rows, setting)
        return FittedLearner(form, link, np.arange(rows.classes), chosen=chosen)

    def _leave_added_columns_free(self, estimator: BaseEstimator, width: int) -> None:
        """`encode` puts its further columns last, where the user's constraints have no entry."""
        for key, value in estimator.get_params(deep=False).items():
            is_listed = key in PER_COLUMN_PARAMS and isinstance(value, list | tuple | np.ndarray)
            if is_listed and len(value) == self.table_width < width:
                estimator.set_params(**{key: (*map(int, value), *[0] * (width - len(value)))})

    def frame(self, rows: FitRows) -> Frame | None:
        """How the estimator gets the columns, if it can make use of their names."""
        return None

    def needs_scaled_target(self, y: Array) -> bool:
        return False

    def unset_seeds(self) -> list[str]:
        """The parameters that take the fit's seed."""
        params = self.estimator.get_params()
        return [key for key in params if key.endswith("random_state") and params[key] is None]

    def matrix(self, rows: FitRows) -> EstimatorInput:
        """(rows, columns), as the library wants it."""
        if rows.frame:
            return rows.frame.of(rows.x)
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
        estimator.fit(self.matrix(rows), rows.y, **self.fit_options(rows))
        return self.converted(estimator, rows)

    # Converting

    def converted(self, estimator: BaseEstimator, rows: FitRows) -> Converted:
        """The form of an estimator that was fitted on these rows."""
        return self.to_form(estimator, rows.x.T, rows.y, rows.classes > 0, rows.frame)

    @classmethod
    def convert(cls, estimator: BaseEstimator, x: Array, y: Array) -> Converted:
        """Plain arrays that predict what the estimator does. Raises `NoForm` if there are none.

        `x`, of the shape (rows, columns), and `y` are what it was fitted on.
        """
        raise NoForm

    @classmethod
    def opaque(cls, estimator: BaseEstimator, classifies: bool, frame: Frame | None) -> Converted:
        """The estimator itself, scored by its library."""
        if not classifies:
            return Converted(Opaque.of(estimator, "predict", frame), "value")
        method = next(method for method in LINK_OF_METHOD if hasattr(estimator, method))
        return Converted(Opaque.of(estimator, method, frame), LINK_OF_METHOD[method])

    @classmethod
    def rows_to_compare(cls, estimator: BaseEstimator, x: Array) -> Array:
        """Some of the fit's rows, on which a form must predict what the library does."""
        return some_rows(x).clip(-SINGLE_MAX, SINGLE_MAX)

    @classmethod
    def to_form(
        cls,
        estimator: BaseEstimator,
        x: Array,
        y: Array,
        classifies: bool,
        frame: Frame | None = None,
    ) -> Converted:
        """The family's form if it predicts what the library does, and else the opaque form."""
        library = cls.opaque(estimator, classifies, frame)
        classes = class_count(estimator) if classifies else 0

        def compare() -> bool:
            rows = cls.rows_to_compare(estimator, x)
            if not len(rows):
                return True
            expected = predictions(library, rows, classes)
            return agree(predictions(converted, rows, classes), expected, y, classes)

        with suppress(NoForm):
            converted = cls.convert(estimator, x, y)
            if is_confirmed(estimator, classes, compare):
                return converted
        assert isinstance(library.form, Opaque)
        return Converted(with_stand_ins(library.form, x.T), library.link)

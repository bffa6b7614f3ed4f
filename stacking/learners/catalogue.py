"""The built-in learners, and how a recipe's entry becomes an estimator."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pkgutil import resolve_name
from typing import Any

from stacking.errors import InputError, suggestion
from stacking.recipes.recipe import LearnerSpec


@dataclass(frozen=True)
class Kind:
    classifier: str = ""  # import paths; a learner with neither combines the outputs of others
    regressor: str = ""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    scale: bool = False
    takes_missing: bool = False
    takes_categories: bool = False
    cost: float = 1  # rough and relative, so that long fits start first
    most_rows: float = float("inf")  # past this a fit, or scoring with it, would take days


def _pair(stem: str, **traits: Any) -> Kind:
    return Kind(f"{stem}Classifier", f"{stem}Regressor", **traits)


KINDS = {
    "lightgbm": _pair("lightgbm:LGBM", takes_missing=True, takes_categories=True, cost=10),
    "histogram_forest": _pair(
        "stacking.learners.histogram_forest:HistogramForest",
        takes_missing=True,
        takes_categories=True,
        cost=5,
    ),
    "logistic": Kind(
        "sklearn.linear_model:LogisticRegression",
        "sklearn.linear_model:Ridge",
        {"max_iter": 1000},
        scale=True,
    ),
    "mlp": _pair(
        "sklearn.neural_network:MLP", defaults={"hidden_layer_sizes": (64, 32)}, scale=True, cost=10
    ),
    "decision_tree": _pair("sklearn.tree:DecisionTree", takes_missing=True, cost=3),
    "random_forest": _pair("sklearn.ensemble:RandomForest", takes_missing=True, cost=50),
    "extra_trees": _pair("sklearn.ensemble:ExtraTrees", takes_missing=True, cost=15),
    "adaboost": _pair("sklearn.ensemble:AdaBoost", cost=30),
    "gradient_boosting": _pair("sklearn.ensemble:GradientBoosting", cost=60),
    "knn": _pair(
        "sklearn.neighbors:KNeighbors",
        defaults={"algorithm": "brute"},
        scale=True,
        cost=8,
        most_rows=500_000,
    ),
    "svc": Kind("sklearn.svm:SVC", "sklearn.svm:SVR", scale=True, cost=100, most_rows=100_000),
    "nusvc": Kind(
        "sklearn.svm:NuSVC", "sklearn.svm:NuSVR", scale=True, cost=100, most_rows=100_000
    ),
    "qda": Kind("sklearn.discriminant_analysis:QuadraticDiscriminantAnalysis", scale=True),
    "class_mixture": Kind("stacking.learners.class_mixture:ClassMixture", scale=True, cost=10),
    "weights": Kind(takes_missing=True),
    "mean": Kind(takes_missing=True),
    "vote": Kind(takes_missing=True),
}
ALIASES = {"linear": "logistic", "ridge": "logistic"}
LIGHTGBM_PATIENCE = (
    "early_stopping_round",
    "early_stopping_rounds",
    "early_stopping",
    "n_iter_no_change",
)
LIGHTGBM_THREADS = ("num_threads", "num_thread", "nthread", "nthreads")


@dataclass(frozen=True)
class Learner:
    name: str
    family: str  # its key in KINDS, or ""
    estimator: Any  # unfitted; None for a learner that combines outputs
    scale: bool
    patience: int | None
    search: Any
    is_built_in: bool = True  # else it is the user's own estimator, and gets its input untouched
    in_segments: bool = False  # its fits are many and small

    @property
    def kind(self) -> Kind:
        return KINDS.get(self.family) or Kind(takes_missing=_takes_missing(self.estimator), cost=20)

    cost = property(lambda self: self.kind.cost)
    most_rows = property(lambda self: self.kind.most_rows)
    takes_missing = property(lambda self: self.kind.takes_missing)
    takes_categories = property(lambda self: self.kind.takes_categories)
    combines_outputs = property(lambda self: self.estimator is None)
    stops_early = property(lambda self: bool(self.patience))

    @property
    def is_quick_to_score(self) -> bool:
        return self.family in [
            "lightgbm",
            "histogram_forest",
            "logistic",
            "mlp",
            "decision_tree",
            "adaboost",
            "gradient_boosting",
        ]

    @property
    def takes_weights(self) -> bool:
        from sklearn.utils.validation import has_fit_parameter

        final = self.estimator.steps[-1][1] if hasattr(self.estimator, "steps") else self.estimator
        return bool(has_fit_parameter(final, "sample_weight"))

    def settings(self) -> object:
        return replace(self, estimator=None)

    def fit(self, rows: Any, setting: Any) -> Any:
        from stacking.learners.fitting import fit_learner
        from stacking.learners.learner import FittedLearner

        learner = replace(self, in_segments=setting.is_one_of_many)
        converted, classes = fit_learner(
            learner, rows, setting.seed, setting.input_kinds, setting.gap
        )
        return FittedLearner(*converted, classes)


def _takes_missing(estimator: Any) -> bool:
    # A pipeline reports its last step's tags, but one that starts with an imputer wants to see NaN.
    first = estimator.steps[0][1] if hasattr(estimator, "steps") else estimator
    try:
        return bool(first.__sklearn_tags__().input_tags.allow_nan)
    except AttributeError:
        return False


@cache
def _lightgbm_names() -> frozenset[str]:
    from lightgbm.basic import (
        _ConfigAliases,  # LightGBM has no public list, and ignores a misspelt name
    )

    return frozenset(
        name for names in _ConfigAliases._get_all_param_aliases().values() for name in names
    )


def _check_names(names: Iterable[str], estimator: Any, family: str, where: str) -> None:
    known = {*estimator.get_params(), *(_lightgbm_names() if family == "lightgbm" else ())}
    for name in names:
        if name not in known:
            raise InputError(
                f"{where}: there is no parameter {name!r}. {suggestion(name, sorted(known))}"
            )


def _family_of(estimator: Any) -> str:
    package, name = type(estimator).__module__.partition(".")[0], type(estimator).__name__
    for family, kind in KINDS.items():
        if any(
            path.startswith(package) and path.endswith(f":{name}")
            for path in (kind.classifier, kind.regressor)
        ):
            return family
    return ""


def _prepare_lightgbm(estimator: Any) -> int | None:
    """Make it quiet, repeatable and bounded in memory, and take over its early stopping."""
    from stacking.learners.histogram_forest import HISTOGRAM_MIB

    params = estimator.get_params()
    if not params.keys() & {"histogram_pool_size", "hist_pool_size"}:
        estimator.set_params(histogram_pool_size=HISTOGRAM_MIB)
    estimator.set_params(
        verbose=-1, deterministic=True, force_col_wise=not params.get("force_row_wise")
    )
    estimator.set_params(**{name: 1 for name in LIGHTGBM_THREADS if name in params})
    estimator.set_params(**{name: 0 for name in LIGHTGBM_PATIENCE if name in params})
    return next((params[name] for name in LIGHTGBM_PATIENCE if params.get(name)), None)


def _built_in(family: str, params: Mapping[str, Any], classifies: bool, where: str) -> Any:
    kind = KINDS[family]
    if not (path := kind.classifier if classifies else kind.regressor):
        raise InputError(f"{where} needs classes, and this is a regression. Remove it.")
    estimator = resolve_name(path)(**kind.defaults)
    if (
        family == "qda" and not params
    ):  # the plain one raises on collinear columns and small classes
        estimator.set_params(solver="eigen", shrinkage="auto", tol=0.0)
    if (
        family == "lightgbm"
        and {"subsample", "bagging_fraction"} & {*params}
        and "bagging_freq" not in params
    ):
        estimator.set_params(subsample_freq=1)  # or LightGBM ignores the share
    return estimator


def _imported(path: str, params: Mapping[str, Any], where: str) -> Any:
    if "." not in path and ":" not in path:
        raise InputError(
            f"{where}: there is no learner {path!r}. {suggestion(path, [*KINDS, *ALIASES])}"
        )
    try:
        found = resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"{where}: cannot import {path} ({error}). Install it, or correct the path."
        ) from error
    if not (isinstance(found, type) and hasattr(found, "fit") and hasattr(found, "get_params")):
        raise InputError(f"{where}: {path} is not a scikit-learn estimator class.")
    try:
        return found()
    except TypeError:
        return found(**params)


def default_name(learner: Any) -> str:
    return (
        learner.replace(":", ".").rpartition(".")[2]
        if isinstance(learner, str)
        else type(learner).__name__
    )


def build_learner(spec: LearnerSpec, name: str, classifies: bool, where: str = "") -> Learner:
    from sklearn.base import clone, is_classifier, is_regressor

    where = where or f"Learner {name}"
    named = ALIASES.get(spec.learner, spec.learner) if isinstance(spec.learner, str) else ""
    if named in KINDS and not KINDS[named].classifier:
        if spec.params or spec.search or spec.steps or (named == "vote" and not classifies):
            raise InputError(
                f"{where} takes no parameters, search or steps, and a vote needs classes."
            )
        return Learner(name, named, None, False, None, None)
    try:
        if named in KINDS:
            estimator = _built_in(named, spec.params, classifies, where)
        else:
            estimator = _imported(named, spec.params, where) if named else clone(spec.learner)
    except OSError as error:
        raise InputError(
            f"{where} cannot load its library ({error}). LightGBM needs OpenMP: "
            "`apt-get install libgomp1`, `dnf install libgomp` or `brew install libomp`."
        ) from error
    except TypeError as error:
        raise InputError(f"{where} is not an estimator that can be built: {error}") from error
    if hasattr(estimator, "__sklearn_tags__") and (is_regressor if classifies else is_classifier)(
        estimator
    ):
        raise InputError(
            f"{where} is a {'regressor' if classifies else 'classifier'}, which does not suit the target."
        )
    family = _family_of(estimator)
    _check_names(
        [*spec.params, *(spec.search.params if spec.search else ())], estimator, family, where
    )
    estimator.set_params(**spec.params)
    estimator.set_params(
        **{
            key: 1
            for key in estimator.get_params()
            if key.endswith("n_jobs") and family != "logistic"
        }
    )
    patience = (_prepare_lightgbm(estimator) if family == "lightgbm" else None) or spec.patience
    if patience and not (family == "lightgbm" or (family == "mlp" and estimator.solver != "lbfgs")):
        raise InputError(
            f"{where}: patience is for lightgbm, and for mlp with the adam or sgd solver."
        )
    if hasattr(estimator, "_parameter_constraints"):
        try:
            estimator._validate_params()
        except ValueError as error:
            raise InputError(f"{where}: {error}") from error
    scale = named in KINDS and KINDS[named].scale if spec.scale is None else spec.scale
    return Learner(name, family, estimator, scale, patience, spec.search, named in KINDS)

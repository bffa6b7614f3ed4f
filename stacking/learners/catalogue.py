"""The families of learners by name, and how a recipe's entry becomes a learner."""

from pkgutil import resolve_name

from sklearn.base import BaseEstimator, clone

from stacking.errors import InputError, suggestion
from stacking.learners.estimator import EstimatorLearner, Params
from stacking.learners.families.other import OtherEstimator
from stacking.learners.families.xgboost import XgBoost
from stacking.learners.learner import Learner
from stacking.model.opaque import round_trip
from stacking.recipes.recipe import LearnerSpec

# A recipe's name for each family, and its file and class in `families/`.
FAMILIES = {
    "lightgbm": "lightgbm:LightGbm",
    "catboost": "catboost:CatBoost",
    "histogram_forest": "histogram_forest:HistogramForest",
    "logistic": "linear:Linear",
    "mlp": "perceptron:Perceptron",
    "net": "net:Net",
    "decision_tree": "forests:DecisionTree",
    "random_forest": "forests:RandomForest",
    "extra_trees": "forests:ExtraTrees",
    "adaboost": "adaboost:AdaBoost",
    "gradient_boosting": "gradient_boosting:GradientBoosting",
    "knn": "neighbours:NearestNeighbours",
    "svc": "support_vectors:SupportVectors",
    "nusvc": "support_vectors:NuSupportVectors",
    "qda": "quadratic:QuadraticDiscriminant",
    "class_mixture": "class_mixture:MixtureOfEachClass",
    "weights": "weights:Weights",
    "mean": "averages:Mean",
    "vote": "averages:Vote",
}
ALIASES = {"linear": "logistic", "ridge": "logistic"}


def family_named(name: str) -> type[Learner]:
    return resolve_name(f"stacking.learners.families.{FAMILIES[name]}")


def family_of(estimator: BaseEstimator) -> type[EstimatorLearner]:
    for family in [*map(family_named, FAMILIES), XgBoost]:
        if issubclass(family, EstimatorLearner) and family.recognises(estimator):
            return family
    return OtherEstimator


def build_learner(spec: LearnerSpec, name: str, *, classifies: bool) -> Learner:
    """`spec.learner` is a built-in name, an import path or an estimator."""
    learner = _of_its_family(spec, name, classifies)
    if spec.transform and learner.combines_outputs:
        raise InputError(f"Learner {name} only combines outputs. Remove its transform.")
    if spec.transform == "log" and classifies:
        raise InputError(
            f'Learner {name}: transform = "log" is for a regression. Remove it, or say "auto".'
        )
    if not classifies:
        learner.transform = spec.transform
    return learner


def _of_its_family(spec: LearnerSpec, name: str, classifies: bool) -> Learner:
    if isinstance(spec.learner, str):
        family_name = ALIASES.get(spec.learner, spec.learner)
        if family_name in FAMILIES:
            return family_named(family_name).build(spec, name, classifies=classifies)
    estimator = _users_estimator(spec, name)
    family = family_of(estimator)
    return family.around(estimator, spec, name, classifies=classifies, is_built_in=False)


def refuse_unloadable(learner: Learner) -> None:
    """A user's estimator may have to be stored as it is, which must not fail after the fits."""
    if learner.is_built_in or learner.estimator is None:
        return
    searched = learner.search.params if learner.search else {}
    functions = [value for value in learner.estimator.get_params().values() if callable(value)]
    is_opaque = isinstance(learner, OtherEstimator)
    if not (is_opaque or functions):
        return
    try:
        round_trip([learner.estimator if is_opaque else functions, searched])
    except Exception as error:
        raise InputError(
            f"Learner {learner.name} could not be loaded again once saved ({error}). In place of "
            "a lambda, or of a function or class inside a function, define one at the top of a "
            "module."
        ) from error


def _users_estimator(spec: LearnerSpec, name: str) -> BaseEstimator:
    try:
        if isinstance(spec.learner, str):
            return _instantiate(_import_class(spec.learner, name), spec.params)
        return clone(spec.learner)
    except TypeError as error:
        raise InputError(
            f"Learner {name} is not an estimator that can be built: {error}"
        ) from error


def _import_class(path: str, name: str) -> type[BaseEstimator]:
    if "." not in path and ":" not in path:
        raise InputError(
            f"Learner {name}: there is no learner {path!r}. "
            f"{suggestion(path, [*FAMILIES, *ALIASES])}"
        )
    try:
        imported = resolve_name(path)
    except (ImportError, OSError, AttributeError, ValueError) as error:
        raise InputError(
            f"Learner {name}: cannot import {path} ({error}). Install it, or correct the path."
        ) from error
    has_methods = hasattr(imported, "fit") and hasattr(imported, "get_params")
    if not (isinstance(imported, type) and has_methods):
        raise InputError(f"Learner {name}: {path} is not a scikit-learn estimator class.")
    return imported


def _instantiate(estimator_class: type[BaseEstimator], params: Params) -> BaseEstimator:
    """Without the parameters if it can be, so that a misspelt one gets a suggestion later."""
    try:
        return estimator_class()
    except TypeError:
        return estimator_class(**params)

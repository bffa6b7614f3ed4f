"""Turn a fitted estimator into a form: plain arrays if we know how, and else the opaque form."""

from collections.abc import Callable
from contextlib import suppress
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from stacking.learners import tree_forms
from stacking.learners.converted import Converted, NoForm
from stacking.model.gaussians import ClassDensities, Gaussians
from stacking.model.kernel import KERNELS, Kernel, Similarity
from stacking.model.layers import Layers
from stacking.model.neighbours import Neighbours
from stacking.model.opaque import Opaque
from stacking.model.records import Array


def _link(estimator: Any) -> str:
    return "margin" if is_classifier(estimator) else "value"


def _from_linear(estimator: Any, x: Array, y: Array) -> Converted:
    weights = np.atleast_2d(estimator.coef_).astype(float)
    return Converted(
        Layers([weights], [np.zeros(len(weights)) + estimator.intercept_]), _link(estimator)
    )


def from_perceptron(estimator: Any) -> Converted:
    if getattr(estimator, "loss", "") == "poisson":
        raise NoForm
    weights, biases = (
        [each.T.copy() for each in estimator.coefs_],
        [each.copy() for each in estimator.intercepts_],
    )
    return Converted(Layers(weights, biases, estimator.activation), _link(estimator))


def _from_quadratic(estimator: Any, x: Array, y: Array) -> Converted:
    whitenings = [
        axes / np.sqrt(spread)
        for axes, spread in zip(estimator.rotations_, estimator.scalings_, strict=True)
    ]
    if any(each.shape != (x.shape[1],) * 2 for each in whitenings):
        raise NoForm
    # Any rotation of a whitening gives the same distances, and a triangular one takes half the room.
    triangles: Any = np.linalg.qr(np.array(whitenings)[:, ::-1].transpose(0, 2, 1), mode="r")
    factors = triangles.transpose(0, 2, 1)[:, ::-1, ::-1]
    gaussians = Gaussians.of(estimator.means_, factors, np.log(estimator.priors_))
    return Converted(ClassDensities(gaussians, 1, 1), "margin")


def similarity_of(estimator: Any, x: Array) -> Similarity:
    if estimator.kernel not in KERNELS or getattr(estimator, "probability", False) is True:
        raise NoForm
    gamma = estimator.gamma
    if isinstance(gamma, str):
        gamma = 1 / (x.shape[1] * (x.var() if gamma == "scale" else 1) or 1)
    return Similarity(estimator.kernel, float(gamma), float(estimator.coef0), int(estimator.degree))


def from_support_vectors(estimator: Any, x: Array, similarity: Similarity) -> Converted:
    coefficients, link = estimator.dual_coef_, _link(estimator)
    if (classes := len(getattr(estimator, "classes_", ()))) > 2:
        owner, link = np.repeat(np.arange(classes), estimator.n_support_), "pairwise"
        coefficients = np.array(
            [
                coefficients[second - 1] * (owner == first)
                + coefficients[first] * (owner == second)
                for first, second in combinations(range(classes), 2)
            ]
        )
    return Converted(
        Kernel(x, estimator.support_, coefficients, estimator.intercept_, list(similarity)), link
    )


def _from_svm(estimator: Any, x: Array, y: Array) -> Converted:
    return from_support_vectors(estimator, x, similarity_of(estimator, x))


def _from_neighbours(estimator: Any, x: Array, y: Array) -> Converted:
    if estimator.effective_metric_ != "euclidean" or estimator.weights not in (
        "uniform",
        "distance",
    ):
        raise NoForm
    if estimator.n_neighbors > len(x):
        raise ValueError(f"n_neighbors is {estimator.n_neighbors}, and there are {len(x)} rows")
    classes = len(getattr(estimator, "classes_", ()))
    targets = y.astype(np.uint8 if classes else float)
    form = Neighbours(
        x,
        np.arange(len(x)),
        targets,
        classes,
        estimator.n_neighbors,
        estimator.weights == "distance",
    )
    return Converted(form, "share" if classes else "value")


def _of_estimator(convert: Callable[[Any], Converted]) -> Callable[..., Converted]:
    return lambda estimator, x, y: convert(estimator)


def _both(*stems: str) -> list[str]:
    return [stem + kind for stem in stems for kind in ("Classifier", "Regressor")]


# By class name, and only for the libraries' own classes: a subclass may predict in another way.
CONVERTERS: dict[str, Callable[..., Converted]] = {
    **dict.fromkeys(_both("LGBM"), _of_estimator(tree_forms.from_lightgbm)),
    **dict.fromkeys(
        _both("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees"),
        _of_estimator(tree_forms.from_forest),
    ),
    **dict.fromkeys(_both("GradientBoosting"), _of_estimator(tree_forms.from_gradient_boosting)),
    "AdaBoostClassifier": _of_estimator(tree_forms.from_adaboost),
    **dict.fromkeys(
        ["LogisticRegression", "LinearRegression", "Ridge", "RidgeCV", "Lasso", "ElasticNet"],
        _from_linear,
    ),
    **dict.fromkeys(_both("MLP"), _of_estimator(from_perceptron)),
    **dict.fromkeys(_both("KNeighbors"), _from_neighbours),
    **dict.fromkeys(["SVC", "NuSVC", "SVR", "NuSVR"], _from_svm),
    "QuadraticDiscriminantAnalysis": _from_quadratic,
}


def library_name(estimator: Any) -> str:
    """The class's name, if it is one of scikit-learn's or LightGBM's own."""
    kind = type(estimator)
    return kind.__name__ if kind.__module__.startswith(("sklearn.", "lightgbm.")) else ""


def to_form(estimator: Any, x: Array, y: Array, classifies: bool) -> Converted:
    """`x`, of the shape (rows, columns), and `y` are what the estimator was fitted on."""
    with suppress(NoForm):
        if hasattr(estimator, "as_form"):
            return estimator.as_form()
        if convert := CONVERTERS.get(library_name(estimator)):
            return convert(estimator, x, y)
    if not classifies:
        return Converted(Opaque.of(estimator, "predict"), "value")
    links = {"predict_proba": "share", "decision_function": "margin", "predict": "label"}
    method = next(name for name in links if hasattr(estimator, name))
    return Converted(Opaque.of(estimator, method), links[method])

"""The result of turning a fitted estimator into a form."""

from typing import NamedTuple

from sklearn.base import BaseEstimator, is_classifier

from stacking.model.form import Form


class Converted(NamedTuple):
    form: Form
    link: str  # see Fit.link


class NoForm(Exception):
    """The estimator has parameters that no form covers."""


def margin_or_value(estimator: BaseEstimator) -> str:
    """The link of a form that gives a classifier's log-odds, or a regressor's prediction."""
    return "margin" if is_classifier(estimator) else "value"


def share_or_value(estimator: BaseEstimator) -> str:
    """The link of a form that gives a classifier's probabilities, or a regressor's prediction."""
    return "share" if is_classifier(estimator) else "value"


def class_count(estimator: BaseEstimator) -> int:
    """0 for a regressor."""
    return len(getattr(estimator, "classes_", ()))

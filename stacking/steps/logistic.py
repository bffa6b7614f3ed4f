"""scikit-learn 1.10 replaces a logistic regression's `C` by its inverse, `alpha`."""

from collections.abc import Mapping
from functools import cache
from typing import Any


@cache
def takes_alpha() -> bool:
    from sklearn.linear_model import LogisticRegression

    return "alpha" in LogisticRegression().get_params()


def in_todays_terms(params: Mapping[str, Any]) -> dict[str, Any]:
    """A logistic regression's parameters, as the installed release wants them.

    A value may also be a list of candidates. The successor of `liblinear` is chosen by `auto`.
    """
    params = dict(params)
    if not takes_alpha():
        return params
    if "C" in params:
        params["alpha"] = _inverse(params.pop("C"))
    if "solver" in params:
        params["solver"] = _successor(params["solver"])
    return params


def _inverse(value: object) -> object:
    if isinstance(value, list):
        return [_inverse(candidate) for candidate in value]
    if isinstance(value, int | float):
        return 1 / value if value else -1  # which the library refuses, as it did a `C` of 0
    return value


def _successor(solver: object) -> object:
    if isinstance(solver, list):
        return [_successor(candidate) for candidate in solver]
    return "auto" if solver == "liblinear" else solver

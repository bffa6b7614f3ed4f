"""The result of turning a fitted estimator into a form."""

from typing import NamedTuple

from stacking.model.form import Form


class Converted(NamedTuple):
    form: Form
    link: str  # see Fit.link


class NoForm(Exception):
    """The estimator has parameters that no form covers."""

"""Stacked ensembles for tables, trained on Dask and scored on compiled kernels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stacking.errors import CheckFailed, InputError, StackingError, TryLater
    from stacking.estimators import StackClassifier, StackRegressor
    from stacking.jobs import score, train
    from stacking.predictor import load

__version__ = "1.0.0"
__all__ = [
    "CheckFailed",
    "InputError",
    "StackClassifier",
    "StackRegressor",
    "StackingError",
    "TryLater",
    "load",
    "score",
    "train",
]

_MODULES = {
    "StackClassifier": "estimators",
    "StackRegressor": "estimators",
    "load": "predictor",
    "score": "jobs",
    "train": "jobs",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that scoring never imports a training library.
    if name not in __all__:
        raise AttributeError(f"module 'stacking' has no attribute {name!r}")
    return getattr(import_module(f"stacking.{_MODULES.get(name, 'errors')}"), name)

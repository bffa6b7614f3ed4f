"""Stacked ensembles for tables, trained on Dask and scored on compiled kernels."""

from importlib import import_module
from typing import TYPE_CHECKING

from stacking.version import __version__ as __version__

if TYPE_CHECKING:
    from stacking.backtests import backtest
    from stacking.errors import CheckFailed, InputError, LeftOutWarning, StackingError, TryLater
    from stacking.estimators import StackClassifier, StackRegressor
    from stacking.jobs import compare, evaluate, explain, profile, score, train
    from stacking.predictor import load

__all__ = [
    "CheckFailed",
    "InputError",
    "LeftOutWarning",
    "StackClassifier",
    "StackRegressor",
    "StackingError",
    "TryLater",
    "backtest",
    "compare",
    "evaluate",
    "explain",
    "load",
    "profile",
    "score",
    "train",
]

_MODULES = {
    "CheckFailed": "errors",
    "InputError": "errors",
    "LeftOutWarning": "errors",
    "StackClassifier": "estimators",
    "StackRegressor": "estimators",
    "StackingError": "errors",
    "TryLater": "errors",
    "backtest": "backtests",
    "compare": "jobs",
    "evaluate": "jobs",
    "explain": "jobs",
    "load": "predictor",
    "profile": "jobs",
    "score": "jobs",
    "train": "jobs",
}


def __getattr__(name: str) -> object:
    # Lazy, so that scoring never imports a training library.
    if name not in _MODULES:
        raise AttributeError(f"module 'stacking' has no attribute {name!r}")
    return getattr(import_module(f"stacking.{_MODULES[name]}"), name)

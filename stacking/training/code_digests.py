"""Digests of the code that makes a fit, so that no checkpoint outlives a change of it."""

import hashlib
import inspect
import sys
from collections.abc import Iterator
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from types import CodeType

import joblib

from stacking.learners.learner import Learner
from stacking.model.records import digest
from stacking.version import __version__

LIBRARIES = ("numpy", "scipy", "scikit-learn", "lightgbm")
# A checkpoint's key already has the versions of these, and all of our own source.
VERSIONED_PACKAGES = {"numpy", "scipy", "sklearn", "lightgbm", "stacking", *sys.stdlib_module_names}
PLAIN_VALUES = (bool, int, float, str, bytes, type(None))


def _source_digest(package: str) -> str:
    """Of every Python file of an imported package, or of a lone module."""
    module = sys.modules.get(package)
    files = [
        file
        for folder in getattr(module, "__path__", ())
        for file in sorted(Path(folder).rglob("*.py"))
    ]
    if not files:
        files = [Path(getattr(module, "__file__", None) or "")]
    sources = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files if file.is_file()]
    return digest([str(getattr(module, "__version__", "")), sources])


@cache
def library_versions() -> dict[str, str]:
    versions = {name: metadata.version(name) for name in LIBRARIES}
    return {"dask-stacking": __version__, **versions}


@cache
def code_digest() -> str:
    """Of our own source, and of the versions of the libraries that fit."""
    return digest([_source_digest("stacking"), library_versions()])


def _package_of(definition: object) -> str:
    return (getattr(definition, "__module__", None) or "builtins").partition(".")[0]


def _definitions(value: object) -> Iterator[object]:
    """The classes and functions behind an estimator and its parameters."""
    if inspect.isfunction(value):
        yield value
    elif inspect.isclass(value):
        yield from value.__mro__
    elif isinstance(value, partial):
        yield from _definitions([value.func, value.args, value.keywords])
    elif isinstance(value, dict):
        yield from _definitions(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _definitions(item)
    else:
        yield from type(value).__mro__
        if hasattr(value, "get_params"):
            yield from _definitions(value.get_params(deep=False))


def _loaded_code(value: object, seen: set[int]) -> Iterator[str]:
    """What a class or function does as it was loaded. One from a notebook has no file to read."""
    if isinstance(value, PLAIN_VALUES):
        yield repr(value)
    elif isinstance(value, frozenset):
        yield repr(sorted(map(repr, value)))
    elif isinstance(value, tuple):
        for item in value:
            yield from _loaded_code(item, seen)
    elif isinstance(value, CodeType):
        yield from _loaded_code((value.co_code, value.co_names, value.co_consts), seen)
    elif isinstance(value, property):
        yield from _loaded_code(value.fget, seen)
    elif isinstance(value, staticmethod | classmethod):
        yield from _loaded_code(value.__func__, seen)
    elif id(value) not in seen and _package_of(value) not in VERSIONED_PACKAGES:
        seen.add(id(value))
        if inspect.isclass(value):
            members = [
                member
                for name, member in vars(value).items()
                if callable(member) or name[:2] != "__"
            ]
            yield from _loaded_code(tuple(members), seen)
        elif inspect.isfunction(value):
            used_globals = tuple(value.__globals__.get(name) for name in value.__code__.co_names)
            yield from _loaded_code((value.__code__, value.__defaults__, used_globals), seen)


def user_code_digest(estimators: object) -> str:
    """Of the user's own classes and functions in these estimators, and of their packages."""
    definitions = [
        item for item in _definitions(estimators) if _package_of(item) not in VERSIONED_PACKAGES
    ]
    # The rest of a script may change freely: what its classes use of it is in their loaded code.
    packages = sorted({_package_of(item) for item in definitions} - {"__main__"})
    return digest(
        [list(map(_source_digest, packages)), list(_loaded_code(tuple(definitions), set()))]
    )


def learner_digest(learner: Learner) -> str:
    searched = learner.search.params if learner.search else {}
    code = user_code_digest([learner.estimator, searched])
    return digest([joblib.hash(learner.estimator), repr(learner.settings()), code])

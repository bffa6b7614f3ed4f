"""Any sampler of imbalanced-learn as a step."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any, Self

import joblib
import numpy as np
from sklearn.base import BaseEstimator, clone

from stacking.errors import InputError, suggestion
from stacking.model.records import Array
from stacking.steps.labels import by_class_index
from stacking.steps.lineage import Lineage, coordinates, descendants, trace
from stacking.steps.resampling import LibraryResample, grown_to
from stacking.steps.step import Columns, FitRows, Setting

MODULES = ("over_sampling", "under_sampling", "combine")


def sampler_classes() -> dict[str, type[BaseEstimator]]:
    modules = [resolve_name(f"imblearn.{name}") for name in MODULES]
    return {name: getattr(module, name) for module in modules for name in module.__all__}


def build_sampler(given: object, params: Mapping[str, object], where: str) -> BaseEstimator:
    """`given` is the name of a class of imbalanced-learn, an import path, or a sampler."""
    try:
        if isinstance(given, str):
            sampler_class = sampler_classes().get(given) or resolve_name(given)
            _check_names(params, sampler_class._get_param_names(), where)
            sampler = sampler_class(**params)
        else:
            sampler = clone(given).set_params(**params)
        if not hasattr(sampler, "fit_resample"):
            raise TypeError("it has no fit_resample")
        if hasattr(sampler, "_parameter_constraints"):
            sampler._validate_params()
    except InputError:
        raise
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{where}: {given} is not a sampler that can be built: {error}") from error
    return sampler


def _check_names(params: Mapping[str, object], known: list[str], where: str) -> None:
    for key in params:
        if key not in known:
            raise InputError(f"{where}: there is no parameter {key!r}. {suggestion(key, known)}")


class Sampler(LibraryResample):
    sampler: Any  # never fitted: each fit takes a copy

    # A chain is a key of caches and checkpoints, and an estimator's own repr is cut short.
    def __repr__(self) -> str:
        return f"Sampler({self.step}, {joblib.hash(self.sampler)}, correct={self.correct})"

    def __hash__(self) -> int:
        return hash(self.step)

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)

    @property
    def _strategy(self) -> object:
        return getattr(self.sampler, "sampling_strategy", None)

    def for_labels(self, labels: Sequence[object]) -> Self:
        if not isinstance(self._strategy, Mapping) or not labels:
            return self
        counts = by_class_index(self._strategy, labels, f"Step {self.step}, sampling_strategy")
        sampler = clone(self.sampler).set_params(sampling_strategy=counts)
        return self.model_copy(update={"sampler": sampler})

    def sizes(self, counts: Array) -> Array:
        """At most: how many rows a sampler cleans away is not known ahead."""
        kind = getattr(self.sampler, "_sampling_type", None)
        strategy = self._strategy
        if isinstance(strategy, Mapping):
            return np.array([strategy.get(label, count) for label, count in enumerate(counts)])
        ratio = strategy if isinstance(strategy, float) else 1.0
        if kind == "over-sampling":
            return grown_to(ratio, counts)
        cuts_to_smallest = isinstance(strategy, float) or strategy in ("auto", "all")
        if kind == "under-sampling" and cuts_to_smallest and counts.any():
            return np.minimum(counts, int(counts[counts > 0].min() / ratio))
        return counts

    def resample(self, rows: FitRows, setting: Setting) -> FitRows:
        from imblearn.over_sampling import SMOTE, SMOTEN, SMOTENC, RandomOverSampler

        if np.count_nonzero(rows.class_counts()) < 2:
            return rows
        sampler = clone(self.sampler)
        params = sampler.get_params()
        seeds = [key for key in params if key.endswith("random_state") and params[key] is None]
        sampler.set_params(**dict.fromkeys(seeds, setting.seed))

        columns = rows.columns
        if isinstance(sampler, SMOTEN | SMOTENC):  # SMOTE, but for columns that we treat as they do
            columns = _with_categories(columns, getattr(sampler, "categorical_features", None))
            sampler = SMOTE(**{key: getattr(sampler, key) for key in SMOTE().get_params()})
        points = coordinates(rows.x, columns, scaled=False)
        adds_rows = getattr(sampler, "_sampling_type", None) == "over-sampling"
        if adds_rows and not isinstance(sampler, RandomOverSampler):
            return descendants(rows, trace(sampler, points, rows.y), columns.numbers)
        return _chosen_rows(sampler, points, rows)


def _with_categories(columns: Columns, declared: Sequence[object] | str | None) -> Columns:
    """`declared` has names, positions or a mask. None means all, and "auto" those that are."""
    if isinstance(declared, str):
        return columns
    places = np.arange(len(columns.names))
    if declared is not None:
        is_named = all(isinstance(name, str) for name in declared)
        names = list(map(str, declared))
        if is_named:
            places = columns.find(names, "SMOTENC", numbers_only=False)
        else:
            places = places[np.asarray(declared)]
    sizes = np.array(columns.sizes)
    sizes[places] = np.maximum(sizes[places], 1)
    return replace(columns, sizes=tuple(sizes.tolist()))


def _chosen_rows(sampler: BaseEstimator, points: Array, rows: FitRows) -> FitRows:
    """For a sampler that picks rows, and may move them, as to the centres of clusters."""
    resampled, y = sampler.fit_resample(points, rows.y)
    sources = getattr(sampler, "sample_indices_", None)
    if sources is None or not np.array_equal(rows.y[sources], y):
        sources = _nearest_of_class(points, rows.y, resampled, y)
    chosen = descendants(rows, Lineage.copies(sources), rows.columns.numbers)
    for axis, index in enumerate(rows.columns.numbers):
        is_present = np.isfinite(chosen.x[index])
        chosen.x[index, is_present] = resampled[is_present, axis]
    return chosen


def _nearest_of_class(points: Array, y: Array, new_points: Array, new_y: Array) -> Array:
    from sklearn.metrics import pairwise_distances_argmin

    nearest = np.zeros(len(new_y), np.intp)
    for label in np.unique(new_y):
        members = np.flatnonzero(y == label)
        is_new = new_y == label
        nearest[is_new] = members[pairwise_distances_argmin(new_points[is_new], points[members])]
    return nearest

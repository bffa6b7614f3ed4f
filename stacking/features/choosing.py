"""Make features of the typed columns that may give them."""

from collections.abc import Collection, Mapping

from stacking.features.kinds import KINDS
from stacking.features.kinds.base import Candidate
from stacking.features.timing import Timing
from stacking.model.schema import Feature
from stacking.tables.column_types import Column, too_many_categories


def choose_features(
    columns: Mapping[str, Column], *, named: Collection[str], timing: Timing, keep_numbers: bool
) -> tuple[list[Feature], dict[str, str]]:
    """The features, and why each other column is left out. `named` columns are never doubted."""
    features: list[Feature] = []
    left_out: dict[str, str] = {}
    for name, column in columns.items():
        candidate = Candidate(
            name=name,
            column=column,
            is_named=name in named,
            is_time=name == timing.column,
            has_dated_time=timing.is_dated,
        )
        is_kept_number = keep_numbers and column.kind == "number"
        is_wanted = candidate.is_named or candidate.is_time or is_kept_number
        if column.kind == "unusable" or (column.doubt and not is_wanted):
            left_out[name] = column.doubt
            continue
        if column.too_many:
            raise too_many_categories(name)
        for kind in KINDS.values():
            features += kind.make(candidate)
    return features, left_out

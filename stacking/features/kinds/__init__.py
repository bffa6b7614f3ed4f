"""The kinds of feature. A new kind is a subclass of `FeatureKind`, and a line in `KINDS`."""

from stacking.errors import InputError
from stacking.features.kinds.base import FeatureKind
from stacking.features.kinds.category import Category
from stacking.features.kinds.date_parts import DateParts
from stacking.features.kinds.flag import Flag
from stacking.features.kinds.history import Historical
from stacking.features.kinds.number import Number
from stacking.model.schema import Feature

# The keys are stored in models, as `Feature.kind`.
KINDS: dict[str, FeatureKind] = {
    "number": Number(),
    "flag": Flag(),
    "category": Category(),
    "date": DateParts(),
    "history": Historical(),
}


def kind_of(feature: Feature) -> FeatureKind:
    if feature.kind not in KINDS:
        raise InputError(
            f"The model's feature {feature.name!r} is of the kind {feature.kind!r}, "
            "which this release does not know. Upgrade dask-stacking."
        )
    return KINDS[feature.kind]

"""How a record of each older model format becomes one of today's.

A released format never changes. To change its records, raise `FORMAT_VERSION` and add a function
to `_UPGRADES`. A field that is new needs only a default.
"""

from collections.abc import Callable

from stacking.model.records import UNVERSIONED, Fields

FORMAT_VERSION = 2

# Format 1 stored a record under the name that its class had in release 1.0.
_TAGS_OF_FORMAT_1 = {
    "Average": "average",
    "Baseline": "baseline",
    "Blend": "blend",
    "CategoryPairs": "category_pairs",
    "ClassDensities": "class_densities",
    "EncodeCategories": "encode_categories",
    "Feature": "feature",
    "Fit": "fit",
    "Gaussians": "gaussians",
    "HistogramDensity": "histogram_density",
    "Kernel": "kernel",
    "Layers": "layers",
    "Level": "level",
    "MixtureColumns": "mixture_columns",
    "Neighbours": "neighbours",
    "Opaque": "opaque",
    "Project": "project",
    "RankColumns": "rank_columns",
    "Replace": "replace",
    "Rescaled": "rescaled",
    "Scale": "scale",
    "Schema": "schema",
    "Select": "select",
    "SignedLog": "signed_log",
    "Stack": "stack",
    "Trees": "trees",
}


def _from_format_1(class_name: str, fields: Fields) -> tuple[str, Fields]:
    tag = _TAGS_OF_FORMAT_1[class_name]
    if tag == "scale":  # its settings were the rows of one matrix
        names = ("fill", "low", "high", "centre", "spread", "clip")
        settings = dict(zip(names, fields["settings"], strict=True))
        fields = settings | {"single": fields["single"]}
    if tag == "feature":
        fields = fields | {"key_rule": "format-1"}
    return tag, fields


# Each takes a record of that version to the next.
_UPGRADES: dict[int, Callable[[str, Fields], tuple[str, Fields]]] = {
    1: _from_format_1,
}


def upgrade(version: int, tag: str, fields: Fields) -> tuple[str, Fields]:
    """Today's tag and fields for a record of that version. Those inside it are already upgraded."""
    if version == UNVERSIONED:  # as the segments' archives were in format 1
        version = 1
    for older in range(version, FORMAT_VERSION):
        tag, fields = _UPGRADES[older](tag, fields)
    return tag, fields

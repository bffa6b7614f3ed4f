"""The steps by name, and how a recipe's entry becomes a step."""

from collections.abc import Mapping
from pkgutil import resolve_name

from stacking.errors import InputError, suggestion
from stacking.recipes.strict import validate
from stacking.steps.step import Step

# A recipe's name for each step, and its file and class in this folder.
STEPS = {
    "drop": "selection:Drop",
    "replace": "columnwise:ReplaceSentinel",
    "impute": "scaling:Impute",
    "standardize": "scaling:Standardize",
    "log1p": "columnwise:Log1p",
    "rank": "columnwise:Rank",
    "spread": "selection:Spread",
    "pairs": "pairs:Pairs",
    "encode": "encoding:Encode",
    "pca": "unsupervised:Pca",
    "kernel_pca": "unsupervised:KernelPca",
    "mixture": "unsupervised:Mixture",
    "histogram": "unsupervised:Histogram",
    "iqr": "outliers:Iqr",
    "undersample": "undersampling:Undersample",
    "smote": "smote:Smote",
}


def parse_step(table: Mapping[str, object], where: str) -> Step:
    """`where` begins the message about a mistake."""
    name = str(table.get("step", ""))
    if name not in STEPS:
        raise InputError(f"{where}: there is no step {name!r}. {suggestion(name, STEPS)}")
    step_class = resolve_name(f"stacking.steps.{STEPS[name]}")
    return validate(step_class, table, f"{where}, step {name}")

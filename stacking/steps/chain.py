"""A chain is the steps that come before a learner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from stacking.errors import InputError, suggestion
from stacking.model.form import Form
from stacking.model.records import Array
from stacking.recipes.strict import validate
from stacking.steps import categories, columnwise, outliers, resampling, unsupervised
from stacking.steps.step import Columns, FitRows, Setting, Step

STEPS: dict[str, type[Step]] = {
    "drop": columnwise.Drop,
    "replace": columnwise.ReplaceSentinel,
    "impute": columnwise.Impute,
    "standardize": columnwise.Standardize,
    "log1p": columnwise.Log1p,
    "rank": columnwise.Rank,
    "spread": columnwise.Spread,
    "pairs": categories.Pairs,
    "encode": categories.Encode,
    "pca": unsupervised.Pca,
    "kernel_pca": unsupervised.KernelPca,
    "mixture": unsupervised.Mixture,
    "histogram": unsupervised.Histogram,
    "iqr": outliers.Iqr,
    "undersample": resampling.Undersample,
    "smote": resampling.Smote,
}
MOST_NATIVE_CATEGORIES = 48

Chain = tuple[Step, ...]
FittedSteps = dict[Any, tuple[list[Form], Columns]]


def parse_step(table: Mapping[str, Any], where: str) -> Step:
    if (name := str(table.get("step", ""))) not in STEPS:
        raise InputError(f"{where}: there is no step {name!r}. {suggestion(name, STEPS)}")
    return validate(STEPS[name], table, f"{where}, step {name}")


def complete_chain(
    steps: Sequence[Step],
    has_categories: bool,
    takes_categories: bool,
    takes_missing: bool,
    scale: bool,
) -> Chain:
    """Add the steps without which a later step, or the learner, could not take the columns."""
    chain = [step for step in steps if step.applies_to(has_categories)]

    def ensure(step: Step, before: int, *enough: type[Step]) -> int:
        """Put the step before a place, and before any encoding, which no other step needs to follow."""
        is_there = any(
            isinstance(each, enough) and not getattr(each, "columns", ()) for each in chain[:before]
        )
        if is_there or not step.applies_to(has_categories):
            return before
        encodings = [
            index
            for index, each in enumerate(chain[:before])
            if isinstance(each, categories.Encode)
        ]
        chain.insert(encodings[0] if encodings and step.shared == "always" else before, step)
        return before + 1

    impute, encode = columnwise.Impute(step="impute"), categories.Encode(step="encode")
    fills = columnwise.Impute, columnwise.Standardize
    if numeric := [index for index, step in enumerate(chain) if step.needs_numbers]:
        ensure(encode, ensure(impute, numeric[0], *fills), categories.Encode)
    end = next(
        (
            index
            for index, step in enumerate(chain)
            if step.resamples and index > max(numeric, default=-1)
        ),
        len(chain),
    )
    if scale:
        end = ensure(columnwise.Standardize(step="standardize"), end, columnwise.Standardize)
    elif not takes_missing:
        end = ensure(impute, end, *fills)
    if takes_categories:
        ensure(
            categories.Encode(step="encode", keep=MOST_NATIVE_CATEGORIES), end, categories.Encode
        )
    elif not any(isinstance(step, categories.Encode) and not step.keep for step in chain):
        ensure(encode, end)
    return tuple(chain)


def apply_forms(forms: Sequence[Form], x: Array) -> Array:
    for form in forms:
        x = form.apply(x)
    return x


@dataclass
class SharedSteps:
    """Fits the steps that begin a chain and read no label, once for all folds and learners."""

    x: Array
    columns: Columns
    unlabeled: Array | None
    fitted: dict[Any, tuple[list[Form], Columns]] = field(default_factory=dict)

    def length(self, chain: Chain) -> int:
        allowed = ("always",) if self.unlabeled is None else ("always", "with unlabeled")
        return next(
            (index for index, step in enumerate(chain) if step.shared not in allowed), len(chain)
        )

    def fit(self, chain: Chain, setting: Setting) -> tuple[list[Form], Columns]:
        forms: list[Form] = []
        columns, labelled, pool, applied, joined = self.columns, self.x.shape[1], self.x, 0, False
        for index, step in enumerate(chain := chain[: self.length(chain)]):
            is_random = any(isinstance(each, unsupervised.Mixture) for each in chain[: index + 1])
            if (key := (chain[: index + 1], is_random and setting.repeat)) not in self.fitted:
                pool, applied = apply_forms(forms[applied:], pool), len(forms)
                # Unlabeled rows join at the first step that learns from them.
                if (
                    not joined
                    and self.unlabeled is not None
                    and any(each.shared != "always" for each in key[0])
                ):
                    pool, joined = (
                        np.hstack([pool[:, :labelled], apply_forms(forms, self.unlabeled)]),
                        True,
                    )
                form, after = step.fit(pool, columns, replace(setting, is_shared=True))
                self.fitted[key] = [*forms, *filter(None, [form])], after
            forms, columns = self.fitted[key]
        return forms, columns


def run_steps(
    steps: Chain,
    shared: Sequence[Form],
    rows: FitRows,
    setting: Setting,
    quartiles: Mapping[int, Array],
) -> tuple[list[Form], FitRows]:
    """Run the rest of a chain on a fit's rows, to which the shared forms are yet to be applied."""
    forms, waiting = list(shared), list(shared)
    for index, step in enumerate(steps):
        if (
            step.reads_features and waiting
        ):  # rows that are dropped before then need no transforming
            rows, waiting = replace(rows, x=apply_forms(waiting, rows.x)), []
        form, rows = step.run(rows, replace(setting, quartiles=quartiles.get(index)))
        forms += filter(None, [form])
    return forms, replace(rows, x=apply_forms(waiting, rows.x))

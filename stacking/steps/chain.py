"""A chain is the steps that come before a learner: how it is parsed, completed, shared and run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pkgutil import resolve_name

import numpy as np

from stacking.errors import InputError, suggestion
from stacking.model.form import Form
from stacking.model.records import Array
from stacking.recipes.strict import validate
from stacking.steps.encoding import Encode
from stacking.steps.scaling import Impute, Standardize
from stacking.steps.step import Columns, FitRows, Setting, Step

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
    "generate": "generating:Generate",
    "pca": "unsupervised:Pca",
    "kernel_pca": "unsupervised:KernelPca",
    "mixture": "unsupervised:Mixture",
    "histogram": "unsupervised:Histogram",
    "iqr": "outliers:Iqr",
    "undersample": "undersampling:Undersample",
    "smote": "smote:Smote",
}
MOST_NATIVE_CATEGORIES = 48

Chain = tuple[Step, ...]
# The forms and the columns after the start of a chain, by those steps and, if it matters, repeat.
FittedSteps = dict[tuple[Chain, int], tuple[list[Form], Columns]]


def parse_step(table: Mapping[str, object], where: str) -> Step:
    """`where` begins the message about a mistake."""
    name = table.get("step", "")
    if not isinstance(name, str) or name not in STEPS:
        return _parse_sampler(table, where)
    step_class = resolve_name(f"stacking.steps.{STEPS[name]}")
    return validate(step_class, table, f"{where}, step {name}")


def _parse_sampler(table: Mapping[str, object], where: str) -> Step:
    """The sampler's own parameters are under `params`, as a learner's are."""
    from stacking.steps.samplers import Sampler, build_sampler, sampler_classes

    keys = dict(table)
    given = keys.pop("step", "")
    name = given if isinstance(given, str) else type(given).__name__
    if isinstance(given, str) and given not in sampler_classes() and "." not in given:
        known = [*STEPS, *(other for other in sampler_classes() if other.lower() not in STEPS)]
        raise InputError(f"{where}: there is no step {name!r}. {suggestion(name, known)}")
    where = f"{where}, step {name}"
    params = keys.pop("params", {})
    if not isinstance(params, Mapping) or keys.keys() - {"correct"}:
        raise InputError(f"{where}: put the sampler's parameters in a table, `params`.")
    sampler = build_sampler(given, params, where)
    return validate(Sampler, keys | {"step": name, "sampler": sampler}, where)


def complete_chain(
    steps: Sequence[Step],
    *,
    has_categories: bool,
    most_categories: int,
    takes_missing: bool,
    scale: bool,
    in_place: bool = False,
) -> Chain:
    """Add the steps without which a later step, or the learner, could not take the columns.

    The learner takes columns of up to `most_categories` as they are. With `in_place`, the steps
    that are added move no column.
    """
    chain = [step for step in steps if step.applies_to(has_categories)]
    impute = Impute(step="impute")
    encode = Encode(step="encode", in_place=in_place)

    if any(step.needs_numbers for step in chain):
        _ensure(chain, impute, before=_numeric_steps(chain)[0])
        if has_categories:
            _ensure(chain, encode, before=_numeric_steps(chain)[0])

    if scale:
        _ensure(chain, Standardize(step="standardize"), before=_end_of_transforms(chain))
    elif not takes_missing:
        _ensure(chain, impute, before=_end_of_transforms(chain))

    if has_categories:
        end = _end_of_transforms(chain)
        if most_categories:
            _ensure(chain, encode.model_copy(update={"keep": most_categories}), before=end)
        elif not any(isinstance(step, Encode) and not step.keep for step in chain):
            chain.insert(end, encode)
    return tuple(chain)


def _numeric_steps(chain: Sequence[Step]) -> list[int]:
    return [place for place, step in enumerate(chain) if step.needs_numbers]


def _end_of_transforms(chain: Sequence[Step]) -> int:
    """The place for the learner's own needs: before the resampling that ends the chain, if any."""
    encodings = [place for place, step in enumerate(chain) if isinstance(step, Encode)]
    start = max([*_numeric_steps(chain), *encodings], default=-1) + 1
    resampling = (place for place in range(start, len(chain)) if chain[place].resamples)
    return next(resampling, len(chain))


def _ensure(chain: list[Step], needed: Step, before: int) -> None:
    """Insert a step before a place, unless an earlier one stands in for it."""
    earlier = dict(enumerate(chain[:before]))
    if isinstance(needed, Impute | Standardize):  # what came before raw numbers did not treat them
        raw = [place for place, step in earlier.items() if step.makes_raw_numbers]
        earlier = {place: step for place, step in earlier.items() if place > max(raw, default=-1)}
    if any(step.stands_in_for(needed) for step in earlier.values()):
        return
    if needed.shared == "always":  # ahead of any encoding, it can be fitted once for all folds
        encodings = (place for place, step in earlier.items() if isinstance(step, Encode))
        before = next(encodings, before)
    chain.insert(before, needed)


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
    fitted: FittedSteps = field(default_factory=dict)

    def length(self, chain: Chain) -> int:
        """How many of the chain's first steps are shared."""
        for place, step in enumerate(chain):
            if step.shared == "never" or (step.shared != "always" and self.unlabeled is None):
                return place
        return len(chain)

    def fit(self, chain: Chain, setting: Setting) -> tuple[list[Form], Columns]:
        """The forms of the chain's shared steps, and the columns after them."""
        setting = replace(setting, is_shared=True)
        forms: list[Form] = []
        columns = self.columns
        # The rows are transformed only as far as a step that is not yet fitted needs them.
        x = self.x
        applied = 0
        unlabeled = self.unlabeled
        for place in range(self.length(chain)):
            steps = chain[: place + 1]
            repeat = setting.repeat if any(step.differs_by_repeat for step in steps) else 0
            if (steps, repeat) not in self.fitted:
                x = apply_forms(forms[applied:], x)
                applied = len(forms)
                if unlabeled is not None and any(step.shared != "always" for step in steps):
                    # They join once, at the first step that learns from them.
                    x = np.hstack([x, apply_forms(forms, unlabeled)])
                    unlabeled = None
                form, columns = chain[place].fit(x, columns, setting)
                self.fitted[steps, repeat] = _with_form(forms, form), columns
            forms, columns = self.fitted[steps, repeat]
        return forms, columns


def run_steps(
    steps: Chain,
    shared: Sequence[Form],
    rows: FitRows,
    setting: Setting,
    quartiles: Mapping[int, Array],
) -> tuple[list[Form], FitRows]:
    """Run the rest of a chain on a fit's rows, to which the shared forms are yet to be applied.

    `quartiles` are for IQR filters, by their place in `steps`. Returns the whole chain's forms.
    """
    forms = list(shared)
    # They wait until a step reads features, so that dropped rows are never transformed.
    waiting = [] if rows.is_binned else shared
    for place, step in enumerate(steps):
        if step.reads_features and waiting:
            rows = replace(rows, x=apply_forms(waiting, rows.x))
            waiting = []
        form, rows = step.run(rows, replace(setting, quartiles=quartiles.get(place)))
        forms = _with_form(forms, form)
    return forms, replace(rows, x=apply_forms(waiting, rows.x))


def _with_form(forms: list[Form], form: Form | None) -> list[Form]:
    return forms if form is None else [*forms, form]

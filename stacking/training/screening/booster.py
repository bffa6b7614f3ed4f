"""Fit small trees to a stack's margins."""

from dataclasses import replace

import numpy as np

from stacking.features.kinds import kind_of
from stacking.learners.lightgbm_text import read_trees
from stacking.learners.tree_forms import concatenate
from stacking.model.form import Form
from stacking.model.records import Array
from stacking.model.schema import Feature, Schema
from stacking.model.transforms import EncodeCategories, category_slots
from stacking.model.trees import Trees
from stacking.steps.encoding import FIRST_KNOWN_SLOT
from stacking.threads import FOLLOW_OPENMP
from stacking.training.quiet import one_quiet_thread
from stacking.training.screening.examples import Budget, Draw, Examples

PRIOR_ROWS = 5  # a category's mean is drawn towards that of all rows, as if by so many more
FEWEST_TREES = 40  # for each of many classes
PARAMS = {
    "objective": "regression",
    "num_leaves": 31,
    "min_data_in_leaf": 10,
    "bin_construct_sample_cnt": 10_000,
    "feature_pre_filter": False,  # which could leave a tiny table with no feature
    "num_threads": FOLLOW_OPENMP,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}


def _mean_margins(feature: Feature, codes: Array, margins: Array) -> Array:
    """(outputs, slots), for `EncodeCategories`."""
    slots = category_slots(codes)
    size = FIRST_KNOWN_SLOT + len(feature.categories)
    sums = np.array([np.bincount(slots, output, size) for output in margins])
    prior = PRIOR_ROWS * margins.mean(axis=1, keepdims=True)
    return (sums + prior) / (np.bincount(slots, minlength=size) + PRIOR_ROWS)


def _encoding(features: list[Feature], examples: Examples) -> EncodeCategories:
    is_category = np.array([kind_of(feature).is_category for feature in features])
    categories = np.flatnonzero(is_category)
    return EncodeCategories(
        kept=np.flatnonzero(~is_category),
        indicators=np.empty((0, 2), int),
        looked_up=categories,
        tables=[
            _mean_margins(features[index], examples.x[index], examples.margins)
            for index in categories
        ],
    )


def _boost(x: Array, margins: Array, budget: Budget) -> Trees:
    """A booster for each output, all in one form."""
    import lightgbm

    params = PARAMS | {"learning_rate": budget.learning_rate, "max_bin": budget.bins}
    rounds = max(budget.trees // len(margins), FEWEST_TREES)
    # LightGBM has its labels in single precision, and ignores gains that are tiny in their unit.
    centres = margins.mean(axis=1)
    spread = margins.std() or 1.0
    forms = []
    with one_quiet_thread():
        dataset = lightgbm.Dataset(x.T, params=params).construct()
        for output, labels in enumerate((margins - centres[:, None]) / spread):
            dataset.set_label(labels)
            booster = lightgbm.train(params, dataset, rounds, keep_training_booster=True)
            form = read_trees(booster.model_to_string())
            forms.append(replace(form, outputs=form.outputs + output))
    trees = concatenate(forms, base=centres)
    return replace(trees, values=trees.values * spread)


def fit_booster(schema: Schema, draw: Draw, examples: Examples) -> tuple[list[Form], Trees]:
    """Steps that read all of the schema's features, and the trees that follow them."""
    chosen = draw.features
    encoding = _encoding([schema.features[index] for index in chosen], examples)
    trees = _boost(encoding.apply(examples.x), examples.margins, draw.budget)
    if not encoding.tables:  # the trees can then read the features where they lie
        return [], replace(trees, features=chosen[trees.features].astype(np.int32))
    step = replace(encoding, kept=chosen[encoding.kept], looked_up=chosen[encoding.looked_up])
    return [step], trees

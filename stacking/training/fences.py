"""Exact quartiles for IQR filters whose rows are not all in the sample, found over the partitions."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from stacking.model.form import Form
from stacking.model.records import Array
from stacking.runtime.runner import Future, Runner
from stacking.steps.chain import Chain, apply_forms
from stacking.steps.outliers import Iqr
from stacking.tables.quantiles import QUARTILES, exact_quantiles
from stacking.tables.table import Table
from stacking.training.fit_tasks import table_fitter
from stacking.training.fits import Quartiles
from stacking.training.folds import Folds, Split, numbered_rows
from stacking.training.plan import LevelPlan
from stacking.training.quiet import one_quiet_thread
from stacking.training.samples import Sample

Measure = tuple[
    Iqr, Split, list[Form], Array
]  # a filter, its fit, the steps before it, and its columns


def _measure(sample: Sample, plan: LevelPlan, chain: Chain, split: Split) -> Measure:
    assert isinstance(step := chain[-1], Iqr)
    with one_quiet_thread():
        forms, rows = table_fitter(sample, plan).prepare(chain[:-1], split, False, {})
        return step, split, forms, step.chosen(rows)


def _values(place: list[Any], context: Any) -> Iterator[list[Array]]:
    reader, folds, measures = context
    for _, rows, _ in numbered_rows(place[0], place[1], reader, folds, features=True):
        assert rows.x is not None
        yield [
            values
            for step, split, forms, columns in measures
            for values in apply_forms(forms, rows.x)[columns][
                :, split.fitted(rows) & step.members(rows.y, reader.schema.classes)
            ]
        ]


def quartiles_over_partitions(
    runner: Runner,
    table: Table,
    befores: list[Array],
    reader: Future,
    folds: Folds,
    sample: Future,
    plan: LevelPlan,
    rates: Array,
) -> Quartiles:
    sampled = dict.fromkeys(
        chain[: index + 1]
        for chain in plan.chains
        for index, step in enumerate(chain)
        if isinstance(step, Iqr)
        and (rates[step.members(np.arange(len(rates)), plan.labels)] < 1).any()
    )
    if not (keys := [(chain, split) for chain in sampled for split in plan.splits]):
        return {}
    measures = runner.gather([runner.submit(_measure, sample, plan, *key) for key in keys])
    counts, places = (
        [len(columns) for *_, columns in measures],
        [list(pair) for pair in zip(table.partitions, befores, strict=True)],
    )
    found = exact_quantiles(
        runner,
        places,
        _values,
        [reader, runner.share(folds), runner.share(measures)],
        sum(counts),
        QUARTILES,
    )
    return dict(zip(keys, np.split(found, np.cumsum(counts)), strict=False))

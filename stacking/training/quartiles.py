"""Exact quartiles, over the partitions, for IQR filters whose rows are not all in the sample."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from stacking.model.form import Form
from stacking.model.records import Array
from stacking.runtime.runner import Future, Runner
from stacking.steps.chain import Chain, apply_forms
from stacking.steps.outliers import Iqr
from stacking.tables.quantiles import QUARTILES, exact_quantiles
from stacking.training.fit_spec import FitSpec
from stacking.training.fitter import FitScope, Fitter
from stacking.training.folds.base import Split
from stacking.training.level_plans import LevelPlan
from stacking.training.plan import TrainingPlan
from stacking.training.quiet import one_quiet_thread
from stacking.training.shard import Shard
from stacking.training.table import NumberedPartition, NumberingReader

FilterKey = tuple[Chain, Split]  # the steps up to and with a filter, and the split of its fit


@dataclass(frozen=True)
class _Filter:
    step: Iqr
    split: Split
    earlier_forms: list[Form]
    columns: Array


@dataclass(frozen=True)
class _Measuring:
    reader: NumberingReader
    filters: list[_Filter]


def with_table_quartiles(
    runner: Runner, plan: TrainingPlan, level: LevelPlan, pool: Future[Shard]
) -> list[FitSpec]:
    """The level's fits on all rows.

    In segments and in later levels, a filter measures the sample.
    """
    if level.index > 0 or level.segment_fits:
        return level.fits
    rates = plan.caps.table.rates[0]
    keys_by_fit = {spec: _sampled_filters(spec, rates) for spec in level.fits}
    fit_by_key = {key: spec for spec, keys in keys_by_fit.items() for key in keys.values()}
    if not fit_by_key:
        return level.fits
    up_to_filter = [replace(spec, steps=steps) for (steps, _), spec in fit_by_key.items()]
    filters = runner.gather([runner.submit(_place_filter, pool, spec) for spec in up_to_filter])
    widths = [len(each.columns) for each in filters]
    quartiles = exact_quantiles(
        runner,
        plan.table.partitions(runner),
        _measured_values,
        runner.submit(_Measuring, plan.table.numbering_reader(runner), runner.share(filters)),
        sum(widths),
        QUARTILES,
    )
    by_key = dict(zip(fit_by_key, np.split(quartiles, np.cumsum(widths)[:-1]), strict=True))
    return [
        replace(spec, quartiles={place: by_key[key] for place, key in keys.items()})
        for spec, keys in keys_by_fit.items()
    ]


def _sampled_filters(spec: FitSpec, class_rates: Array) -> dict[int, FilterKey]:
    """The filters that measure a class which the cap thins, by their place among the steps."""
    classes = np.arange(len(class_rates))
    return {
        place: (spec.steps[: place + 1], spec.split)
        for place, step in enumerate(spec.steps)
        if isinstance(step, Iqr)
        and (class_rates[step.members(classes, spec.level.labels)] < 1).any()
    }


def _place_filter(shard: Shard, spec: FitSpec) -> _Filter:
    """Fit the steps before the last, which is the filter, and find the columns that it measures."""
    *earlier, step = spec.steps
    assert isinstance(step, Iqr)
    with one_quiet_thread():
        prepared = Fitter(FitScope.whole(shard), spec).prepare(replace(spec, steps=tuple(earlier)))
        return _Filter(step, spec.split, prepared.forms, step.chosen(prepared.rows))


def _measured_values(partition: NumberedPartition, measuring: _Measuring) -> Iterator[list[Array]]:
    labels = measuring.reader.reader.schema.classes
    for read in measuring.reader.read(partition, features=True):
        rows = read.rows
        series: list[Array] = []
        for each in measuring.filters:
            is_measured = each.split.is_fitted(rows) & each.step.members(rows.y, labels)
            series.extend(apply_forms(each.earlier_forms, rows.x)[each.columns][:, is_measured])
        yield series

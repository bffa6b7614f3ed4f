"""Describe a table before training.

Two passes read every column: one for types, and one for means, ends and ties to the target. Three
more read a bounded number of columns: two for quantiles, and one for histograms, fences,
the label's rates and correlations.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from stacking.errors import InputError
from stacking.features.stage import features_of
from stacking.model.records import Array
from stacking.model.schema import Feature, Schema
from stacking.profiling import sums as profile_sums
from stacking.profiling.codes import Value, find_codes, replace_steps
from stacking.profiling.findings import type_leniently
from stacking.profiling.rates import CUT_SHARES, rate_cuts
from stacking.profiling.sums import Bins, View, correlations
from stacking.runtime.runner import Future, Runner
from stacking.tables.column_types import Column
from stacking.tables.limits import MOST_CLASSES, MOST_INFERRED_CLASSES
from stacking.tables.parsing.dates import iso
from stacking.tables.quantiles import exact_quantiles
from stacking.tables.quantiles import fences as iqr_fences
from stacking.tables.table import Partition, Table

MOST_MEASURED = 200  # columns of numbers that get quantiles
MOST_DRAWN = 30  # of numbers, and as many of categories
MOST_CORRELATED = 20
MOST_GROUPS = 8  # classes that are drawn
MOST_VALUES = 8  # of a category
BINS = 30
SHARES = (0, 0.01, 0.25, 0.5, 0.75, 0.99, 1)
GRAVITY = ("refused", "sentinel", "infinite", "no label", "left out")
Result = dict[str, Any]  # as JSON holds it


def _plain(values: Array | Sequence[float]) -> Any:
    """As JSON can hold them."""
    return np.where(np.isfinite(values), np.asarray(values, object), np.array(None)).tolist()


def _commonest(column: Column, most: int, name: str) -> list[Result]:
    return [
        {name: str(column.spellings[key]), "rows": rows}
        for key, rows in islice(column.counts.items(), most)
    ]


def _classes(column: Column, where: str) -> list[Result]:
    """Commonest first, and none for a regression."""
    distinct = len(column.counts)
    if column.kind == "number" and column.span.count:
        if distinct != 2 and not (column.span.whole and distinct <= MOST_INFERRED_CLASSES):
            return []
    elif not 0 < distinct <= MOST_CLASSES:
        raise InputError(
            f"{where} holds neither numbers nor 1 to {MOST_CLASSES} classes. Name another --target."
        )
    return _commonest(column, distinct, "label")


def _described(name: str, column: Column, rows: int) -> Result:
    described: Result = {"name": name, "kind": column.kind, "missing": None}
    if column.kind in ("number", "date"):
        described["missing"] = rows - column.span.count
        if column.kind == "date" and column.span.count:
            described |= {"low": iso(column.span.low), "high": iso(column.span.high)}
    elif column.counts:
        described |= {"missing": rows - sum(column.counts.values()), "distinct": len(column.counts)}
        described["commonest"] = _commonest(column, MOST_VALUES, "value")
    return described


def _fences(quantiles: Array) -> tuple[Array, Array]:
    """The fences and the whiskers, from an array whose last axis follows SHARES."""
    quartiles = quantiles[..., [2, 4]]
    fences = iqr_fences(quartiles)
    return fences, np.clip(fences, quantiles[..., :1], quantiles[..., -1:])


def _edges(overall: Array, whiskers: Array, is_whole: bool) -> Array:
    """Over all the groups' whiskers, so that a long tail does not squeeze the bulk into one bar."""
    whisker_range = np.fmin.reduce(whiskers[:, 0]), np.fmax.reduce(whiskers[:, 1])
    around_only_value = overall[0] + np.array([-1, 1])
    for low, high in (whisker_range, overall[[1, -2]], overall[[0, -1]], around_only_value):
        if low < high:
            break
    if not is_whole or high - low > 1e9:
        return np.linspace(low, high, BINS + 1)
    low = np.floor(low)
    high = np.ceil(high)
    step = np.ceil((high - low + 1) / BINS)  # each bar spans as many whole numbers
    return np.asarray(low - 0.5 + step * np.arange(np.ceil((high - low + 1) / step) + 1))


@dataclass
class _Profiler:
    runner: Runner
    table: Table
    target: str | None
    groups: int  # the classes that are drawn
    types: dict[str, Column]
    columns: dict[str, Result]  # filled in, pass by pass
    findings: list[Result] = field(default_factory=list)

    def note(self, name: str, kind: str, finding: str, **figures: object) -> None:
        self.findings.append({"column": name, "kind": kind, "finding": finding, **figures})

    def note_codes(self, name: str, codes: list[Value]) -> None:
        self.columns[name]["codes"] = [code.number for code in codes]
        if not codes:
            return
        rows = sum(code.rows for code in codes)
        *others, last = map(str, codes)
        if others:
            subject = f"{', '.join(others)} and {last} stand apart"
        else:
            subject = f"{last} stands apart"
        finding = (
            f"{subject}, in {rows:,} of its rows. A code for unknown is no quantity: "
            "make it missing with the recipe's `replace` step."
        )
        commonest = max(codes, key=lambda code: code.rows)
        recipe = replace_steps(name, codes)
        self.note(name, "sentinel", finding, value=commonest.number, rows=rows, recipe=recipe)

    def is_drawn(self, name: str) -> bool:
        if name == self.target:
            return not self.groups
        return not self.types[name].doubt

    def _open(self, names: list[str]) -> tuple[Sequence[Partition | Future[Partition]], View]:
        """These columns and the target as features. A category keeps only its commonest values."""
        features = []
        origins = []

        def add(name: str, categories: list[str] | None) -> None:
            if categories is None:
                features.append(Feature(name, "number"))
                origins.append(self.types[name].span.first)
            else:
                features.append(Feature(name, "category", categories))
                origins.append(0.0)

        for name in names:
            column = self.types[name]
            add(name, None if column.kind == "number" else list(islice(column.counts, MOST_VALUES)))
        if self.target:
            add(self.target, list(self.types[self.target].counts) if self.groups else None)
        schema = Schema(
            features=features,
            target=self.target or "",
            task="",
            classes=[],
            ids=[],
            segment=None,
            time=None,
            formats=self.table.learnt_formats,
            date_orders={},
        )
        opened = features_of(self.runner, self.table, schema)
        view = View(opened.reader, np.nan_to_num(origins, posinf=0, neginf=0), self.groups)
        return opened.partitions, view

    def outline(self, names: list[str]) -> list[str]:
        """Returns the columns that have a finite value, from the most telling to the least."""
        partitions, view = self._open(names)
        tasks = self.runner.map(profile_sums.outline_partition, partitions, self.runner.share(view))
        outline = self.runner.total(tasks, "Summing")
        count, total, _, squares, _, _ = outline.sums[..., 0]
        with np.errstate(all="ignore"):
            figures = {
                "mean": view.origins + total / count,
                "deviation": np.sqrt(np.maximum(squares - total**2 / count, 0) / (count - 1)),
                "low": outline.ends.values[0, :, 0],
                "high": -outline.ends.values[1, :, 0],
            }
        plain_figures = {figure: _plain(values) for figure, values in figures.items()}
        for index, name in enumerate(names):
            self.columns[name] |= {key: values[index] for key, values in plain_figures.items()}
            infinite = self.types[name].span.count - int(count[index])
            if infinite:
                finding = (
                    f"It is infinite in {infinite:,} of its rows, which the figures leave out."
                )
                self.note(name, "infinite", finding)
            self.note_codes(name, find_codes(outline.ends, index, int(count[index])))
        ties_to_target = np.nan_to_num(np.abs(correlations(outline.sums[..., 1:])))
        # Rounded, so that the last bit of a sum cannot change the order.
        strengths = ties_to_target.max(axis=1, initial=0).round(9)
        order = sorted(
            np.flatnonzero(count[: len(names)]),
            key=lambda index: (not self.is_drawn(names[index]), -strengths[index]),
        )
        return [names[index] for index in order]

    def quantiles(self, names: list[str], drawn: int) -> tuple[Array, Array]:
        """(names, SHARES + CUT_SHARES) over all rows, and (drawn, groups, SHARES) by group."""
        partitions, view = self._open(names)
        series = partial(profile_sums.quantile_series, measured=len(names), drawn=drawn)
        count = len(names) + drawn * view.groups
        shared = self.runner.share(view)
        shares, places = np.unique(SHARES + CUT_SHARES, return_inverse=True)
        quantiles = exact_quantiles(self.runner, partitions, series, shared, count, shares.tolist())
        overall = quantiles[: len(names), places]
        by_group = quantiles[len(names) :, places[: len(SHARES)]]
        inner_shares = [str(share) for share in SHARES[1:-1]]
        for name, values in zip(names, _plain(overall[:, 1 : len(SHARES) - 1]), strict=True):
            self.columns[name]["quantiles"] = dict(zip(inner_shares, values, strict=True))
        return overall, by_group.reshape(drawn, view.groups, len(SHARES))

    def _correlated(self, numbers: list[str]) -> dict[str, int]:
        """The place of each among the features, by its title. Two classes count as 0 and 1."""
        places = {}
        if self.target and self.groups == 2:
            rarer = _commonest(self.types[self.target], 2, "label")[1]["label"]
            places[f"{self.target} = {rarer}"] = -1
        return places | {name: place for place, name in enumerate(numbers[:MOST_CORRELATED])}

    def shapes(
        self, numbers: list[str], categories: list[str], overall: Array, by_group: Array
    ) -> Result:
        """Count the histograms and the rows outside the fences. Returns the correlations."""
        names = [*numbers, *categories]
        partitions, view = self._open(names)
        overall, at_cuts = np.split(overall, [len(SHARES)], axis=1)
        fences, whiskers = _fences(by_group)
        edges = [
            _edges(overall[index], whiskers[index], self.types[name].span.whole)
            for index, name in enumerate(numbers)
        ]
        edges += [np.arange(len(self.columns[name]["commonest"]) + 1) - 0.5 for name in categories]
        correlated = self._correlated(numbers)
        no_fences = np.full((len(categories), view.groups, 2), np.nan)
        rated = numbers if self.target else []
        bins = Bins(
            edges=edges,
            fences=np.concatenate([fences, no_fences]),
            correlated=list(correlated.values()),
            cuts=[
                rate_cuts(at_cuts[index], self.columns[name]["codes"])
                for index, name in enumerate(rated)
            ],
        )
        share = self.runner.share
        tasks = self.runner.map(profile_sums.shape_partition, partitions, share(view), share(bins))
        shapes = self.runner.total(tasks, "Counting")

        for name, counts in zip(names, shapes.counts, strict=True):
            self.columns[name]["groups"] = [
                {"rows": rows, "counts": bars} for *bars, _, rows in counts.tolist()
            ]
        for name, sums in zip(rated, shapes.rates, strict=True):
            if name != self.target:
                self.columns[name]["bins"] = sums.describe(self.columns[name]["codes"])
        boxes = {"quartiles": by_group[..., 2:5], "fences": fences, "whiskers": whiskers}
        for index, name in enumerate(numbers):
            self.columns[name] |= {
                "rank": index + 1,
                "whole": bool(self.types[name].span.whole),
                "edges": edges[index].tolist(),
            }
            for place, group in enumerate(self.columns[name]["groups"]):
                group |= {key: _plain(values[index, place]) for key, values in boxes.items()}
                group["outside"] = int(shapes.counts[index][place, -2])
        return {"columns": list(correlated), "matrix": _plain(correlations(shapes.sums))}

    def measure(self) -> Result:
        """Run the passes that follow the typing. Returns the correlations."""
        numbers = [name for name, column in self.types.items() if column.kind == "number"]
        categories = [
            name
            for name, column in self.columns.items()
            if "commonest" in column and self.is_drawn(name)
        ]
        measured = self.outline(numbers)[:MOST_MEASURED] if numbers else []
        drawn = list(filter(self.is_drawn, measured))[:MOST_DRAWN]
        overall = np.empty((0, len(SHARES)))
        by_group = np.empty((0, max(self.groups, 1), len(SHARES)))
        if measured:
            overall, by_group = self.quantiles(measured, len(drawn))
        if not (drawn or categories):
            return {"columns": [], "matrix": []}
        return self.shapes(drawn, categories[:MOST_DRAWN], overall, by_group)


def profile_table(runner: Runner, table: Table, target: str | None) -> Result:
    if target is not None:
        [target] = table.find([target])
    if not table.schema.names:
        raise InputError(f"{table.name} has no rows.")
    rows, types, refused = type_leniently(table, runner, target)
    if not rows:
        raise InputError(f"{table.name} has no rows.")
    classes = _classes(types[target], f"Column {target!r} of {table.name}") if target else []
    groups = [entry["label"] for entry in classes[:MOST_GROUPS]]
    columns = {
        name: _described(name, types.get(name, Column("unreadable")), rows)
        for name in table.schema.names
    }
    profiler = _Profiler(runner, table, target, groups=len(groups), types=types, columns=columns)
    for name, message in refused.items():
        profiler.note(name, "refused", message)
    for name, column in types.items():
        if column.doubt and name != target:
            profiler.note(name, "left out", f"Training makes no feature of it, as {column.doubt}.")
    if target and columns[target]["missing"]:
        unlabelled = columns[target]["missing"]
        finding = f"It is missing in {unlabelled:,} of its rows, which training leaves out."
        profiler.note(target, "no label", finding)
    correlation = profiler.measure()
    return {
        "table": table.name,
        "rows": rows,
        "target": target,
        "classes": classes,
        "groups": groups or ["all rows"],
        "findings": sorted(profiler.findings, key=lambda finding: GRAVITY.index(finding["kind"])),
        "columns": list(columns.values()),
        "correlation": correlation,
    }

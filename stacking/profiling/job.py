"""Describe a table before training.

Two passes read every column: one for types, and one for means, ends and ties to the target. Three more read a bounded
number of columns: two for quantiles, and one for histograms, fences and correlations.
"""

from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from stacking.errors import InputError
from stacking.features.reader import CellReader
from stacking.model.records import Array
from stacking.model.schema import Feature, Schema
from stacking.profiling import sums as profile_sums
from stacking.profiling.findings import sentinels, type_leniently
from stacking.profiling.sums import Bins, Outline, Shapes, View, correlations
from stacking.runtime.runner import Runner, add_up
from stacking.tables.column_types import Column
from stacking.tables.limits import MOST_CLASSES, MOST_INFERRED_CLASSES
from stacking.tables.parsing.dates import iso
from stacking.tables.quantiles import exact_quantiles
from stacking.tables.quantiles import fences as iqr_fences
from stacking.tables.table import Table

MOST_MEASURED = 200  # columns of numbers that get quantiles
MOST_DRAWN = 30  # of numbers, and as many of categories
MOST_CORRELATED = 20
MOST_GROUPS = 8  # classes that are drawn
MOST_VALUES = 8  # of a category
BINS = 30
SHARES = (0, 0.01, 0.25, 0.5, 0.75, 0.99, 1)
GRAVITY = ("refused", "sentinel", "infinite", "no label", "left out")
Result = dict[str, Any]


def _plain(values: Any) -> Any:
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
    found: Result = {"name": name, "kind": column.kind, "missing": None}
    if column.kind in ("number", "date"):
        found["missing"] = rows - column.span.count
        if column.kind == "date" and column.span.count:
            found |= {"low": iso(column.span.low), "high": iso(column.span.high)}
    elif column.counts:
        found |= {"missing": rows - sum(column.counts.values()), "distinct": len(column.counts)}
        found["commonest"] = _commonest(column, MOST_VALUES, "value")
    return found


def _fences(quantiles: Array) -> tuple[Array, Array]:
    """The fences and the whiskers, from an array whose last axis follows SHARES."""
    quartiles = quantiles[..., [2, 4]]
    fences = iqr_fences(quartiles)
    return fences, np.clip(fences, quantiles[..., :1], quantiles[..., -1:])


def _edges(overall: Array, whiskers: Array, is_whole: bool) -> Array:
    """Over all the groups' whiskers, so that a long tail does not squeeze the bulk into one bar."""
    ranges: list[Any] = [
        (np.fmin.reduce(whiskers[:, 0]), np.fmax.reduce(whiskers[:, 1])),
        overall[[1, -2]],
        overall[[0, -1]],
    ]
    low, high = next((pair for pair in ranges if pair[0] < pair[1]), overall[0] + np.array([-1, 1]))
    if not is_whole or high - low > 1e9:
        return np.linspace(low, high, BINS + 1)
    low, high = np.floor(low), np.ceil(high)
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
    findings: list[Result]

    def note(self, name: str, kind: str, finding: str, **more: Any) -> None:
        self.findings.append({"column": name, "kind": kind, "finding": finding, **more})

    def _view(self, names: list[str]) -> View:
        features = [
            Feature(name, "number")
            if self.types[name].kind == "number"
            else Feature(name, "category", list(islice(self.types[name].counts, MOST_VALUES)))
            for name in names
        ]
        if self.target:
            labels = list(self.types[self.target].counts) if self.groups else []
            features.append(Feature(self.target, "category" if labels else "number", labels))
        origins = [
            self.types[each.column].span.first if each.kind == "number" else 0.0
            for each in features
        ]
        schema = Schema(
            features, self.target or "", "", [], [], None, None, self.table.learnt_formats, {}
        )
        cells, columns = (
            CellReader(schema, self.table.formats),
            self.table.select(schema.feature_columns),
        )
        return View(cells, columns, np.nan_to_num(origins, posinf=0, neginf=0), self.groups)

    def _add_up(self, function: Any, label: str, *arguments: Any) -> Any:
        shared = map(self.runner.share, arguments)
        return self.runner.map_reduce(function, add_up, self.table.partitions, *shared, label=label)

    def outline(self, names: list[str]) -> list[str]:
        """Returns the columns that have a finite value, from the most telling to the least."""
        view = self._view(names)
        found: Outline = self._add_up(profile_sums.outline_partition, "Summing", view)
        count, total, _, squares, _, _ = found.sums[..., 0]
        with np.errstate(all="ignore"):
            means = view.origins + total / count
            deviations = np.sqrt(np.maximum(squares - total**2 / count, 0) / (count - 1))
        # Rounded, so that the last bit of a sum cannot change the order.
        strengths = (
            np.nan_to_num(np.abs(correlations(found.sums[..., 1:]))).max(axis=1, initial=0).round(9)
        )
        for index, name in enumerate(names):
            figures = [
                means[index],
                deviations[index],
                found.least[0, index],
                -found.least[1, index],
            ]
            self.columns[name].update(
                zip(("mean", "deviation", "low", "high"), _plain(figures), strict=True)
            )
            if infinite := self.types[name].span.count - int(count[index]):
                self.note(
                    name,
                    "infinite",
                    f"It is infinite in {infinite:,} of its rows, which the figures leave out.",
                )
            for value, rows in sentinels(found, index):
                finding = f"{value:.15g} stands apart, in {rows:,} of its rows. If it means unknown, name it with --missing."
                self.note(name, "sentinel", finding, value=value, rows=rows)
        order = sorted(
            np.flatnonzero(count[: len(names)]),
            key=lambda at: (not self.is_drawn(names[at]), -strengths[at]),
        )
        return [names[index] for index in order]

    def is_drawn(self, name: str) -> bool:
        return not self.groups if name == self.target else not self.types[name].doubt

    def quantiles(self, names: list[str], drawn: int) -> tuple[Array, Array]:
        """Of each column, and of each of the first `drawn` by group."""
        view = self._view(names)
        series = partial(profile_sums.quantile_series, measured=len(names), drawn=drawn)
        count = len(names) + drawn * view.groups
        found = exact_quantiles(
            self.runner, self.table.partitions, series, self.runner.share(view), count, SHARES
        )
        for name, own in zip(names, found, strict=False):
            self.columns[name]["quantiles"] = dict(
                zip(map(str, SHARES[1:-1]), _plain(own[1:-1]), strict=True)
            )
        return found[: len(names)], found[len(names) :].reshape(drawn, view.groups, len(SHARES))

    def shapes(
        self, numbers: list[str], categories: list[str], overall: Array, by_group: Array
    ) -> Result:
        """Returns the correlations."""
        names, (fences, whiskers) = [*numbers, *categories], _fences(by_group)
        view, wholes = self._view(names), [bool(self.types[name].span.whole) for name in numbers]
        edges = [_edges(*each) for each in zip(overall, whiskers, wholes, strict=False)]
        edges += [np.arange(len(self.columns[name]["commonest"]) + 1) - 0.5 for name in categories]
        correlated = dict(zip(numbers[:MOST_CORRELATED], range(MOST_CORRELATED), strict=False))
        if self.groups == 2:
            correlated = {
                f"{self.target} = {_commonest(self.types[str(self.target)], 2, 'label')[1]['label']}": -1
            } | correlated
        no_fences = np.full((len(categories), view.groups, 2), np.nan)
        bins = Bins(edges, np.concatenate([fences, no_fences]), list(correlated.values()))
        found: Shapes = self._add_up(profile_sums.shape_partition, "Counting", view, bins)
        for index, name in enumerate(names):
            counts = found.counts[index].tolist()
            groups = self.columns[name]["groups"] = [
                {"rows": own[-1], "counts": own[:-2]} for own in counts
            ]
            if index < len(numbers):
                self.columns[name] |= {
                    "rank": index + 1,
                    "whole": wholes[index],
                    "edges": edges[index].tolist(),
                }
                boxes = {"quartiles": by_group[..., 2:5], "fences": fences, "whiskers": whiskers}
                for place, group in enumerate(groups):
                    group |= {key: _plain(values[index, place]) for key, values in boxes.items()}
                    group["outside"] = counts[place][-2]
        return {"columns": list(correlated), "matrix": _plain(correlations(found.sums))}

    def measure(self) -> Result:
        """Returns the correlations."""
        numbers = [name for name, column in self.types.items() if column.kind == "number"]
        categories = [
            name
            for name, column in self.columns.items()
            if "commonest" in column and self.is_drawn(name)
        ]
        measured = self.outline(numbers)[:MOST_MEASURED] if numbers else []
        drawn = list(filter(self.is_drawn, measured))[:MOST_DRAWN]
        overall, by_group = (
            np.empty((0, len(SHARES))),
            np.empty((0, max(self.groups, 1), len(SHARES))),
        )
        if measured:
            overall, by_group = self.quantiles(measured, len(drawn))
        if not (drawn or categories):
            return {"columns": [], "matrix": []}
        return self.shapes(drawn, categories[:MOST_DRAWN], overall, by_group)


def profile_table(runner: Runner, table: Table, target: str | None) -> Result:
    target = table.find([target])[0] if target is not None else None
    rows, types, refused = (
        type_leniently(table, runner, target) if table.schema.names else (0, {}, {})
    )
    if not rows:
        raise InputError(f"{table.name} has no rows.")
    classes = _classes(types[target], f"Column {target!r} of {table.name}") if target else []
    columns = {
        name: _described(name, types.get(name, Column("unreadable")), rows)
        for name in table.schema.names
    }
    profiler = _Profiler(runner, table, target, min(len(classes), MOST_GROUPS), types, columns, [])
    for name, message in refused.items():
        profiler.note(name, "refused", message)
    for name, column in types.items():
        if column.doubt and name != target:
            profiler.note(name, "left out", f"Training makes no feature of it, as {column.doubt}.")
    if target and (unlabelled := columns[target]["missing"]):
        profiler.note(
            target,
            "no label",
            f"It is missing in {unlabelled:,} of its rows, which training leaves out.",
        )
    correlation = profiler.measure()
    return {
        "table": table.name,
        "rows": rows,
        "target": target,
        "classes": classes,
        "groups": [each["label"] for each in classes[:MOST_GROUPS]] or ["all rows"],
        "findings": sorted(profiler.findings, key=lambda each: GRAVITY.index(each["kind"])),
        "columns": list(columns.values()),
        "correlation": correlation,
    }

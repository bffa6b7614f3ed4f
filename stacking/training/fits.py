"""What a worker does for a fit: run its steps, fit its learner, and predict its fold with the form."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from stacking.errors import InputError, StackingError
from stacking.learners.fitting import fit_learner
from stacking.model.fit import Fit
from stacking.model.form import Form
from stacking.model.gaussians import MixtureColumns
from stacking.model.records import Array, Record
from stacking.steps.chain import Chain, SharedSteps, apply_forms, run_steps
from stacking.steps.step import FitRows, Setting
from stacking.tables.keys import uniform
from stacking.training.census import class_of
from stacking.training.folds import Split, ranks_within
from stacking.training.plan import LevelPlan
from stacking.training.rows import Rows
from stacking.training.samples import sampling_shifts
from stacking.training.streams import Draw

Quartiles = Mapping[tuple[Chain, Split], Array]  # by the chain that ends in the filter


@dataclass(eq=False)
class Effort(Record):
    """What some fits cost and what their filters removed, by learner."""

    fits: int = 0
    reused: int = 0
    seconds: dict[str, float] = field(default_factory=dict)
    removed: dict[str, int] = field(default_factory=dict)  # by "learner/step", summed over the fits

    def __add__(self, other: "Effort") -> "Effort":
        seconds, removed = Counter(self.seconds), Counter(self.removed)
        seconds.update(other.seconds)
        removed.update(other.removed)
        return Effort(
            self.fits + other.fits, self.reused + other.reused, dict(seconds), dict(removed)
        )


def _stratified_places(labels: Array, seed: int) -> Array:
    """A random place from 0 to 1 for each label, with each class spread evenly."""
    order = np.random.default_rng(seed).permutation(len(labels))
    labels = labels[order]
    places = np.empty(len(labels))
    places[order] = (ranks_within(labels) + 0.5) / np.bincount(labels)[labels]
    return places


def _inner_places(rows: Rows, seed: int) -> Array:
    if rows.times is not None:
        return np.searchsorted(np.sort(rows.times), rows.times) / len(rows)
    if rows.groups is None:
        return _stratified_places(class_of(rows), seed)
    _, first_rows, group_of_row = np.unique(rows.groups, return_index=True, return_inverse=True)
    return _stratified_places(class_of(rows)[first_rows], seed)[group_of_row]


class Fitter:
    """Fits a level's learners on the rows of a table or of one segment."""

    def __init__(
        self,
        plan: LevelPlan,
        rows: Rows,
        unlabeled: Array | None,
        totals: Array,
        fitted_steps: dict[Any, Any],
        segment: str | None = None,
    ) -> None:
        assert rows.x is not None
        self.plan, self.rows, self.segment, self.effort = plan, rows, segment, Effort()
        self.shifts = sampling_shifts(rows, totals)[: len(plan.labels)]
        self.shared = SharedSteps(rows.x, plan.columns, unlabeled, fitted_steps)
        self.last: tuple[Any, tuple[list[Form], FitRows]] | None = None
        if plan.on_mixture:
            with self._named("the mixture for the folds"):
                self.rows = replace(
                    rows,
                    folds=np.array(
                        [
                            self._mixture_folds(r)
                            for r in sorted({split.repeat for split in plan.splits})
                        ]
                    ),
                )

    @contextmanager
    def _named(self, what: str) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            where = "" if self.segment is None else f" of segment {self.segment!r}"
            raise StackingError(
                f"{what[0].upper()}{what[1:]}{where} failed: {type(error).__name__}: {error}"
            ) from error

    def _setting(self, repeat: int, fold: int = -1, stops_early: bool = False) -> Setting:
        return Setting(
            self.plan.seed + 1000 * repeat + max(fold, -1) + 1,
            repeat,
            self.plan.labels,
            self.plan.gap,
            stops_early,
        )

    def _mixture_folds(self, repeat: int) -> Array:
        forms, _ = self.shared.fit(self.plan.chains[0], self._setting(repeat))
        place, mixture = next(
            (place, form) for place, form in enumerate(forms) if isinstance(form, MixtureColumns)
        )
        components = mixture.gaussians.apply(apply_forms(forms[:place], self.shared.x)).argmax(
            axis=0
        )
        draws = uniform(self.rows.numbers, Draw.MIXTURE_FOLDS.stream(self.plan.seed + repeat))
        order = np.lexsort((draws, components))
        return (np.argsort(order) % (max(split.fold for split in self.plan.splits) + 1)).astype(
            np.int16
        )

    def prepare(
        self, chain: Chain, split: Split, stops_early: bool, quartiles: Quartiles
    ) -> tuple[list[Form], FitRows]:
        stops_early &= any(step.resamples for step in chain)
        if self.last is None or self.last[0] != (
            chain,
            split,
            stops_early,
        ):  # else the last learner had the same steps
            shared, columns = self.shared.fit(chain, self._setting(split.repeat))
            setting, own = (
                self._setting(split.repeat, split.fold, stops_early),
                self.rows.where(split.fitted(self.rows)),
            )
            if not len(own) or own.x is None:
                raise ValueError("no rows are left to fit on")
            y = own.y.astype(np.intp) if self.plan.labels else own.y
            rows = FitRows(
                own.x,
                columns,
                y,
                len(self.plan.labels),
                _inner_places(own, setting.seed),
                own.weights,
                own.times,
                self.shifts,
            )
            start = self.shared.length(chain)
            found = {
                end - 1 - start: quartiles[chain[:end], split]
                for end in range(len(chain) + 1)
                if (chain[:end], split) in quartiles
            }
            del own
            self.last = (
                (chain, split, stops_early),
                run_steps(chain[start:], shared, rows, setting, found),
            )
        return self.last[1]

    def fit(self, index: int, split: Split, quartiles: Quartiles) -> Fit:
        learner, started = self.plan.learners[index], time.perf_counter()
        with self._named(f"learner {learner.name} on {split}"):
            forms, rows = self.prepare(
                self.plan.chains[index], split, bool(learner.patience), quartiles
            )
            seed = self._setting(split.repeat, split.fold).seed
            (form, link), classes = fit_learner(learner, rows, seed, self.plan.kinds, self.plan.gap)
        removed = {f"{learner.name}/{step}": count for step, count in rows.removed}
        self.effort += Effort(1, 0, {learner.name: time.perf_counter() - started}, removed)
        return Fit(
            index, split.scheme, split.fold, forms, form, link, classes, rows.shifts[classes]
        )

    def check_outputs(
        self, outputs: Array, learners: Sequence[int], split: Split | None = None
    ) -> None:
        for index, own in zip(learners, np.split(outputs, len(learners)), strict=True):
            with self._named(f"learner {self.plan.learners[index].name} on {split or 'a fold'}"):
                if not np.isfinite(own).all():
                    raise ValueError("it predicts NaN or infinity")

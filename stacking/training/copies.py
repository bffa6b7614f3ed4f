"""Tell copies of rows from rows that are alike by nature.

A copy in another fold gives its row's label away, so copies must share a fold. Natural repeats must
not: new rows repeat the training rows just as often, and folds that hid this would be pessimistic.
Copies show in two ways. Their labels always agree, and their values are too rare to meet by chance.
"""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from stacking.features.likeness import Likeness
from stacking.model.fitted_rows import content_hashes
from stacking.model.level import rows_by_code
from stacking.model.records import Array
from stacking.runtime.runner import AddsByField, Runner
from stacking.tables.keys import mix
from stacking.training.plan import TrainingPlan
from stacking.training.rows import Rows
from stacking.training.sample import Sample
from stacking.training.shard import Shard
from stacking.training.table import NumberedPartition, NumberingReader

LEAST_COPIED_SHARE = 0.02  # of a class; fewer copies move no figure
FEWEST_COPIED_ROWS = 10
FEWEST_DISTINCT_ROWS = 50
MOST_ROWS_PER_DISTINCT = 20  # past this, the columns have few values between them
NATURAL_AGREEMENT = 3  # rows that are alike may agree so many times more often than any two rows
LEAST_MULTIPLIED_SHARE = 0.25  # below it, copies are lost among the natural repeats
NEGLIGIBLE_TWINS = 1e-3
EXACT = Likeness()
MOST_EXPORTS = 20  # values of a column that says which export a row came in
PROBED_ROWS = 1000
SEARCHED_ROWS = 40_000  # of each class, for a looser likeness
MOST_DECIMALS = 6
MOST_LIKENESSES = 3  # that are tried, of those that join the most rows
SKETCHED_GROUPS = 2**14  # for each class; past it, their number is estimated to within 1%


@dataclass
class Repeats(AddsByField):
    """A row's twins are the other rows with all its features.

    Each array has the shape (classes,).
    """

    rows: Array
    agreeing: Array  # rows with twins, all of the same label
    disagreeing: Array  # rows with a twin of another label
    by_chance: Array  # rows that would have a twin if the columns were independent
    distinct: int
    # If no row is alone, the rows with the fewest twins: what lone rows become in a doubled table.
    multiplied: int

    def are_copies(self, reach: Array) -> bool:
        """By class, the largest fit has `reach` times these rows, and so more of their twins."""
        total = self.rows.sum()
        if self.distinct < max(FEWEST_DISTINCT_ROWS, total / MOST_ROWS_PER_DISTINCT):
            return False
        if self.multiplied >= LEAST_MULTIPLIED_SHARE * total:
            return True
        odds = np.ones(1)  # that a twin has the same label
        if len(self.rows) > 1:
            odds = self.rows / np.maximum(total - self.rows, 1)
        natural = self.disagreeing * np.maximum(NATURAL_AGREEMENT * odds, 1)
        unexplained = self.agreeing - np.maximum(natural, self.by_chance)
        least = np.maximum(LEAST_COPIED_SHARE * self.rows / reach, FEWEST_COPIED_ROWS)
        return bool((unexplained >= least).any())


def _chances_of_a_twin(rows: Rows) -> Array:
    expected_twins = np.full(len(rows), float(len(rows)))
    for values in (rows.segments, *rows.x):
        _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        expected_twins *= counts[places] / len(rows)
        if expected_twins.mean() < NEGLIGIBLE_TWINS:
            break
    return -np.expm1(-expected_twins)


def _distinct(rows: Rows) -> Rows:
    return rows.take(np.unique(rows.content_hashes(EXACT), return_index=True)[1])


def _some_with_their_twins(rows: Rows) -> Rows:
    """Of a large class, the rows whose rounded measurements have the lowest hashes."""
    if len(rows) <= SEARCHED_ROWS:
        return rows
    keys = np.zeros(len(rows), np.uint64)
    for values in rows.x:
        if len(np.unique(values[:PROBED_ROWS])) > MOST_EXPORTS:
            keys = mix(keys + content_hashes(values[None].round()))
    is_kept = np.zeros(len(rows), bool)
    for _, places in rows_by_code(rows.strata):
        highest = np.sort(keys[places])[:SEARCHED_ROWS][-1]
        is_kept[places] = keys[places] <= highest
    return rows.where(is_kept)


def _count_near_twins(shard: Shard) -> Counter[Likeness]:
    """How many of the distinct rows each looser likeness would join to another."""
    rows = _distinct(_some_with_their_twins(shard.rows))
    hashes = rows.content_hashes(EXACT)
    joined: Counter[Likeness] = Counter()
    for decimals in range(MOST_DECIMALS + 1):
        rounded = rows.content_hashes(Likeness(decimals=decimals))
        joined[Likeness(decimals=decimals)] = int(np.isin(rounded[rounded != hashes], hashes).sum())

    def feature_hashes(index: int) -> Array:
        return mix(content_hashes(rows.x[index : index + 1]) + np.uint64(index))

    # A sum, so that leaving a feature out costs no pass over the others.
    total = mix(rows.segments)
    for index in range(len(rows.x)):
        total = total + feature_hashes(index)
    for index, values in enumerate(rows.x):
        if len(np.unique(values[:PROBED_ROWS])) <= MOST_EXPORTS:
            others = np.sort(total - feature_hashes(index))
            joined[Likeness(ignored=index)] = int(np.sum(others[1:] == others[:-1]))
    return joined


def _count_repeats(shard: Shard, likeness: Likeness) -> Repeats:
    rows = shard.rows
    if likeness != EXACT:  # exact copies must not speak for a looser likeness
        rows = _distinct(rows)
    rows = replace(rows, x=likeness.compared(rows.x))
    _, firsts, places, sizes = np.unique(
        rows.content_hashes(EXACT), return_index=True, return_inverse=True, return_counts=True
    )
    disagrees = np.bincount(places, rows.y != rows.y[firsts][places])[places] > 0
    agrees = (sizes[places] > 1) & ~disagrees
    chances = _chances_of_a_twin(rows) if agrees.any() else np.zeros(len(rows))
    has_fewest_twins = sizes[places] == sizes.min(initial=len(rows))

    def by_class(values: Array) -> Array:
        return np.bincount(rows.strata, values, minlength=shard.totals.shape[1])

    return Repeats(
        rows=by_class(np.ones(len(rows))),
        agreeing=by_class(agrees),
        disagreeing=by_class(disagrees),
        by_chance=by_class(chances),
        distinct=len(sizes),
        multiplied=int(has_fewest_twins.sum()) if agrees[has_fewest_twins].all() else 0,
    )


def find_copies(runner: Runner, plan: TrainingPlan, sample: Sample) -> Likeness | None:
    """What the table's copies share with their rows, if it has any."""
    if plan.roles.group or plan.schema.time:  # a copy has its row's group and time, and so its fold
        return None
    joined = runner.total(runner.map(_count_near_twins, sample.shards))
    looser = [
        likeness
        for likeness, rows in joined.most_common(MOST_LIKENESSES)
        if rows >= FEWEST_COPIED_ROWS
    ]
    # Only a twin that is fitted can give a label away.
    common_rates = plan.caps.table.rates[0]
    own_rates = [cap.rates for cap in plan.caps.own.values()]
    reach = np.max([common_rates, *own_rates], axis=0) / common_rates
    for likeness in (*looser, EXACT):
        if runner.total(runner.map(_count_repeats, sample.shards, likeness)).are_copies(reach):
            return likeness
    return None


@dataclass
class _GroupSketch:
    lowest: list[Array]  # for each class, the lowest hashes of its distinct rows

    def __add__(self, other: "_GroupSketch") -> "_GroupSketch":
        pairs = zip(self.lowest, other.lowest, strict=True)
        return _GroupSketch([np.union1d(*pair)[:SKETCHED_GROUPS].copy() for pair in pairs])

    def counts(self) -> Array:
        counts = np.array([len(hashes) for hashes in self.lowest], float)
        for index in np.flatnonzero(counts == SKETCHED_GROUPS):
            counts[index] *= 2.0**64 / float(self.lowest[index][-1])
        return counts


def _sketch_groups(
    partition: NumberedPartition, reader: NumberingReader, classes: int
) -> _GroupSketch:
    sketch = _GroupSketch([np.zeros(0, np.uint64)] * classes)
    for read in reader.read(partition, features=False):
        assert read.rows.groups is not None
        hashes = mix(read.rows.groups)
        sketch += _GroupSketch([hashes[read.rows.y == label] for label in range(classes)])
    return sketch


def distinct_shares(runner: Runner, plan: TrainingPlan) -> Array | None:
    """(classes,): weights that give each class its size without its copies, if there are any.

    Copies of a rare class would otherwise raise its precision, and lower the threshold.
    """
    classes = len(plan.schema.classes)
    if not plan.roles.copies or not classes:
        return None
    partitions = plan.table.partitions(runner)
    reader = plan.table.numbering_reader(runner)
    sketch = runner.total(runner.map(_sketch_groups, partitions, reader, classes))
    return np.minimum(sketch.counts() / np.maximum(plan.table.census.class_totals, 1), 1)

"""Cut a `--by` column into a few groups: its commonest values, or bins of a number or a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from stacking.errors import InputError
from stacking.features.reader import CellReader
from stacking.model.records import Array
from stacking.model.transforms import UNSEEN
from stacking.runtime.runner import Runner
from stacking.tables.batch import Batch
from stacking.tables.keys import as_keys, category_codes, is_absent, name_key
from stacking.tables.parsing.dates import iso
from stacking.tables.parsing.numbers import by_distinct, is_readable
from stacking.tables.quantiles import exact_quantiles
from stacking.tables.table import Partition, Table

MOST_VALUES = 30  # that have a group each
MOST_CANDIDATES = 2000  # values whose rows are counted, to find the commonest
BINS = 10
MISSING = "(missing)"
OTHERS = "(all others)"


@dataclass(frozen=True)
class ByValue:
    keys: list[str]
    spellings: list[str]

    @property
    def names(self) -> list[str]:
        return [*self.spellings, OTHERS, MISSING]

    def codes(self, cells: CellReader, batch: Batch, column: str) -> Array:
        keys = pa.array(self.keys, pa.large_string())
        codes = category_codes(batch.column(column), keys, cells.formats.missing)
        codes[codes == UNSEEN] = len(keys)
        return np.nan_to_num(codes, nan=len(keys) + 1)


@dataclass(frozen=True)
class ByBin:
    edges: list[float]  # a value on an edge is in the bin below
    kind: str  # "number" or "date"

    @property
    def names(self) -> list[str]:
        edges = [iso(edge) for edge in self.edges] if self.kind == "date" else _short(self.edges)
        inner = [f"over {low}, up to {high}" for low, high in pairwise(edges)]
        return [f"up to {edges[0]}", *inner, f"over {edges[-1]}", MISSING]

    def codes(self, cells: CellReader, batch: Batch, column: str) -> Array:
        values = cells.strictly(batch, column, self.kind)
        return np.where(np.isnan(values), len(self.edges) + 1, np.searchsorted(self.edges, values))


Grouping = ByValue | ByBin


def _short(numbers: list[float]) -> list[str]:
    """With as few digits as tell them apart, and at least four."""
    for digits in range(4, 18):
        texts = [f"{float(f'{number:.{digits}g}'):,}".removesuffix(".0") for number in numbers]
        if len(set(texts)) == len(texts):
            break
    return texts


@dataclass
class _Census:
    """Only the choice of the groups rests on it, so dropping rare values falsifies no figure."""

    counts: Counter[str]
    spellings: dict[str, str]
    has_words: bool

    @classmethod
    def of(cls, batch: Batch, column: str, cells: CellReader) -> "_Census":
        distinct, places = by_distinct(batch.column(column))
        rows = np.bincount(places, minlength=len(distinct))
        commonest = np.argsort(-rows, kind="stable")[:MOST_CANDIDATES]
        values = distinct.take(commonest)
        keys = as_keys(values)
        is_present = ~is_absent(keys, cells.formats.missing)
        census = cls(Counter(), {}, has_words=False)
        for key, spelling, count in zip(
            keys.filter(is_present).to_pylist(),
            values.filter(is_present).cast(pa.string()).to_pylist(),
            rows[commonest][is_present].tolist(),
            strict=True,
        ):
            census.counts[key] += count
            census.spellings.setdefault(key, spelling.strip())
        if not pa.types.is_temporal(values.type):
            census.has_words = bool(len(cells.numbers(batch, column).unreadable))
        return census

    def __add__(self, other: "_Census") -> "_Census":
        counts = Counter(dict((self.counts + other.counts).most_common(MOST_CANDIDATES)))
        spellings = other.spellings | self.spellings
        kept = {key: spellings[key] for key in counts}
        return _Census(counts, kept, self.has_words or other.has_words)

    def by_value(self) -> ByValue:
        keys = sorted(self.counts, key=lambda key: (-self.counts[key], key))[:MOST_VALUES]
        if not self.has_words:
            keys.sort(key=_natural_place)
        return ByValue(keys, [self.spellings[key] for key in keys])


def _natural_place(key: str) -> tuple[float, str]:
    try:
        return float(key), key
    except ValueError:
        return np.inf, key


@dataclass(frozen=True)
class _Column:
    stored: pa.Schema
    cells: CellReader

    @property
    def name(self) -> str:
        return str(self.stored.names[0])

    @property
    def kind(self) -> str:
        stored_type = self.stored.types[0]
        is_date = pa.types.is_timestamp(stored_type) or pa.types.is_date(stored_type)
        return "date" if is_date else "number"

    @property
    def is_category(self) -> bool:
        """To the judged model, whatever its cells look like."""
        features = self.cells.schema.features
        names = [name_key(feature.column) for feature in features if feature.categories]
        return name_key(self.name) in names


def _take_census(partition: Partition, column: _Column) -> _Census:
    batches = partition.batches(column.stored)
    censuses = (_Census.of(batch, column.name, column.cells) for batch in batches)
    return sum(censuses, _Census(Counter(), {}, has_words=False))


def _values(partition: Partition, column: _Column) -> Iterator[list[Array]]:
    for batch in partition.batches(column.stored):
        yield [column.cells.strictly(batch, column.name, column.kind)]


def choose_grouping(runner: Runner, table: Table, name: str, cells: CellReader) -> Grouping:
    """It reads the one column, once for values and three times for bins."""
    column = _Column(table.select([name]), cells)
    if not is_readable(column.stored.types[0]):
        raise InputError(
            f"--by {name}: the column holds {column.stored.types[0]}. "
            "Name one of text, numbers or dates."
        )
    census = runner.total(runner.map(_take_census, table.partitions, column))
    if len(census.counts) <= MOST_VALUES or census.has_words or column.is_category:
        return census.by_value()
    shares = [step / BINS for step in range(1, BINS)]
    [edges] = exact_quantiles(runner, table.partitions, _values, column, 1, shares)
    return ByBin(np.unique(edges).tolist(), column.kind)

"""Which features to generate: the candidates that gain most, and then some drawn at random."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations, product

import numpy as np

from stacking.model.kernels.generated import OPERATORS, hash_cells
from stacking.model.records import Array
from stacking.steps.encoding import MOST_INDICATORS
from stacking.steps.gains import Errors
from stacking.steps.step import Columns

MOST_OPERANDS = 64  # of a wider table, those that say most about the target
MOST_KEYS = 24
MOST_CELLS_TRIED = 40_000_000  # candidates times rows
ROWS_PER_VALUE = 20  # a number with so many rows for each value is also a key, like a category
FEWEST_GROUPS = 4  # for a number against its category's mean
BEST_PAIRS_EXTENDED = 6

Cross = tuple[int, ...]


class Chooser:
    """`x` is (columns, rows): some of a fit's rows, on which `errors` were made."""

    def __init__(self, x: Array, columns: Columns, errors: Errors, worth: Array, seed: int) -> None:
        self.x = x
        self.errors = errors
        self.random = np.random.default_rng(seed)
        self.distinct = np.array([len(np.unique(values)) for values in x])
        is_category = np.array(columns.sizes) > 0
        is_key = (is_category | (self.distinct * ROWS_PER_VALUE < x.shape[1])) & (self.distinct > 1)
        by_worth = np.argsort(-worth, kind="stable")
        # A feature made from a column with a sign could undo it.
        by_worth = by_worth[np.equal(columns.signs, 0)[by_worth]]
        is_operand = ~is_category & (self.distinct > 2)
        self.operands: list[int] = by_worth[is_operand[by_worth]][:MOST_OPERANDS].tolist()
        self.keys: list[int] = by_worth[is_key[by_worth]][:MOST_KEYS].tolist()
        # A larger category has its target encoding already.
        self.single_keys = [
            key
            for key in self.keys
            if self.distinct[key] > 2 and columns.sizes[key] <= MOST_INDICATORS
        ]

    def formulas(self, count: int) -> Array:
        """(features, 3): an operation and its two columns."""
        pairs = combinations(self.operands, 2)
        candidates = [(code, *pair) for pair, code in product(pairs, range(len(OPERATORS)))]
        formulas = np.array(candidates, np.int64).reshape(-1, 3)
        if len(formulas) <= count:
            return formulas
        formulas = self.random.permutation(formulas)[: MOST_CELLS_TRIED // self.x.shape[1]]
        gains = self.errors.gains_of_formulas(self.x, formulas)
        return formulas[self._choose(formulas[:, 1:].tolist(), gains, count)]

    def centrings(self, count: int) -> list[tuple[int, int]]:
        """A key, and a number to set against its mean among the rows with the same key."""
        keys = [key for key in self.keys if self.distinct[key] >= FEWEST_GROUPS]
        pairs = [pair for pair in product(keys, self.operands) if pair[0] != pair[1]]
        pairs = [pairs[place] for place in self.random.permutation(len(pairs))[: 8 * count]]
        groups = {key: np.unique(self.x[key], return_inverse=True)[1] for key, _ in pairs}
        gains = []
        for key, operand in pairs:
            means = group_means(self.x[operand], groups[key], self.distinct[key])
            centred = (self.x[operand] - means[groups[key]]).astype(np.float32)
            gains.append(self.errors.gain_of_number(centred))
        return [pairs[place] for place in self._choose(pairs, np.array(gains), count)]

    def crosses(self, count: int) -> list[Cross]:
        """Keys alone, in pairs and in threes, and all of them together."""
        if not count:
            return []
        pairs: list[Cross] = list(combinations(sorted(self.keys), 2))
        pair_gains = self._gains_of_crosses(pairs)
        best_pairs = [pairs[place] for place in np.argsort(-pair_gains)[:BEST_PAIRS_EXTENDED]]
        triples = sorted(
            {
                tuple(sorted((*pair, key)))
                for pair, key in product(best_pairs, self.keys)
                if key not in pair
            }
        )
        candidates = [*pairs, *triples]
        gains = np.concatenate([pair_gains, self._gains_of_crosses(triples)])
        chosen = [candidates[place] for place in self._choose(candidates, gains, count)]
        singles = [(key,) for key in self.single_keys]
        return [*singles, *chosen, *self._all_keys()]

    def _all_keys(self) -> list[Cross]:
        """Their cross finds rows that are all but copies, if it gains anything."""
        cross = tuple(self.keys)
        return [cross] if len(cross) > 3 and self._gains_of_crosses([cross])[0] > 0 else []

    def _gains_of_crosses(self, crosses: Sequence[Cross]) -> Array:
        hashes = (hash_cells(self.x, np.array(cross)) for cross in crosses)
        return np.array([*map(self.errors.gain_of_cross, hashes)], float)

    def _choose(self, candidates: Sequence[Sequence[int]], gains: Array, count: int) -> list[int]:
        """The places of the chosen. No column is in most of the best, which would all be alike."""
        most_uses = max(3, count // 4)
        uses: Counter[int] = Counter()
        chosen: list[int] = []
        for place in np.argsort(-gains, kind="stable").tolist():
            if len(chosen) == count or gains[place] <= 0:
                break
            if all(uses[column] < most_uses for column in candidates[place]):
                chosen.append(place)
                uses.update(candidates[place])
        others = np.setdiff1d(np.arange(len(gains)), chosen)
        return chosen + self.random.permutation(others)[: count - len(chosen)].tolist()


def group_means(values: Array, groups: Array, group_count: int) -> Array:
    """Of the finite values. A group that has none gets the mean of all, as does one more group."""
    is_finite = np.isfinite(values)
    counts = np.bincount(groups[is_finite], minlength=group_count + 1)
    sums = np.bincount(groups[is_finite], values[is_finite], minlength=group_count + 1)
    overall = sums.sum() / max(counts.sum(), 1)
    return np.where(counts > 0, sums / np.maximum(counts, 1), overall)

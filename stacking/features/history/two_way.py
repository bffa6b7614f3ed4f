"""Pairs of entities that swap roles, as a payer and a payee do. Their past counts either way."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from stacking.features.history.events import NO_KEY
from stacking.model.records import Array
from stacking.tables.keys import mix

SAMPLED_ROWS = 50_000
LEAST_RETURNED_SHARE = 0.05  # of the distinct pairs, beyond what chance gives
FEWEST_RETURNED = 25


def two_way_keys(first: Array, second: Array) -> Array:
    """One key for both orders of two entities' keys."""
    keys = mix(mix(np.minimum(first, second)) ^ np.maximum(first, second))
    return np.where((first == NO_KEY) | (second == NO_KEY), NO_KEY, keys)


def possible_pairs(entities: Sequence[Sequence[str]]) -> list[tuple[int, int]]:
    """The places of any two entities that are one column each."""
    single = [place for place, columns in enumerate(entities) if len(columns) == 1]
    return list(combinations(single, 2))


def sample_pairs(first: Array, second: Array, one_in: int) -> Array:
    """(2, pairs). It has both orders of a pair or neither, whichever partitions they are in."""
    keys = two_way_keys(first, second)
    is_sampled = (keys != NO_KEY) & (first != second) & (keys % np.uint64(one_in) == 0)
    return np.unique([first[is_sampled], second[is_sampled]], axis=1)


def _shares(keys: Array, among: Array) -> Array:
    ordered = np.sort(among)
    counts = np.searchsorted(ordered, keys, "right") - np.searchsorted(ordered, keys)
    return counts / len(among)


def swap_roles(samples: Sequence[Array], one_in: int) -> bool:
    """Whether more pairs also occur the other way round than chance would have it.

    Cards and terminals that are both numbered from 1 share their values, and mean nothing by it.
    """
    first, second = np.unique(np.hstack(samples), axis=1)
    returned = 2 * (len(first) - len(np.unique(two_way_keys(first, second))))
    if returned < FEWEST_RETURNED:
        return False
    chances = len(first) * one_in * _shares(second, among=first) * _shares(first, among=second)
    beyond_chance = returned - np.minimum(chances, 1).sum()
    return bool(beyond_chance >= max(FEWEST_RETURNED, LEAST_RETURNED_SHARE * len(first)))

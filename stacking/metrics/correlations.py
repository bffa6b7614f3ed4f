"""Spearman's correlation of every column with a few of them."""

import numpy as np

from stacking.model.records import Array


def _centred_ranks(values: Array) -> Array:
    """Of length 1, with missing values at the centre. All NaN for a constant column."""
    is_present = ~np.isnan(values)
    _, places, counts = np.unique(values[is_present], return_inverse=True, return_counts=True)
    if len(counts) < 2:
        return np.full(len(values), np.nan)
    ranks = np.zeros(len(values))
    ranks[is_present] = (counts.cumsum() - counts / 2)[places] - len(places) / 2
    return np.asarray(ranks / np.linalg.norm(ranks))


def rank_correlations(x: Array, anchors: Array) -> Array:
    """(columns, anchors), from `x` of the shape (columns, rows) and some columns' indices."""
    if not len(anchors):
        return np.zeros((len(x), 0))
    ranks = np.array([_centred_ranks(values) for values in x])
    return np.asarray(np.einsum("cr,ar->ca", ranks, ranks[anchors]))

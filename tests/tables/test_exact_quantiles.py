"""Quantiles over partitions equal NumPy's over the whole, however the values are dealt out."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from stacking.tables.quantiles import exact_quantiles
from tests.support.reading import RUNNER

SHAPES = {
    "smooth": lambda random, size: random.normal(size=size),
    "sorted": lambda random, size: np.sort(random.lognormal(0, 5, size)),
    "tied": lambda random, size: random.integers(0, 3, size) * 1.0,
    "with gaps": lambda random, size: random.choice(
        [np.nan, np.inf, -np.inf, *random.normal(size=9)], size
    ),
}


def in_batches(partition, context):
    return ([batch, -batch] for batch in np.array_split(partition, 3))


@settings(max_examples=60)
@given(
    shape=st.sampled_from(list(SHAPES)),
    size=st.integers(0, 20) | st.integers(500, 20_000),
    cuts=st.lists(st.floats(0, 1), max_size=12),
    shares=st.lists(st.floats(0, 1) | st.sampled_from([0, 0.25, 0.75, 1]), min_size=1, max_size=4),
)
def test_quantiles_equal_numpys(shape, size, cuts, shares):
    values = SHAPES[shape](np.random.default_rng(size), size)
    partitions = np.split(values, sorted(int(cut * size) for cut in cuts))
    finite = values[np.isfinite(values)]
    expected = np.quantile([finite, -finite], shares, axis=1).T if len(finite) else np.nan
    assert_array_equal(exact_quantiles(RUNNER, partitions, in_batches, None, 2, shares), expected)

"""Three simulated tables on which more rows keep paying. Tables of all seeds share their laws."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit

RULE_COLUMNS = 30
RULES = 1500
CATEGORY_SIZES = (200_000, 50_000, 10_000, 2000, 300, 60, 24, 12, 7, 3)


def _numbers(x):
    return {f"x{place}": values for place, values in enumerate(x)}


def rules(rows, seed):
    """The odds of the label change with each of many rules of two or three conditions."""
    laws = np.random.default_rng(0)
    random = np.random.default_rng(seed + 1)
    x = random.standard_normal((RULE_COLUMNS, rows), np.float32)
    margins = np.full(rows, -3, np.float32)
    for rank in range(1, RULES + 1):
        applies = np.ones(rows, bool)
        for column in laws.choice(RULE_COLUMNS, laws.integers(2, 4), replace=False):
            cut = laws.uniform(0.3, 1.5)
            is_above = laws.random() < 0.5
            applies &= x[column] > cut if is_above else x[column] < -cut
        margins[applies] += laws.choice([-1, 1]) * 2.5 / rank**0.2
    return pa.table(_numbers(x) | {"y": (random.random(rows) < expit(margins)).astype(np.int8)})


def categories(rows, seed):
    """Long-tailed categories, each with an effect of its own and one on the slope of a number."""
    laws = np.random.default_rng(1)
    random = np.random.default_rng(seed + 1)
    x = random.standard_normal((len(CATEGORY_SIZES), rows), np.float32)
    margins = np.sin(2 * x[0]) * x[1] / 2 - 2
    columns = _numbers(x)
    for place, size in enumerate(CATEGORY_SIZES):
        codes = (size * random.random(rows) ** 3).astype(int)
        margins += laws.normal(0, 0.5, size)[codes] + laws.normal(0, 0.25, size)[codes] * x[place]
        words = pa.array(codes).cast(pa.string())
        columns[f"kind{place}"] = pc.binary_join_element_wise("k", words, "")
    return pa.table(columns | {"y": (random.random(rows) < expit(margins)).astype(np.int8)})


def ridges(rows, seed):
    """A regression: a sum of many smooth bumps and sharp steps, each in two columns, and noise."""
    laws = np.random.default_rng(2)
    random = np.random.default_rng(seed + 1)
    x = random.standard_normal((24, rows), np.float32)
    y = random.standard_normal(rows)
    for rank in range(1, 121):
        first, second = laws.choice(len(x), 2, replace=False)
        bump = np.exp(-((x[first] - np.float32(laws.normal())) ** 2))
        y += laws.normal(0, 4) / rank**0.4 * bump * (x[second] > laws.normal())
    return pa.table(_numbers(x) | {"y": y})

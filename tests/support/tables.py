"""Small made-up tables for the tests of training."""

import numpy as np
import pandas as pd


def mixed_table(rows=1200, seed=0, positives=0.25, signal=1.0):
    """Numbers, missing values, a few categories and many, and a label `y` that follows them."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 4)), columns=["a", "b", "c", "d"])
    frame["amount"] = random.lognormal(3, 1, rows) * random.choice([1, -1], rows, p=[0.95, 0.05])
    colour = random.integers(4, size=rows)
    shop = random.integers(80, size=rows)
    margin = (
        signal * (frame.a + frame.b * frame.c + (colour == 1) + np.sin(shop))
        + random.logistic(size=rows) / 2
    )
    frame["d"] = frame.d.mask(random.random(rows) < 0.1)
    frame["colour"] = pd.Series(np.array(["red", "green", "blue", "grey"])[colour]).mask(
        random.random(rows) < 0.05
    )
    frame["shop"] = [f"shop {number}" for number in shop]
    frame["y"] = (margin > np.quantile(margin, 1 - positives)).astype(int)
    return frame


def number_table(rows=600, seed=0, **options):
    return mixed_table(rows, seed, **options)[["a", "b", "c", "amount", "y"]]


def meta_train(folder):
    return pd.read_parquet(folder / "model" / "meta_train.parquet")

"""Seeded generators of made-up tables, for the demo, the tests and the benchmarks."""

from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa

# The share of purchases, the usual amount and the appeal to a thief, for each kind of merchant.
MERCHANTS = {
    "grocery": (0.34, 32, 0.3),
    "restaurant": (0.2, 24, 0.4),
    "fuel": (0.14, 45, 1.0),
    "clothing": (0.12, 60, 1.5),
    "pharmacy": (0.08, 18, 0.3),
    "electronics": (0.06, 170, 6.0),
    "travel": (0.04, 260, 4.0),
    "gift cards": (0.02, 50, 14.0),
}
COUNTRIES = ["GB", "FR", "DE", "ES", "US", "BR", "KR", "NG"]
FRAUD_RATE = 0.008


def card_transactions(
    first_day: date, days: int, per_day: int = 700, seed: int = 0
) -> pd.DataFrame:
    """Purchases in order of time. Thieves favour the night, the web, large amounts and places far from home."""
    cards, random = (
        np.random.default_rng(seed),
        np.random.default_rng([seed, first_day.toordinal()]),
    )
    habits, ages = cards.lognormal(0, 0.4, 3000), cards.integers(20, 4000, 3000)
    size = days * per_day
    is_fraud, card = random.random(size) < FRAUD_RATE, random.integers(len(habits), size=size)

    def either(honest: object, stolen: object) -> np.ndarray:
        """A thief passes for the owner in any one respect now and then."""
        return np.where(
            is_fraud & (random.random(size) < 0.8), np.asarray(stolen), np.asarray(honest)
        )

    shares, amounts, appeal = np.array(list(MERCHANTS.values())).T
    merchant = either(
        *(
            random.choice(len(shares), size, p=odds / odds.sum())
            for odds in (shares, shares * appeal)
        )
    )
    is_online = random.random(size) < either(0.25, 0.85)
    hour = either(random.normal(14.5, 4, size), random.normal(2, 3.5, size)) % 24
    seconds = (random.integers(days, size=size) * 24 + hour) * 3600
    frame = pd.DataFrame(
        {
            "time": pd.Timestamp(first_day) + pd.to_timedelta(seconds.astype(int), "s"),
            "card": [f"C{number:05}" for number in card],
            "amount": (
                amounts[merchant] * habits[card] * random.lognormal(either(0, 1.0), 0.6)
            ).round(2),
            "usual_amount": (45 * habits[card]).round(2),
            "merchant": np.array(list(MERCHANTS))[merchant],
            "channel": np.where(is_online, "online", random.choice(["chip", "contactless"], size)),
            "country": np.where(
                random.random(size) < either(0.06, 0.5),
                random.choice(COUNTRIES[1:], size),
                COUNTRIES[0],
            ),
            "km_from_home": np.where(
                is_online, np.nan, random.lognormal(either(1.5, 4.5), 1).round(1)
            ),
            "purchases_last_hour": random.poisson(either(0.2, 2.0)),
            "card_age_days": np.where(random.random(size) < 0.03, np.nan, ages[card]),
            "fraud": is_fraud.astype(int),
        }
    ).sort_values("time", kind="stable", ignore_index=True)
    frame.insert(0, "transaction", [f"T{first_day:%y%m%d}{number:07}" for number in range(size)])
    return frame


def segmented_tables(
    segments: int = 512, rows: tuple[int, ...] = (512, 512), columns: int = 255, seed: int = 0
) -> list[pa.Table]:
    """Tables with so many rows of each segment. A segment is a problem of its own, hidden among columns of noise."""
    from sklearn.datasets import make_classification

    random, total = np.random.default_rng(seed), sum(rows)
    x, y = np.empty((columns, segments, total)), np.empty((segments, total), np.int8)
    for segment in range(segments):
        useful = random.choice(columns, min(int(random.integers(33, 48)), columns), replace=False)
        shape = {
            "n_informative": len(useful),
            "n_redundant": 0,
            "n_clusters_per_class": 3,
            "flip_y": 0.05,
        }
        own, y[segment] = make_classification(
            total, len(useful), **shape, random_state=random.integers(2**31)
        )
        x[:, segment] = random.standard_normal((columns, total))
        x[useful, segment] = own.T
    tables = []
    for start, size in zip(np.cumsum([0, *rows]), rows, strict=False):
        order = random.permutation(segments * size)
        segment_of, row = order // size, start + order % size
        features = {f"x{index}": values[segment_of, row] for index, values in enumerate(x)}
        tables.append(
            pa.table(
                {
                    "id": start * segments + np.arange(len(order)),
                    "segment": segment_of,
                    **features,
                    "target": y[segment_of, row],
                }
            )
        )
    return tables

"""Seeded generators of made-up tables, for the demo, the tests and the benchmarks."""

from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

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
CARDS = 3000

RAW_CARDS = 250
TERMINALS = 120
USUAL_TERMINALS = 6  # of a card
THEFTS_PER_DAY = 1.5
DAYS_PER_BREACH = 6
BREACH_DAYS = 24


def card_transactions(
    first_day: date, days: int, per_day: int = 700, seed: int = 0
) -> pd.DataFrame:
    """Purchases in order of time. Thieves favour the night, the web, large sums and far places."""
    # The cards depend on the seed alone, so that tables of different days share them.
    card_random = np.random.default_rng(seed)
    spending = card_random.lognormal(0, 0.4, CARDS)  # as a multiple of the usual amount
    card_ages = card_random.integers(20, 4000, CARDS)

    random = np.random.default_rng([seed, first_day.toordinal()])
    size = days * per_day
    is_fraud = random.random(size) < FRAUD_RATE
    card = random.integers(CARDS, size=size)

    def either(honest: ArrayLike, stolen: ArrayLike) -> np.ndarray:
        """A thief passes for the owner in any one respect now and then."""
        stands_out = is_fraud & (random.random(size) < 0.8)
        return np.where(stands_out, stolen, honest)

    def draw_merchants(odds: np.ndarray) -> np.ndarray:
        return random.choice(len(MERCHANTS), size, p=odds / odds.sum())

    shares, usual_amounts, appeal = np.array(list(MERCHANTS.values())).T
    merchant = either(draw_merchants(shares), draw_merchants(shares * appeal))
    is_online = random.random(size) < either(0.25, 0.85)
    hour = either(random.normal(14.5, 4, size), random.normal(2, 3.5, size)) % 24
    seconds = (random.integers(days, size=size) * 24 + hour) * 3600
    amount = usual_amounts[merchant] * spending[card] * random.lognormal(either(0, 1.0), 0.6)
    channel = np.where(is_online, "online", random.choice(["chip", "contactless"], size))
    is_abroad = random.random(size) < either(0.06, 0.5)
    country = np.where(is_abroad, random.choice(COUNTRIES[1:], size), COUNTRIES[0])
    distance = random.lognormal(either(1.5, 4.5), 1)
    recent_purchases = random.poisson(either(0.2, 2.0))
    lacks_age = random.random(size) < 0.03

    columns = {
        "time": pd.Timestamp(first_day) + pd.to_timedelta(seconds.astype(int), "s"),
        "card": [f"C{number:05}" for number in card],
        "amount": amount.round(2),
        "usual_amount": (45 * spending[card]).round(2),
        "merchant": np.array(list(MERCHANTS))[merchant],
        "channel": channel,
        "country": country,
        "km_from_home": np.where(is_online, np.nan, distance.round(1)),
        "purchases_last_hour": recent_purchases,
        "card_age_days": np.where(lacks_age, np.nan, card_ages[card]),
        "fraud": is_fraud.astype(int),
    }
    frame = pd.DataFrame(columns).sort_values("time", kind="stable", ignore_index=True)
    frame.insert(0, "transaction", [f"T{first_day:%y%m%d}{number:07}" for number in range(size)])
    return frame


def _honest_purchases(random: np.random.Generator, days: int, per_day: int) -> pd.DataFrame:
    """Each card has its own usual amount and terminals. `day` is a time, in days from the start."""
    size = days * per_day
    card = random.integers(RAW_CARDS, size=size)
    usual_amounts = random.lognormal(3.4, 0.7, RAW_CARDS)
    usual_terminals = random.integers(TERMINALS, size=(RAW_CARDS, USUAL_TERMINALS))
    terminal = usual_terminals[card, random.integers(USUAL_TERMINALS, size=size)]
    is_away = random.random(size) < 0.1
    purchases = {
        "day": np.arange(size) // per_day + random.normal(14.5, 4.5, size) % 24 / 24,
        "card": card,
        "terminal": np.where(is_away, random.integers(TERMINALS, size=size), terminal),
        "amount": usual_amounts[card] * random.lognormal(0, 0.45, size),
        "fraud": False,
    }
    return pd.DataFrame(purchases)


def _thefts(random: np.random.Generator, honest: pd.DataFrame, days: int) -> pd.DataFrame:
    """A stolen card is used a few times within hours, anywhere, and for more than is usual."""
    last_honest = honest.sample(int(THEFTS_PER_DAY * days), random_state=random)
    thefts = last_honest.loc[last_honest.index.repeat(random.integers(2, 7, len(last_honest)))]
    size = len(thefts)
    return thefts.assign(
        day=thefts["day"] + random.exponential(0.15, size),
        terminal=random.integers(TERMINALS, size=size),
        amount=thefts["amount"] * random.lognormal(1.2, 0.4, size),
        fraud=True,
    )


def raw_transactions(
    first_day: date, days: int, per_day: int = 300, seed: int = 0
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Purchases in order of time, with no label, and the ids of those that were charged back.

    A fraud looks like any other row. Only the past of its card or its terminal gives it away.
    """
    random = np.random.default_rng(seed)
    honest = _honest_purchases(random, days, per_day)
    rows = pd.concat([honest, _thefts(random, honest, days)])
    rows = rows[rows["day"] < days].sort_values("day", ignore_index=True)
    for start in range(0, days, DAYS_PER_BREACH):
        is_at_terminal = rows["terminal"] == random.integers(TERMINALS)
        is_breached = is_at_terminal & rows["day"].between(start, start + BREACH_DAYS)
        rows["fraud"] |= is_breached & (random.random(len(rows)) < 0.7)

    seconds = (rows["day"] * 86_400).astype(int)
    columns = {
        "transaction": [f"T{number:07}" for number in rows.index],
        "time": pd.Timestamp(first_day) + pd.to_timedelta(seconds, "s"),
        "card": [f"C{number:04}" for number in rows["card"]],
        "terminal": [f"M{number:03}" for number in rows["terminal"]],
        "amount": rows["amount"].round(2),
    }
    transactions = pd.DataFrame(columns)
    return transactions, transactions.loc[rows["fraud"], ["transaction"]]


def _segment(random: np.random.Generator, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Features of shape (columns, rows), of which some 40 matter, and a label for each row."""
    from sklearn.datasets import make_classification

    useful_count = min(int(random.integers(33, 48)), columns)
    useful = random.choice(columns, useful_count, replace=False)
    signal, labels = make_classification(
        n_samples=rows,
        n_features=useful_count,
        n_informative=useful_count,
        n_redundant=0,
        n_clusters_per_class=3,
        flip_y=0.05,
        random_state=random.integers(2**31),
    )
    features = random.standard_normal((columns, rows))
    features[useful] = signal.T
    return features, labels


def segmented_tables(
    segments: int = 512, rows: tuple[int, ...] = (512, 512), columns: int = 255, seed: int = 0
) -> list[pa.Table]:
    """A table for each entry of `rows`, with so many rows of each segment.

    A segment is a problem of its own, hidden among columns of noise.
    """
    random = np.random.default_rng(seed)
    features = np.empty((columns, segments, sum(rows)))
    labels = np.empty((segments, sum(rows)), np.int8)
    for segment in range(segments):
        features[:, segment], labels[segment] = _segment(random, sum(rows), columns)

    tables = []
    start = 0  # the first row of each segment that no table has taken
    for size in rows:
        order = random.permutation(segments * size)
        segment_of_row = order // size
        row_in_segment = start + order % size
        ids = start * segments + np.arange(len(order))
        table: dict[str, np.ndarray] = {"id": ids, "segment": segment_of_row}
        for index, values in enumerate(features):
            table[f"x{index}"] = values[segment_of_row, row_in_segment]
        table["target"] = labels[segment_of_row, row_in_segment]
        tables.append(pa.table(table))
        start += size
    return tables

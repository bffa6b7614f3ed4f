"""What history gains on public tables, from raw rows and through the commands."""

import shutil

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.harness import DATA, STACKING, print_table, run
from benchmarks.history_tables import FOLDER, LIGHT_RECIPE

HANDBOOK = DATA / "handbook"
HANDBOOK_ROLES = [
    *("--target", "TX_FRAUD", "--id", "TRANSACTION_ID"),
    *("--time", "TX_DATETIME", "--gap", "7d"),
]
HANDBOOK_ENTITIES = ["--entity", "CUSTOMER_ID", "--entity", "TERMINAL_ID"]
EVENTS = {  # the target, the time, the gap and the entities
    "bitcoin_otc": ("distrust", "time", "1d", ["rater", "ratee"]),
    "ecommerce": ("class", "purchase_time", "7d", ["device_id"]),
}
CARDS_A_DAY = 100


def card_precision(test):
    """The book's measure: frauds among each day's top cards, leaving out those caught before."""
    caught = set()
    shares = []
    for _, rows in test.groupby(test.TX_DATETIME.dt.date):
        cards = rows[~rows.CUSTOMER_ID.isin(caught)].groupby("CUSTOMER_ID")[["score", "TX_FRAUD"]]
        top = cards.max().nlargest(CARDS_A_DAY, "score")
        shares.append(top.TX_FRAUD.mean())
        caught |= set(top.index[top.TX_FRAUD == 1])
    return np.mean(shares)


def _measures(labels, scores):
    return [
        f"{measure(labels, scores):.3f}" for measure in (average_precision_score, roc_auc_score)
    ]


def _train_and_score(training, scoring):
    """Each is a table and its flags. Gives the scores."""
    model = FOLDER / "model"
    out = FOLDER / "scores"
    shutil.rmtree(out, ignore_errors=True)
    run(*STACKING, "train", *training, "--checkpoints", "none", "--out", model)
    run(*STACKING, "score", model, *scoring, "--out", out)
    return pd.read_parquet(out)


def _handbook_days(first, last):
    folder = FOLDER / f"handbook-{first}-{last}"
    folder.mkdir(exist_ok=True)
    for day in pd.date_range(first, last):
        shutil.copyfile(
            HANDBOOK / "raw" / f"{day.date()}.parquet", folder / f"{day.date()}.parquet"
        )
    return folder


def handbook(first_day, flags, with_earlier_days=True):
    labels = "--labels", HANDBOOK / "chargebacks.csv"
    history = "--history", HANDBOOK / "raw"
    training = [_handbook_days(first_day, "2018-07-31"), *HANDBOOK_ROLES, *HANDBOOK_ENTITIES]
    if with_earlier_days:
        training += history
    scoring = [_handbook_days("2018-08-08", "2018-08-14"), *history, *labels]
    scores = _train_and_score([*training, *labels, *flags], scoring)
    test = pd.read_parquet(HANDBOOK / "test.parquet").merge(scores[["TRANSACTION_ID", "score"]])
    return [*_measures(test.TX_FRAUD, test.score), f"{card_precision(test):.3f}"]


def events(name, flags, entities=None):
    """The entity "noise" is a further column, which says nothing. No entity, no history."""
    target, time, gap, usual_entities = EVENTS[name]
    entities = usual_entities if entities is None else entities
    random = np.random.default_rng(0)
    for part in ("train", "test"):
        rows = pd.read_parquet(DATA / "events" / name / f"{part}.parquet")
        if "noise" in entities:
            rows["noise"] = random.integers(1000, size=len(rows))
        rows.to_parquet(FOLDER / f"{part}.parquet")
    training = [FOLDER / "train.parquet", "--target", target, "--id", "id", "--time", time]
    training += ["--gap", gap, *flags]
    for entity in entities:
        training += ["--entity", entity]
    for unused in sorted(set(usual_entities) - set(entities)):
        training += ["--drop", unused]
    scoring = [FOLDER / "test.parquet"]
    if entities:
        scoring += ["--history", FOLDER / "train.parquet"]
    test = rows.merge(_train_and_score(training, scoring)[["id", "score"]])
    return [*_measures(test[target], test.score), ""]


def cases(flags):
    yield ["handbook, the book's week", *handbook("2018-07-25", flags)]
    yield ["the same, with no earlier days", *handbook("2018-07-25", flags, False)]
    as_categories = [*flags, "--categorical", "CUSTOMER_ID", "--categorical", "TERMINAL_ID"]
    yield [
        "the same, with the entities as categories",
        *handbook("2018-07-25", as_categories, False),
    ]
    yield ["handbook, seven weeks", *handbook("2018-06-13", flags)]
    for name, (*_, entities) in EVENTS.items():
        yield [name, *events(name, flags)]
        yield ["the same, and a meaningless entity", *events(name, flags, [*entities, "noise"])]
        yield ["with only a meaningless entity", *events(name, flags, ["noise"])]
        yield ["with no history", *events(name, flags, [])]


def main(scale=1.0):
    """The tables cannot be cut, so below a scale of 1 the recipe is one small learner."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    flags = []
    if scale < 1:
        (FOLDER / "light.toml").write_text(LIGHT_RECIPE)
        flags = ["--recipe", FOLDER / "light.toml"]
    print_table(["", "average precision", "ROC AUC", "card precision@100"], cases(flags))

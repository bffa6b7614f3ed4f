"""A review of 100 million scored rows, on two workers of 2 GiB each.

`python -m benchmarks.review ROWS [NIGHTS]` runs another size.
"""

import json
import sys
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import stacking
from benchmarks.harness import STACKING, WORK, print_table, run
from stacking.simulation import card_transactions

ROWS = 100_000_000
NIGHTS = 100
FIRST_NIGHT = date(2025, 2, 1)
ALERTS = 100
MERCHANTS = 50_000
LIMITS = ["--workers", 2, "--memory-limit", "2GiB"]
LINEAR = {"folds": {"count": 2}, "learners": [{"learner": "logistic"}]}


def real_manifest(folder):
    """Of a small night that was really scored. The simulated nights copy it."""
    history = card_transactions(date(2025, 1, 1), 20, per_day=300)
    roles = {"id": "transaction", "time": "time", "gap": "3d", "drop": "card"}
    stacking.train(history, "fraud", folder / "model", recipe=LINEAR, **roles)
    night = card_transactions(FIRST_NIGHT, 1, per_day=300)
    stacking.score(folder / "model", night, folder / "sample")
    return json.loads((folder / "sample" / "_manifest.json").read_text())


def one_night(rows, threshold):
    """The scores, and the rows that are fraud. Each is fraud as often as its score says."""
    random = np.random.default_rng(0)
    scores = 1 / (1 + np.exp(-random.normal(-7.5, 2.2, rows)))
    columns = {
        "card": random.integers(2 * rows, size=rows),
        "amount": random.lognormal(3.5, 1, rows).round(2),
        "merchant": (MERCHANTS * random.random(rows) ** 4).astype(np.int32),
        "score": scores,
        "prediction": (scores >= threshold).astype(np.int8),
    }
    return pd.DataFrame(columns), random.random(rows) < scores


def simulate(folder, rows, nights):
    """Writes `scores`, `chargebacks.parquet` and `labels`. Nights differ in their ids alone."""
    manifest = real_manifest(folder)
    size = rows // nights
    night, is_fraud = one_night(size, manifest["threshold"])
    alerted = night.nlargest(10 * ALERTS, "score").drop_duplicates("card").index[:ALERTS]
    columns = pa.Table.from_pandas(night, preserve_index=False).replace_schema_metadata()
    manifest["files"] = ["part-000000.parquet", "_alerts.parquet"]
    manifest["options"] = {"keep": ["amount", "merchant"], "alerts": ALERTS, "per": "card"}
    manifest["rows"] |= {"read": size, "scored": size}
    manifest["rows"]["predicted_positive"] = int(night.prediction.sum())
    plain = {"use_dictionary": False, "compression": None, "write_statistics": False}
    (folder / "labels").mkdir(exist_ok=True)
    frauds = []
    for index in range(nights):
        day = str(FIRST_NIGHT + timedelta(index))
        ids = np.arange(size) + index * size
        out = folder / "scores" / f"date={day}"
        out.mkdir(parents=True, exist_ok=True)
        scores = columns.add_column(0, "transaction", pa.array(ids))
        pq.write_table(scores, out / "part-000000.parquet", **plain)
        pq.write_table(pa.table({"transaction": ids[alerted]}), out / "_alerts.parquet")
        (out / "_manifest.json").write_text(json.dumps(manifest | {"date": day}))
        labels = pa.table({"transaction": ids, "fraud": is_fraud})
        pq.write_table(labels, folder / "labels" / f"{day}.parquet", **plain)
        frauds.append(ids[is_fraud])
    chargebacks = pa.table({"transaction": np.concatenate(frauds)})
    pq.write_table(chargebacks, folder / "chargebacks.parquet")


def main(rows=ROWS, nights=NIGHTS):
    folder = WORK / f"review-{rows}-{nights}"
    if not (folder / "chargebacks.parquet").exists():
        simulate(folder, rows, nights)
    as_of = FIRST_NIGHT + timedelta(nights + 3)
    listed = ["--labels", folder / "chargebacks.parquet", "--as-of", as_of]
    cases = {
        "a list of chargebacks": listed,
        "the same, by merchant and by amount": [*listed, "--by", "merchant", "--by", "amount"],
        "a label for every row": [folder / "labels"],
    }

    def measure(name):
        flags = ["--amount", "amount", "--out", folder / "review.html", "--json", *LIMITS]
        done = run(*STACKING, "evaluate", folder / "scores", *cases[name], *flags)
        assert done.json()["rows"] == rows // nights * nights
        figures = [f"{figure:.0f}" for figure in (done.seconds, done.driver_mib, done.worker_mib)]
        return [f"{rows:,}", name, *figures, done.processes]

    print_table(
        ["rows", "labels", "seconds", "driver, peak MiB", "worker, peak MiB", "processes started"],
        map(measure, cases),
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""What the default recipe's screen changes on the test rows of each public binary table."""

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

import stacking
from benchmarks.harness import STACKING, WORK, print_table, run
from benchmarks.tables import TABLES

TOP_SHARE = 0.005


def changes(model, rows, is_positive):
    """The share passed, the changes in two metrics, and the changed share of the top rows."""
    served = stacking.load(model).predict_proba(rows)[:, 1]
    exact = stacking.load(model, exact=True).predict_proba(rows)[:, 1]
    top = max(int(len(rows) * TOP_SHARE), 1)
    is_kept = np.isin(*(np.argsort(-scores, kind="stable")[:top] for scores in (exact, served)))
    return (
        np.isclose(served, exact, rtol=1e-5, atol=0).mean(),
        average_precision_score(is_positive, served) - average_precision_score(is_positive, exact),
        roc_auc_score(is_positive, served) - roc_auc_score(is_positive, exact),
        1 - is_kept.mean(),
    )


def measured(table):
    model = WORK / "screen" / table.name
    run(*STACKING, "train", table.path("train"), *table.flags(), "--out", model)
    rows = pd.read_parquet(table.path("test"))
    passed, precision, auc, top = changes(model, rows, rows[table.target] == table.positive)
    return table.name, f"{passed:.1%}", f"{precision:+.4f}", f"{auc:+.4f}", f"{top:.1%}"


def main():
    print_table(
        ["table", "rows passed", "average precision", "ROC AUC", "changed, of the top 0.5%"],
        (measured(table) for table in TABLES if table.task == "binary"),
    )

"""The public tables, what their columns mean, and columns for simulated ones."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.harness import DATA, WORK

# Drawn rows lack rare values, repeat where all numbers are whole, and have noise that blurs ties.
DRAWN_FLAGS = ["--accept", "constant", "--accept", "duplicates", "--accept", "misaligned"]
GROUP_ROWS = 250_000
CARDS = 950_000
NOTES = [
    f"Order {number} was placed online and sent to the address that the customer last gave. "
    * (1 + number % 3)
    for number in range(1000)
]


def _numbered(prefix, numbers):
    digits = pc.utf8_lpad(pa.array(numbers).cast(pa.string()), 12, "0")
    return pc.binary_join_element_wise(prefix, digits, "-")


def delivery_columns(first_row, rows, random):
    """What real tables have beside numbers: a string id, a card, a rising time and free text."""
    numbers = first_row + np.arange(rows)
    notes = pa.DictionaryArray.from_arrays(random.integers(len(NOTES), size=rows), NOTES)
    return {
        "id": _numbered("tx", numbers),
        "card": _numbered("card", random.integers(CARDS, size=rows)),
        "booked": pa.array(np.datetime64("2024-01-01", "ms") + 250 * numbers),
        "note": notes.cast(pa.string()),
    }


@dataclass(frozen=True)
class PublicTable:
    name: str
    target: str
    task: str = "binary"
    positive: object = 1
    id: tuple = ()
    drop: tuple = ()
    categorical: tuple = ()

    def path(self, part):
        return DATA / self.name / f"{part}.parquet"

    def drawn(self, count):
        """A file of test rows drawn again and again. Noise on the fractions keeps them apart."""
        if not (path := WORK / "drawn" / f"{self.name}-{count}.parquet").exists():
            path.parent.mkdir(exist_ok=True)
            test, random = pd.read_parquet(self.path("test")), np.random.default_rng(0)
            fractions = [name for name in test.select_dtypes(float) if (test[name] % 1 > 0).any()]
            schema = pa.Schema.from_pandas(test, preserve_index=False)
            with pq.ParquetWriter(
                path, schema, use_dictionary=list(test.columns.drop(fractions))
            ) as writer:
                for start in range(0, count, GROUP_ROWS):
                    rows = test.sample(
                        min(GROUP_ROWS, count - start), replace=True, random_state=random
                    )
                    rows[fractions] *= 1 + random.normal(size=(len(rows), 1)) / 100
                    writer.write_table(pa.Table.from_pandas(rows, schema, preserve_index=False))
        return path

    def flags(self):
        flags = ["--target", self.target]
        if self.task == "binary":
            flags += ["--positive", str(self.positive)]
        for flag in ("id", "drop", "categorical"):
            flags += [word for column in getattr(self, flag) for word in (f"--{flag}", column)]
        return flags


AMAZON_COLUMNS = (
    "RESOURCE", "MGR_ID", "ROLE_ROLLUP_1", "ROLE_ROLLUP_2", "ROLE_DEPTNAME",
    "ROLE_TITLE", "ROLE_FAMILY_DESC", "ROLE_FAMILY", "ROLE_CODE",
)  # fmt: skip
TABLES = [
    PublicTable("creditcard", "Class", drop=("Time",)),
    PublicTable(
        "handbook",
        "TX_FRAUD",
        id=("TRANSACTION_ID",),
        drop=("TX_DATETIME", "CUSTOMER_ID", "TERMINAL_ID"),
    ),
    PublicTable("santander", "TARGET", id=("ID",)),
    PublicTable("adult", "income", positive=">50K"),
    PublicTable("bank", "y", positive="yes"),
    PublicTable("amazon", "ACTION", positive=0, categorical=AMAZON_COLUMNS),
    PublicTable("forest", "Cover_Type", task="multiclass", id=("Id",)),
    PublicTable("housing", "median_house_value", task="regression"),
]

"""The public tables, and what their columns mean."""

from dataclasses import dataclass

from benchmarks.harness import DATA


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
    PublicTable("handbook", "TX_FRAUD", id=("TRANSACTION_ID",), drop=("TX_DATETIME", "CUSTOMER_ID", "TERMINAL_ID")),
    PublicTable("santander", "TARGET", id=("ID",)),
    PublicTable("adult", "income", positive=">50K"),
    PublicTable("bank", "y", positive="yes"),
    PublicTable("amazon", "ACTION", positive=0, categorical=AMAZON_COLUMNS),
    PublicTable("forest", "Cover_Type", task="multiclass", id=("Id",)),
    PublicTable("housing", "median_house_value", task="regression"),
]

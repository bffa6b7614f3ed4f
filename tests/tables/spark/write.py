"""Write the files beside this one, with Spark's own bytes. It needs pyspark and Java."""

import shutil
import tempfile
from pathlib import Path

from pyspark.sql import SparkSession

ROWS = """
SELECT
    id,
    CAST(IF(id % 2 = 0, '9999-12-31 23:59:59', '2024-03-01 10:30:00') AS TIMESTAMP) AS valid_to,
    CAST(id + 0.25 AS DECIMAL(9, 2)) AS small,
    CAST(id + 0.25 AS DECIMAL(18, 2)) AS medium,
    CAST(id + 0.25 AS DECIMAL(38, 9)) AS large,
    CAST(IF(id % 3 = 0, 'Zürich', 'Bern') AS BINARY) AS city,
    UNHEX(MD5(CAST(id AS STRING))) AS digest,
    IF(id % 4 = 0, 'TV 55", black', 'C:\\\\temp') AS note,
    CAST(id % 2 AS INT) AS y
FROM range(0, 60, 1, 1)
"""


def save(writer, kind, name):
    with tempfile.TemporaryDirectory() as folder:
        writer.format(kind).save(f"{folder}/table")
        [part] = Path(folder, "table").glob("part-*")
        shutil.copyfile(part, Path(__file__).parent / name)


def main():
    spark = (
        SparkSession.builder.master("local[1]")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .config("spark.sql.session.timeZone", "UTC")
        .getOrCreate()
    )
    rows = spark.sql(ROWS)
    save(rows.write, "parquet", "default.parquet")
    save(rows.select("id", "note", "y").write.option("header", True), "csv", "default.csv")
    spark.conf.set("spark.sql.parquet.writeLegacyFormat", "true")  # as Hive and Impala write
    save(rows.write, "parquet", "legacy.parquet")
    spark.stop()


if __name__ == "__main__":
    main()

"""The scoring job: partitions to parquet, with alerts, reasons and drift; and judging scores later."""

"""Read parquet files in bounded memory."""

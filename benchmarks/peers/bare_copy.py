"""Read a parquet file and write one of its columns: the least that scoring it could take."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq


def copy_column(path, out, group):
    rows = pq.ParquetFile(path).read_row_group(group, use_threads=False)
    pq.write_table(rows.select([1]), out / f"{group}.parquet", use_dictionary=False)


if __name__ == "__main__":
    path, out = map(Path, sys.argv[1:])
    out.mkdir(exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(partial(copy_column, path, out), range(pq.ParquetFile(path).num_row_groups)))

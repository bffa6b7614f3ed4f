"""Run a job beside a worker, for `dask-submit`."""

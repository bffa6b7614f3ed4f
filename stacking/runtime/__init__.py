"""The Dask side: connecting, checkpoints and submitting."""

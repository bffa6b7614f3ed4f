"""Fit a small booster to a finished stack, to serve in front of it or in its place."""

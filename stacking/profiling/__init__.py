"""Describe a table before training."""

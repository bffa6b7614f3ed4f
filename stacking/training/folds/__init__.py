"""One class for each kind of folds.

A row's fold follows from its place in the table, not from the partitions.
"""

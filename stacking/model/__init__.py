"""A fitted stack as plain arrays, its file format, and the kernels that score it.

Every matrix in the package has the shape (columns, rows): a column is contiguous, as in Arrow.
"""

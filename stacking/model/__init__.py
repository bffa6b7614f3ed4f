"""A fitted stack as plain arrays, its file format, and the kernels that score it.

Every matrix in the package has the shape (columns, rows): a column is contiguous, as it is in Arrow.
"""

# A record class is known to the file format once its module is imported.
from stacking.model import gaussians, kernel, layers, neighbours, opaque, stack, transforms, trees

__all__ = ["gaussians", "kernel", "layers", "neighbours", "opaque", "stack", "transforms", "trees"]

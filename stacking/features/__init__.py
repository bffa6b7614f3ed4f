"""From a table to a matrix: the roles of its columns, and each kind of feature."""

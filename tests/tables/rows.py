"""A table's rows, as they are read."""

from tests.support.reading import batches_of, opened


def rows_of(table, **formats):
    batches = batches_of(opened(table, **formats))
    assert not any(batch.broken for batch in batches)
    return [row for batch in batches for row in batch.table.to_pylist()]

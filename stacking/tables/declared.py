"""Columns that their frame or file declares to be categories, which a field's metadata records."""

import pyarrow as pa

_CATEGORY = {b"stacking.declared": b"category"}


def as_category(column: pa.Field) -> pa.Field:
    return column.with_metadata(_CATEGORY)


def is_declared_category(column: pa.Field) -> bool:
    return bool(column.metadata == _CATEGORY)


def with_declarations(plain: pa.Schema, stored: pa.Schema) -> pa.Schema:
    """Mark the columns of `plain` that `stored` has as dictionaries, or as categories of pandas.

    Parquet gives a category of integers back as integers, so only pandas' own notes tell.
    """
    notes = (stored.pandas_metadata or {}).get("columns", [])
    names = {note.get("field_name") for note in notes if note.get("pandas_type") == "categorical"}
    names |= {
        column.name
        for column in stored
        if pa.types.is_dictionary(column.type) or is_declared_category(column)
    }
    return pa.schema(as_category(column) if column.name in names else column for column in plain)

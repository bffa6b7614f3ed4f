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
    names |= {column.name for column in stored if pa.types.is_dictionary(column.type)}
    return pa.schema(as_category(column) if column.name in names else column for column in plain)


def declared_as_in(frame: object, table: pa.Table) -> pa.Table:
    """Mark the columns of `table` that are categories in the frame which it was made from."""
    if isinstance(frame, pa.Table):
        declared = [pa.types.is_dictionary(kind) for kind in frame.schema.types]
    else:
        declared = [str(dtype) == "category" for dtype in getattr(frame, "dtypes", ())]
    schema = table.schema
    for place, is_category in enumerate(declared):
        if is_category:
            schema = schema.set(place, as_category(schema.field(place)))
    return pa.table(table.columns, schema=schema)

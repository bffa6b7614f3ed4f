"""The rows that cannot be read, which are set aside with a reason."""

from collections.abc import Mapping

import pyarrow as pa

from stacking.tables.batch import Batch

REJECTED = pa.schema(
    {
        "file": pa.string(),
        "row": pa.int64(),
        "id": pa.string(),
        "reason": pa.string(),
        "line": pa.string(),
    }
)


def rejected_rows(batch: Batch, unreadable: Mapping[int, str], ids: list[str]) -> pa.Table:
    """Rows with an unreadable cell (the reason, by row), and then lines that are not rows."""
    rows = sorted(unreadable)
    id_cells = [batch.column(name).take(pa.array(rows, pa.int64())).to_pylist() for name in ids]
    rejected = []
    for place, row in enumerate(rows):
        file, number = batch.locate(row)
        row_id = ",".join(str(cells[place]) for cells in id_cells) or None
        rejected.append({"file": file, "row": number, "id": row_id, "reason": unreadable[row]})
    for line in batch.broken:
        rejected.append({"file": line.file, "reason": line.reason, "line": line.text})
    return pa.Table.from_pylist(rejected, schema=REJECTED)


def describe_first(rejected: pa.Table) -> str:
    [first] = rejected.slice(0, 1).to_pylist()
    where = f"row {first['row']}" if first["row"] else repr(first["line"][:60])
    return f"{first['file']}, {where}: {first['reason']}"

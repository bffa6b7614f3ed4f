"""Checks on the delivery as a whole: its size, its copies, and whether it is the day's own."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta

import numpy as np

from stacking.model.records import Array
from stacking.scoring.checks import Finding
from stacking.scoring.evidence import SKETCHED_ROWS, RowSketch
from stacking.scoring.manifest import RowCounts
from stacking.storage.publishing import MANIFEST, read_manifest
from stacking.tables.parsing.dates import DAY, iso

FEWEST_DISTINCT_ROWS = 30  # with fewer, chance could give each an even count
FEWEST_COPIED_IDS = 10
MOST_COPIED_IDS = 0.2
NEARLY_ALL = 0.9
MOST_OUTSIDE_DAY = 0.6  # a day that is cut in another zone has up to 14 of its hours outside
LEAST_OF_PUBLISHED = 0.5
NEIGHBOURS = (-1, 1, -2, 2, -3, 3)  # days, to reach across a weekend


def check_counts(rows: RowCounts, min_rows: int, max_rejected: float) -> Iterator[Finding]:
    if not rows["read"]:
        yield Finding(check="empty", finding="It has no rows.")
    elif rows["rejected"] > max_rejected * rows["read"]:
        yield Finding(
            check="rejected",
            finding=f"{rows['rejected']:,} of {rows['read']:,} rows cannot be read, "
            f"which is over {100 * max_rejected:g}% (--max-rejected).",
        )
    if min_rows > max(rows["scored"], 1):
        yield Finding(
            check="min-rows",
            finding=f"It has {rows['scored']:,} rows, fewer than --min-rows {min_rows}.",
        )


def check_copies(sketch: RowSketch, has_ids: bool) -> Iterator[Finding]:
    """Rows with no id may be alike by nature, but not nearly all of them in pairs, say."""
    copies = sketch.copies
    is_copied = copies > 1
    if has_ids:
        is_broken = is_copied.sum() >= max(FEWEST_COPIED_IDS, MOST_COPIED_IDS * len(copies))
    else:
        is_broken = len(copies) >= FEWEST_DISTINCT_ROWS and any(
            np.mean(copies % times == 0) >= NEARLY_ALL for times in {2, max(copies.min(), 2)}
        )
    if is_broken:
        yield Finding(
            check="duplicates",
            finding=f"About {is_copied.mean():.0%} of its rows are there more than once. "
            "Was it delivered twice?",
        )


def check_day(times: Array, column: str | None, day: str) -> Iterator[Finding]:
    times = times[np.isfinite(times)]
    start = datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp()
    for side, is_outside in (("before", times < start), ("after", times >= start + DAY)):
        if is_outside.sum() > MOST_OUTSIDE_DAY * len(times):
            yield Finding(
                check="wrong-day",
                finding=f"By column {column!r}, {is_outside.mean():.0%} of its rows are from "
                f"{side} {day}, around {iso(np.median(times[is_outside]))}. "
                "Is it another day's table?",
            )


def check_replacement(rows: int, published_rows: int) -> Iterator[Finding]:
    if rows < LEAST_OF_PUBLISHED * published_rows:
        yield Finding(
            check="shrunk",
            finding=f"Its {rows:,} rows would replace the {published_rows:,} that are published "
            "for the day. Is the delivery whole?",
        )


def _is_part_of(sketch: RowSketch, other: RowSketch) -> bool:
    """Counts must match too, since a table of few distinct rows has them all on every day."""
    rows = set(zip(sketch.hashes.tolist(), sketch.copies.tolist(), strict=True))
    if len(other.hashes) == SKETCHED_ROWS:  # it says nothing of higher hashes
        rows = {row for row in rows if row[0] <= int(other.hashes[-1])}
    shared = rows.intersection(zip(other.hashes.tolist(), other.copies.tolist(), strict=True))
    return len(shared) >= max(FEWEST_COPIED_IDS, NEARLY_ALL * len(rows))


def check_neighbours(sketch: RowSketch, out: str, day: str) -> Iterator[Finding]:
    """`out` is the day's own folder, which the other days lie beside."""
    for offset in NEIGHBOURS:
        neighbour = date.fromisoformat(day) + timedelta(offset)
        manifest = read_manifest(f"{out.rpartition('/')[0]}/date={neighbour}/{MANIFEST}") or {}
        if _is_part_of(sketch, RowSketch.from_text(manifest.get("row_sketch", ""))):
            yield Finding(
                check="repeated-day",
                finding=f"Its rows are those that were published for {neighbour}. "
                "Is it that day's table under a new name?",
            )
            return

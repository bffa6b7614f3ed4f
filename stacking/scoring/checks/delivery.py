"""Checks on the delivery as a whole: its size, its copies, and whether it is the day's own."""

from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime, timedelta
from typing import cast

import numpy as np

from stacking.model.records import Array
from stacking.scoring.checks import Finding
from stacking.scoring.evidence import SKETCHED_ROWS, Evidence, RowSketch
from stacking.scoring.manifest import Published, RowCounts
from stacking.storage.files import filesystem
from stacking.storage.publishing import MANIFEST, read_manifest
from stacking.tables.parsing.dates import DAY, iso

FEWEST_DISTINCT_ROWS = 30  # with fewer, chance could give each an even count
FEWEST_COPIED_IDS = 10
MOST_COPIED_IDS = 0.2
NEARLY_ALL = 0.9
MOST_OUTSIDE_DAY = 0.6  # a day that is cut in another zone has up to 14 of its hours outside
LEAST_OF_PUBLISHED = 0.5
LONGEST_DAY = DAY + 3600  # when summer time ends
LEAST_IN_ONE_DAY = 0.7  # some rows arrive late
FEWEST_TIMES = 50
LEAST_REPEATED = 0.97  # a daily table of accounts may change in few of its rows
NEIGHBOURS = (-1, 1, -2, 2, -3, 3, -7)  # days, to reach across a weekend and to the same weekday
FEWEST_NEIGHBOURS = 2
LEAST_OF_NEIGHBOURS = 0.1  # a holiday is quiet too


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


def _is_multiplied(copies: Array) -> bool:
    """Rows may be alike by nature, but not nearly all of them in pairs, say."""
    return len(copies) >= FEWEST_DISTINCT_ROWS and any(
        np.mean(copies % times == 0) >= NEARLY_ALL for times in {2, max(copies.min(), 2)}
    )


def check_copies(evidence: Evidence, has_ids: bool) -> Iterator[Finding]:
    exact = evidence.exact_sketch.copies
    most_copied = max(FEWEST_COPIED_IDS, MOST_COPIED_IDS * len(exact))
    if (has_ids and np.sum(exact > 1) >= most_copied) or _is_multiplied(exact):
        what = f"About {np.mean(exact > 1):.0%} of its rows are there more than once"
    elif _is_multiplied(evidence.sketch.copies):
        what = "Nearly all of its rows are there more than once, with another id or time"
    else:
        return
    yield Finding(check="duplicates", finding=f"{what}. Was it delivered twice?")


def _share_in_busiest_day(times: Array) -> float:
    """Whatever the hour at which that day starts."""
    times = np.sort(times)
    ends = np.searchsorted(times, times + LONGEST_DAY)
    return float((ends - np.arange(len(times))).max() / len(times))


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
            return
    if len(times) >= FEWEST_TIMES and _share_in_busiest_day(times) < LEAST_IN_ONE_DAY:
        yield Finding(
            check="wrong-day",
            finding=f"By column {column!r}, its rows run from {iso(times.min())} to "
            f"{iso(times.max())}. Does it hold other days beside {day}?",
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
    return len(shared) >= max(FEWEST_COPIED_IDS, LEAST_REPEATED * len(rows))


def _neighbours(day: str) -> list[str]:
    return [str(date.fromisoformat(day) + timedelta(offset)) for offset in NEIGHBOURS]


def published_neighbours(out: str, day: str) -> dict[str, Published]:
    """By day. `out` is the day's own folder, which the other days lie beside."""
    folder = out.rpartition("/")[0]
    return {
        neighbour: cast(Published, manifest)
        for neighbour in _neighbours(day)
        if (manifest := read_manifest(f"{folder}/date={neighbour}/{MANIFEST}"))
    }


def check_repeats(sketch: RowSketch, neighbours: Mapping[str, Published]) -> Iterator[Finding]:
    for day, manifest in neighbours.items():
        published = RowSketch.from_text(manifest.get("row_sketch", ""))
        if _is_part_of(sketch, published):
            finding = (
                f"Its rows are those that were published for {day}, whatever their ids and times. "
                "Is it that day's table under a new name?"
            )
        elif _is_part_of(published, sketch):
            finding = f"It also has the rows that were published for {day}. Does it hold two days?"
        else:
            continue
        yield Finding(check="repeated-day", finding=finding)
        return


def _check_size(size: int, others: list[int], unit: str) -> Iterator[Finding]:
    if len(others) >= FEWEST_NEIGHBOURS and size < LEAST_OF_NEIGHBOURS * min(others):
        yield Finding(
            check="shrunk",
            finding=f"It has {size:,} {unit}, and the smallest of the days around it has "
            f"{min(others):,}. Is the delivery whole?",
        )


def _input_bytes(template: str, day: str) -> int:
    """0 if that cannot be told."""
    system, path = filesystem(template.replace("{date}", day))
    try:
        return int(system.du(path))
    except (OSError, TypeError):  # a server may not give sizes
        return 0


def check_size(
    rows: int, neighbours: Mapping[str, Published], *, day: str, template: str | None, size: int
) -> Iterator[Finding]:
    """Against the days that are published or, where there are too few, the other days' inputs.

    `size` is that of the night's own input, in bytes.
    """
    published = [manifest["rows"]["read"] for manifest in neighbours.values()]
    if len(published) >= FEWEST_NEIGHBOURS:
        yield from _check_size(rows, published, "rows")
    elif template and size:
        sizes = [_input_bytes(template, neighbour) for neighbour in _neighbours(day)]
        yield from _check_size(size, list(filter(None, sizes)), "bytes")

"""Run the checks on a night that is scored and not yet published."""

from collections.abc import Iterator

from stacking.model.stack import Stack
from stacking.scoring.checks import Finding, delivery
from stacking.scoring.checks.clocks import check_clocks
from stacking.scoring.checks.columns import check_columns
from stacking.scoring.checks.mixups import check_mixups
from stacking.scoring.partitions import Scored


def check_rows(stack: Stack, scored: Scored) -> Iterator[Finding]:
    """Causes come before their symptoms: a swap also changes the scale of two columns."""
    assert stack.baseline is not None
    evidence = scored.evidence
    yield from delivery.check_copies(evidence.sketch, has_ids=bool(stack.schema.ids))
    yield from check_clocks(stack.schema, stack.baseline, evidence)
    yield from check_mixups(stack.schema.features, stack.baseline, evidence.sample.x)
    yield from check_columns(stack, scored.histograms, scored.unseen, evidence.sample.times)


def check_dated(
    scored: Scored,
    *,
    day: str,
    time: str | None,
    out: str,
    published_rows: int,
) -> Iterator[Finding]:
    """For a night of --date, whose folder `out` already holds `published_rows` scores."""
    yield from delivery.check_day(scored.evidence.sample.times, time, day)
    yield from delivery.check_neighbours(scored.evidence.sketch, out, day)
    yield from delivery.check_replacement(scored.counts.get("scored", 0), published_rows)

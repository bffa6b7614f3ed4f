"""Run the checks on a night that is scored and not yet published."""

from collections.abc import Iterator

from stacking.model.stack import Stack
from stacking.scoring.checks import Finding, delivery
from stacking.scoring.checks.clocks import check_clocks
from stacking.scoring.checks.columns import check_columns
from stacking.scoring.checks.digits import check_rounded
from stacking.scoring.checks.mixups import check_mixups
from stacking.scoring.checks.placeholders import find_placeholders
from stacking.scoring.checks.surge import check_surge
from stacking.scoring.manifest import Manifest, published_at
from stacking.scoring.options import ScoreOptions
from stacking.scoring.scored import Scored
from stacking.storage.publishing import Output


def check_rows(stack: Stack, scored: Scored) -> Iterator[Finding]:
    """Causes come before their symptoms: a swap also changes the scale of two columns."""
    assert stack.baseline is not None
    evidence = scored.evidence
    features = stack.schema.features
    sample = evidence.sample
    yield from check_rounded(evidence.rounded)
    yield from delivery.check_copies(evidence, has_ids=bool(stack.schema.ids))
    yield from check_clocks(stack.schema, stack.baseline, evidence)
    placeholders = find_placeholders(features, stack.baseline, sample.x)
    of_columns = [
        *placeholders.values(),
        *check_mixups(features, stack.baseline, sample.x, placeholders),
        *check_columns(stack, scored.histograms, scored.unseen, sample, placeholders),
    ]
    yield from of_columns or check_surge(
        stack,
        sample,
        rows=scored.counts.get("scored", 0),
        positives=scored.counts.get("predicted_positive", 0),
    )


def check_dated(
    scored: Scored, *, day: str, time: str | None, output: Output, template: str | None, size: int
) -> Iterator[Finding]:
    """For a night of --date. `time` is the column that says which day a row is of.

    `template` is the table's path with `{date}` in it, and `size` is the table's in bytes.
    """
    neighbours = delivery.published_neighbours(output.url, day)
    yield from delivery.check_day(scored.evidence.sample.times, time, day)
    yield from delivery.check_repeats(scored.evidence.sketch, neighbours)
    previous = published_at(output)
    if previous:
        rows = scored.counts.get("scored", 0)
        yield from delivery.check_replacement(rows, previous["rows"]["scored"])
    elif rows := scored.counts.get("read", 0):
        yield from delivery.check_size(rows, neighbours, day=day, template=template, size=size)


def failed_checks(manifest: Manifest, options: ScoreOptions) -> list[Finding]:
    """What is not accepted. The counts are judged here, since their limits are options too."""
    of_counts = delivery.check_counts(manifest["rows"], options.min_rows, options.max_rejected)
    findings = [*of_counts, *manifest["checks"]]
    return [finding for finding in findings if finding["check"] not in options.accept]

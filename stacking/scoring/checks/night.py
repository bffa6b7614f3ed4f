"""Run the checks on a night that is scored and not yet published."""

from collections.abc import Iterator

from stacking.model.stack import Stack
from stacking.scoring.checks import Finding, delivery
from stacking.scoring.checks.clocks import check_clocks
from stacking.scoring.checks.columns import check_columns
from stacking.scoring.checks.mixups import check_mixups
from stacking.scoring.manifest import Manifest, published_at
from stacking.scoring.options import ScoreOptions
from stacking.scoring.scored import Scored
from stacking.storage.publishing import Output


def check_rows(stack: Stack, scored: Scored) -> Iterator[Finding]:
    """Causes come before their symptoms: a swap also changes the scale of two columns."""
    assert stack.baseline is not None
    evidence = scored.evidence
    yield from delivery.check_copies(evidence.sketch, has_ids=bool(stack.schema.ids))
    yield from check_clocks(stack.schema, stack.baseline, evidence)
    yield from check_mixups(stack.schema.features, stack.baseline, evidence.sample.x)
    yield from check_columns(stack, scored.histograms, scored.unseen, evidence.sample.times)


def check_dated(scored: Scored, *, day: str, time: str | None, output: Output) -> Iterator[Finding]:
    """For a night of --date. `time` is the column that says which day a row is of."""
    yield from delivery.check_day(scored.evidence.sample.times, time, day)
    yield from delivery.check_neighbours(scored.evidence.sketch, output.url, day)
    previous = published_at(output)
    if previous:
        rows = scored.counts.get("scored", 0)
        yield from delivery.check_replacement(rows, previous["rows"]["scored"])


def failed_checks(manifest: Manifest, options: ScoreOptions) -> list[Finding]:
    """What is not accepted. The counts are judged here, since their limits are options too."""
    of_counts = delivery.check_counts(manifest["rows"], options.min_rows, options.max_rejected)
    findings = [*of_counts, *manifest["checks"]]
    return [finding for finding in findings if finding["check"] not in options.accept]

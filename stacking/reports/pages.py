"""HTML pages. Each is one file with no script, which asks nothing of the network."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, cast

from jinja2 import Environment, PackageLoader
from markupsafe import Markup

from stacking.reports import charts, views, wording
from stacking.reports.origin import origin_lines, recipe_text
from stacking.reports.review import Review
from stacking.reports.window_table import window_table
from stacking.version import __version__

if TYPE_CHECKING:
    from stacking.evaluation.result import Evaluation
    from stacking.training.origin import Origin


def _as_text(value: object) -> str:
    return value if isinstance(value, Markup) else wording.printable(value)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("stacking.reports", "."),
        autoescape=True,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"charts": charts, "views": views, "metric_names": wording.METRIC_NAMES}
    for function in (
        wording.number,
        wording.figure,
        wording.percent,
        wording.counted,
        wording.parameters,
        wording.score,
        wording.screen_sentence,
        wording.shortened,
        window_table,
    ):
        templates.filters[function.__name__] = function
    return templates


def opening(kind: str) -> str:
    """How every page of a kind starts, by which a job knows a file that it may replace."""
    generator = f'<meta name="generator" content="dask-stacking {kind}">'
    return f'<!doctype html>\n<html lang="en">\n{generator}\n'


def _render(kind: str, content: Mapping[str, object], **more: object) -> str:
    template = _templates().get_template(f"{kind}.html")
    return opening(kind) + template.render(content, version=__version__, **more)


def training_page(summary: Mapping[str, object]) -> str:
    parts = {"out of fold": summary["out_of_fold"], "test": summary["test"]}
    origin = cast("Origin", summary["origin"])
    return _render(
        "training",
        summary,
        parts={name: part for name, part in parts.items() if part},
        origin_lines=origin_lines(origin),
        recipe_text=recipe_text(origin),
    )


def night_page(manifest: Mapping[str, object], alerts: Sequence[Mapping[str, object]]) -> str:
    """`alerts` are the first rows of the alerts file. A failed job's manifest has "stopped"."""
    return _render("night", manifest, alerts=alerts)


def review_page(result: Mapping[str, object]) -> str:
    """Of what an evaluation returns."""
    return _render("review", result, review=Review(cast("Evaluation", result)))


def profile_page(profile: Mapping[str, object]) -> str:
    return _render("profile", profile)

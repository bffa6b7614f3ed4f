"""HTML pages. Each is one file with no script, which asks nothing of the network."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader
from markupsafe import Markup

import stacking
from stacking.reports import charts, views, wording


def _as_text(value: Any) -> Any:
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
        wording.shortened,
    ):
        templates.filters[function.__name__] = function
    return templates


def opening(kind: str) -> str:
    """How every page of a kind starts, by which a job knows a file that it may replace."""
    return f'<!doctype html>\n<html lang="en">\n<meta name="generator" content="dask-stacking {kind}">\n'


def _render(kind: str, content: dict[str, Any], **more: Any) -> str:
    return opening(kind) + _templates().get_template(f"{kind}.html").render(
        content, version=stacking.__version__, **more
    )


def training_page(summary: dict[str, Any]) -> str:
    parts = {"out of fold": summary["out_of_fold"], "test": summary["test"]}
    return _render("training", summary, parts={name: part for name, part in parts.items() if part})


def night_page(manifest: dict[str, Any], alerts: list[dict[str, Any]]) -> str:
    """`alerts` are the first rows of the alerts file. A manifest that has "stopped" is that of a failed job."""
    return _render("night", manifest, alerts=alerts)


def profile_page(profile: dict[str, Any]) -> str:
    return _render("profile", profile)

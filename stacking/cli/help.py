"""`--help`, with an example first and the options in sections."""

import inspect
import textwrap
from collections.abc import Sequence

import click

OWN_SECTION = "Options"
SECTIONS = {
    "What the columns mean": (
        "target id drop feature categorical number positive weight task monotone"
    ),
    "Time, history and labels": "time gap entity windows history labels label_time as_of",
    "Folds and fits": "recipe recipes segment group unlabeled seed time_limit checkpoints",
    "The threshold": "threshold review_cost miss_cost",
    "Alerts": "alerts per exclude cooldown reasons",
    "Checks": "min_rows max_rejected replace accept trust",
    "How the files are written (found by itself where that is clear)": (
        "delimiter encoding header skip_rows sheet decimal date_order date_format missing"
    ),
    "Where it runs": (
        "scheduler scheduler_file workers memory_limit dashboard timeout partition_rows"
    ),
}
SECTION_OF = {name: title for title, names in SECTIONS.items() for name in names.split()}


class Command(click.Command):
    def __init__(
        self, *arguments: object, example: str, checks: Sequence[str] = (), **settings: object
    ) -> None:
        super().__init__(*arguments, **settings)  # type: ignore[arg-type]
        self.example = inspect.cleandoc(example)
        self.checks = list(dict.fromkeys(checks))  # that its --accept takes

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Example"):
            for line in self.example.splitlines():
                formatter.write(f"  {line}\n")
        sections: dict[str, list[tuple[str, str]]] = {
            title: [] for title in (OWN_SECTION, *SECTIONS)
        }
        for option in self.get_params(context):
            if isinstance(option, click.Option) and (record := option.get_help_record(context)):
                sections[SECTION_OF.get(str(option.name), OWN_SECTION)].append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)
        if self.checks:
            with formatter.section("The checks that --accept takes"):
                listed = ", ".join(self.checks)
                for line in textwrap.wrap(listed, formatter.width - 2, break_on_hyphens=False):
                    formatter.write(f"  {line}\n")

"""The history and the labels that a user gives to a trained model, outside a night's job."""

from collections.abc import Sequence
from dataclasses import dataclass

from stacking.check_names import HISTORY_CHECKS
from stacking.errors import InputError, suggestion
from stacking.features.background import Background
from stacking.features.labels import labels_for
from stacking.model.schema import Schema
from stacking.runtime.runner import Runner
from stacking.storage.files import Location
from stacking.tables.formats import Formats
from stacking.tables.frame_source import path_or_source
from stacking.tables.memory import Frame
from stacking.tables.sources import Source, source_of

ANY_DAY = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"


def history_at(location: Location | Source) -> Source:
    """Where no day is named, `{date}` stands for every day: a history may run past its table."""
    if isinstance(location, Source) or "{date}" not in str(location):
        return source_of(location)
    return source_of(str(location).replace("{date}", ANY_DAY))


def optional_history(history: Frame | None) -> Source | None:
    """Of a path or a frame."""
    if history is None:
        return None
    return history_at(path_or_source(history, "history"))


def optional_source(table: Frame | None, argument: str) -> Source | None:
    """Of a path or a frame."""
    if table is None:
        return None
    return source_of(path_or_source(table, argument))


@dataclass(frozen=True)
class BackgroundTables:
    history: Source | None = None
    labels: Source | None = None
    accept: Sequence[str] = ()

    @classmethod
    def find(
        cls, schema: Schema, history: Frame | None, labels: Frame | None, accept: Sequence[str]
    ) -> "BackgroundTables":
        """Each table is a path or a frame."""
        if isinstance(accept, str):
            accept = [accept]
        for name in accept:
            if name not in HISTORY_CHECKS:
                advice = suggestion(name, HISTORY_CHECKS)
                raise InputError(f"There is no check {name!r} to accept. {advice}")
        if not schema.history and (history is not None or labels is not None):
            raise InputError(
                "The model was trained with no --entity, "
                "so it has no use for --history or --labels."
            )
        return cls(optional_history(history), optional_source(labels, "labels"), accept)

    def open(self, runner: Runner, schema: Schema, formats: Formats) -> Background:
        return Background(
            history=[self.history] if self.history else [],
            labels=labels_for(runner, self.labels, schema, formats),
            accept=self.accept,
        )


NO_TABLES = BackgroundTables()

"""What a user may ask of a scoring job."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from stacking.errors import InputError, suggestion
from stacking.scoring.checks import CHECKS
from stacking.storage.files import Location
from stacking.storage.models import LoadedModel
from stacking.tables.formats import Formats
from stacking.tables.sources import Source


@dataclass(frozen=True)
class ScoreOptions:
    keep: Sequence[str] = ()
    alerts: int | None = None
    per: str | None = None
    exclude: Location | Source | None = None
    history: Location | Source | None = None
    labels: Location | Source | None = None
    exact: bool = False  # the model was loaded without its screen
    min_rows: int = 1
    max_rejected: float = 0.01
    accept: Sequence[str] = ()
    formats: Formats = field(default_factory=Formats)

    def check(self, model: LoadedModel) -> None:
        schema = model.stack.schema
        for name in self.accept:
            if name not in CHECKS:
                raise InputError(
                    f"Scoring has no check {name!r} to accept. {suggestion(name, CHECKS)}"
                )
        if self.alerts is None and (self.per or self.exclude):
            raise InputError("--per and --exclude choose among alerts, so they need --alerts K.")
        if self.alerts is not None and (self.alerts < 1 or schema.task == "multiclass"):
            raise InputError(
                "--alerts needs a count of 1 or more, and a binary or regression model."
            )
        if self.exclude and not (self.per or schema.ids):
            raise InputError("--exclude needs --per COLUMN, or a model that was trained with --id.")
        if not schema.history and (self.history is not None or self.labels is not None):
            raise InputError(
                "The model was trained with no --entity, "
                "so it has no use for --history or --labels."
            )
        if not 0 <= self.max_rejected <= 1:
            raise InputError("--max-rejected is a share, from 0 to 1.")

    def passed_columns(self, ids: list[str]) -> list[str]:
        """Those that are copied to the scores."""
        columns = [*ids, *self.keep]
        if self.per:
            columns.append(self.per)
        return columns

    def alert_columns(self, ids: list[str]) -> list[str]:
        """Those that --exclude knows a row by."""
        return [self.per] if self.per else ids

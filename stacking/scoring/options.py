"""What a user may ask of a scoring job."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from stacking.check_names import SCORING_CHECKS
from stacking.errors import InputError, suggestion
from stacking.scoring.cooldown import cooldown_days
from stacking.storage.files import Location
from stacking.storage.models import LoadedModel
from stacking.tables.formats import Formats
from stacking.tables.sources import Source

MOST_REASONS = 50


@dataclass(frozen=True)
class ScoreOptions:
    keep: Sequence[str] = ()
    alerts: int | None = None
    per: str | None = None
    exclude: Location | Source | None = None
    cooldown: str | timedelta | None = None
    reasons: int | None = None
    history: Location | Source | None = None
    labels: Location | Source | None = None
    exact: bool = False  # the model was loaded without its screen
    min_rows: int = 1
    max_rejected: float = 0.01
    accept: Sequence[str] = ()
    formats: Formats = field(default_factory=Formats)

    def check_alone(self) -> None:
        """What is wrong whatever the model."""
        for name in self.accept:
            if name not in SCORING_CHECKS:
                raise InputError(
                    f"Scoring has no check {name!r} to accept. {suggestion(name, SCORING_CHECKS)}"
                )
        if self.alerts is None and (self.per or self.exclude):
            raise InputError("--per and --exclude choose among alerts, so they need --alerts K.")
        if self.cooldown_days and not self.per:
            raise InputError(
                "--cooldown leaves out the cards or customers that were alerted lately, "
                "so it needs --alerts K and --per COLUMN."
            )

    def check(self, model: LoadedModel) -> None:
        schema = model.stack.schema
        self.check_alone()
        if self.alerts is not None and (self.alerts < 1 or schema.task == "multiclass"):
            raise InputError(
                "--alerts needs a count of 1 or more, and a binary or regression model."
            )
        if self.exclude and not (self.per or schema.ids):
            raise InputError("--exclude needs --per COLUMN, or a model that was trained with --id.")
        self._check_reasons(schema.task)
        if not schema.history and (self.history is not None or self.labels is not None):
            raise InputError(
                "The model was trained with no --entity, "
                "so it has no use for --history or --labels."
            )
        if not 0 <= self.max_rejected <= 1:
            raise InputError("--max-rejected is a share, from 0 to 1.")

    def _check_reasons(self, task: str) -> None:
        if self.reasons is None:
            return
        if type(self.reasons) is not int or not 1 <= self.reasons <= MOST_REASONS:
            raise InputError(f"--reasons needs a count from 1 to {MOST_REASONS}.")
        if task != "binary" and not self.alerts:
            raise InputError(
                f"--reasons explains the rows over the threshold, and a {task} model has none. "
                "Use `explain` for one row or, with a regression, add --alerts K."
            )

    @property
    def cooldown_days(self) -> int | None:
        return None if self.cooldown is None else cooldown_days(self.cooldown)

    def passed_columns(self, ids: list[str]) -> list[str]:
        """Those that are copied to the scores."""
        columns = [*ids, *self.keep]
        if self.per:
            columns.append(self.per)
        return columns

    def alert_columns(self, ids: list[str]) -> list[str]:
        """Those that --exclude knows a row by."""
        return [self.per] if self.per else ids

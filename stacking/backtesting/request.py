"""What a user asks of a backtest, dealt out to its training, its nights and its review."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from stacking.backtesting.days import ROW_ID, Cutting, Days
from stacking.backtesting.windows import Schedule
from stacking.check_names import SCORING_CHECKS, TRAINING_CHECKS
from stacking.errors import InputError, suggestion
from stacking.recipes.recipe import Recipe
from stacking.scoring.options import ScoreOptions
from stacking.storage.files import Location
from stacking.tables.formats import Formats
from stacking.tables.keys import name_key
from stacking.training.inputs import TrainingInput


def split_checks(accepted: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those of training, and those of scoring. The checks of a history are in both."""
    checks = [*TRAINING_CHECKS, *SCORING_CHECKS]
    for name in accepted:
        if name not in checks:
            raise InputError(f"There is no check {name!r} to accept. {suggestion(name, checks)}")
    return (
        tuple(name for name in accepted if name in TRAINING_CHECKS),
        tuple(name for name in accepted if name in SCORING_CHECKS),
    )


def _refuse_unfit(recipe: Recipe) -> None:
    if recipe.target is None:
        raise InputError("Name the label's column with --target.")
    if recipe.time in (None, "none"):
        raise InputError("A backtest needs to know each row's time. Name the column with --time.")
    if recipe.test or recipe.unlabeled:
        raise InputError(
            "--test and --unlabeled would show every window the same rows, even from its future. "
            "Leave them out of a backtest."
        )
    if recipe.gap_length and not recipe.gap[-1].isalpha():
        raise InputError(f"--gap {recipe.gap} needs a unit, as in {recipe.gap}d.")
    if recipe.labels and not recipe.id:
        raise InputError("--labels are joined by the id. Name its column with --id.")


@dataclass(frozen=True, kw_only=True)
class BacktestRequest:
    training: TrainingInput  # of the whole table
    scoring: ScoreOptions
    schedule: Schedule
    by: Sequence[str]
    checkpoints: Location | None

    def __post_init__(self) -> None:
        _refuse_unfit(self.training.recipe)
        self.scoring.check_alone()

    @property
    def amount(self) -> str | None:
        """The column of what each row is worth."""
        return next(iter(self.training.recipe.amount), None)

    @property
    def _reviewed_columns(self) -> list[str]:
        return [*filter(None, [self.amount]), *self.by]

    @property
    def cutting(self) -> Cutting:
        recipe = self.training.recipe
        assert recipe.time is not None
        needed = [
            *(recipe.time, recipe.target, recipe.weight, recipe.segment, recipe.label_time),
            *(recipe.miss_cost, *recipe.id, *recipe.amount, *recipe.categorical, *recipe.feature),
            *(column for entity in recipe.entity for column in (entity, *entity.split("+"))),
            *self.scoring.passed_columns(self._reviewed_columns),
        ]
        keys = {name_key(name) for name in needed if isinstance(name, str)}
        return Cutting(
            time=recipe.time,
            formats=self.scoring.formats,
            needed=self.scoring.passed_columns(self._reviewed_columns),
            unused=[name for name in recipe.drop if name_key(name) not in keys],
            adds_id=not recipe.id,
        )

    def for_days(self, days: Days) -> "BacktestRequest":
        """As the days' files are to be read. The scores keep what the review needs."""
        recipe = self.training.recipe
        recipe = recipe.model_copy(update={"id": recipe.id or (ROW_ID,), **days.spelling})
        scoring = replace(
            self.scoring,
            keep=tuple(dict.fromkeys([*self.scoring.keep, *self._reviewed_columns])),
            formats=Formats(**Formats.take_from(dict(recipe))),
        )
        return replace(self, training=replace(self.training, recipe=recipe), scoring=scoring)

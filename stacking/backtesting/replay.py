"""Train each window's model, and score its nights, with the jobs that a user would run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import date

from stacking.backtesting.days import Days
from stacking.backtesting.folder import BacktestFolder, model_name, night_name
from stacking.backtesting.nights import Nights
from stacking.backtesting.request import BacktestRequest
from stacking.backtesting.windows import Window
from stacking.errors import CheckFailed, InputError
from stacking.model.records import digest
from stacking.progress import log
from stacking.runtime.runner import Runner
from stacking.runtime.side_by_side import Turn, side_by_side
from stacking.scoring.job import Render
from stacking.tables.sources import Source
from stacking.training.code_digests import code_digest
from stacking.training.inputs import TrainingInput
from stacking.training.job import default_checkpoints, train_to_folder
from stacking.training.summary import TrainingSummary

TABLE_OPTIONS = ("history", "labels")  # their content counts, and not their names


def _versions(*sources: Source | None) -> list[list[str]]:
    return [[part["version"] for part in source.fingerprint] for source in sources if source]


@dataclass(frozen=True, kw_only=True)
class Pages:
    """What makes each page of its result."""

    training: Callable[[TrainingSummary], str]
    night: Render
    review: Callable[[Mapping[str, object]], str]


@dataclass(frozen=True, kw_only=True)
class Replay:
    runner: Runner
    request: BacktestRequest
    folder: BacktestFolder
    days: Days
    windows: Sequence[Window]
    pages: Pages

    def _training_of(self, window: Window) -> TrainingInput:
        """The days before a moving window are its history."""
        table = self.days.between(window.first_trained, window.last_trained)
        if table is None:
            raise InputError(
                f"The table has no rows from {window.first_trained} to {window.last_trained}, "
                f"for the model of {window.as_of}. Choose a longer --window or a later --start."
            )
        recipe = self.request.training.recipe
        amounts = recipe.amount if recipe.entity else ()  # else only the review has a use for one
        return replace(
            self.request.training,
            recipe=recipe.model_copy(update={"as_of": window.as_of, "amount": amounts}),
            table=table,
            earlier_days=self.days.before(window.first_trained) if recipe.entity else None,
        )

    def _nights_of(self, window: Window) -> list[date]:
        return [day for day in window.scored_days if day in self.days.files]

    def digests(self) -> dict[str, str]:
        """Of all that decides each model and each night, by name."""
        options = [
            repr(getattr(self.request.scoring, field.name))
            for field in fields(self.request.scoring)
            if field.name not in TABLE_OPTIONS
        ]
        digests = {}
        earlier_alerts = ""
        for window in self.windows:
            inputs = self._training_of(window)
            recipe = inputs.recipe.model_dump(exclude=set(TABLE_OPTIONS))
            tables = _versions(inputs.table, *inputs.past, inputs.labels)
            model = digest([repr(recipe), tables, code_digest()])
            digests[model_name(window.as_of)] = model
            for day in self._nights_of(window):
                past = self.days.before(day) if inputs.recipe.entity else None
                rows = _versions(self.days.only([day]), past)
                digests[night_name(day)] = digest([model, rows, options, earlier_alerts])
                if self.request.scoring.cooldown_days:
                    earlier_alerts = digests[night_name(day)]
        return digests

    def _train(self, window: Window, turn: Turn) -> None:
        inputs = self._training_of(window)
        output = self.folder.output(model_name(window.as_of))
        span = f"{window.first_trained} to {window.last_trained}"
        with output.opened():
            store = default_checkpoints(output, self.request.checkpoints, inputs.recipe)
            try:
                train_to_folder(self.runner, inputs, output, store, self.pages.training)
            except (InputError, CheckFailed) as error:
                raise type(error)(
                    f"The model of {window.as_of} cannot be trained on the days from {span}, "
                    f"which --window and --start choose. {error}"
                ) from error
        log.info("Trained the model of %s on %s.", window.as_of, span)

    def train(self) -> None:
        untrained = [
            window
            for window in self.windows
            if not self.folder.is_published(model_name(window.as_of))
        ]
        side_by_side(self.runner, self._train, untrained)

    def score(self) -> dict[date, str]:
        """Returns why each stopped night was stopped."""
        nights = Nights(
            runner=self.runner,
            folder=self.folder,
            days=self.days,
            options=self.request.scoring,
            trust=self.request.training.recipe.trust,
            render=self.pages.night,
        )
        return nights.score(self.windows)

"""What a job knows of a table's rows from outside that table."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from stacking.features.history.use import WithHistory
from stacking.features.labels import Labels
from stacking.storage.checkpoints import Checkpoints
from stacking.tables.sources import Source


@dataclass(frozen=True, kw_only=True)
class Background:
    history: Sequence[Source] = ()  # rows that only feed the features; they may overlap the table
    labels: Labels | None = None  # in place of the target column of the table and of its history
    accept: Collection[str] = ()  # checks that do not stop the job
    summaries: Checkpoints | None = None  # where old rows are kept in brief, for the next night
    delivered_days: Collection[int] = ()  # since 1970: those that have a file, even an empty one
    # Gives the table with its features, if a pass that other tables shared has made them.
    prepared: Callable[[], WithHistory] | None = None


NO_BACKGROUND = Background()

"""Settle everything about a training before the first fit, and refuse what cannot work."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from stacking.features.background import NO_BACKGROUND, Background
from stacking.features.history.computing import without_history
from stacking.features.history.defining import settle_history
from stacking.features.likeness import Likeness
from stacking.features.roles import Roles, assign_roles
from stacking.model.schema import Label, Schema
from stacking.model.stack import TrainingPeriod
from stacking.recipes.recipe import Recipe
from stacking.runtime.runner import Runner
from stacking.tables.sources import Source
from stacking.tables.table import Table
from stacking.training.cap import Caps, plan_caps
from stacking.training.census import take_census
from stacking.training.folds.choosing import choose_folds
from stacking.training.journal import Journal
from stacking.training.level_plans import LevelPlan, plan_levels
from stacking.training.rows import open_rows
from stacking.training.table import TrainingTable

SHOWN_COLUMNS = 5
FEWEST_OF_A_CLASS = 3  # in each fold, for more folds than usual to be chosen
SKIP_REASONS = {
    "no_label": "have no label",
    "no_weight": "have a weight of 0",
    "no_time": "have no time",
    "unripe": "are younger than the gap, so their labels are unripe",
}


@dataclass(frozen=True)
class TrainingRequest:
    """What the user asked for."""

    table: Table
    recipe: Recipe
    recipe_name: str
    # An estimator passes its classes (none, for a regression), and a table of their indices.
    estimator_classes: list[Label] | None = None
    background: Background = NO_BACKGROUND
    sources: Mapping[str, Source] = field(default_factory=dict)  # by role

    @property
    def is_lenient(self) -> bool:
        """An estimator takes its input as it is: any column, and a class of any size."""
        return self.estimator_classes is not None


@dataclass(frozen=True)
class TrainingPlan:
    request: TrainingRequest
    recipe: Recipe  # with what it left to the table's size filled in
    roles: Roles
    table: TrainingTable
    levels: list[LevelPlan]  # the last is the meta model
    caps: Caps
    journal: Journal

    @property
    def schema(self) -> Schema:
        return self.roles.schema

    @property
    def period(self) -> TrainingPeriod | None:
        period = self.roles.period
        census = self.table.census
        if period and self.schema.time:  # without the rows whose labels were unripe
            return period | {"start": census.first_time, "end": census.last_time}
        return period

    @property
    def skipped_learners(self) -> dict[str, str]:
        """Each with the reason why it does not run."""
        return {name: reason for level in self.levels for name, reason in level.skipped.items()}

    @property
    def rows_per_fit(self) -> dict[str, int]:
        """About the most that each learner of the first level gets, if the cap drops rows."""
        level = self.levels[0]
        if level.segment_fits or not self.caps.table.drops_rows:
            return {}
        rows = self.table.census.class_totals * self.table.folds.fitted_share(level.splits)
        names = [learner.name for learner in level.learners]
        return {name: round(float(rows @ self.caps.rates_of(name))) for name in names}


def plan_training(runner: Runner, request: TrainingRequest) -> TrainingPlan:
    """Takes two passes over the table: one to type its columns, and one to count its labels."""
    journal = Journal()
    with journal.timed("reading"):
        roles = assign_roles(request.table, runner, request.recipe, keep_numbers=request.is_lenient)
        if request.estimator_classes:
            schema = replace(roles.schema, classes=request.estimator_classes)
            roles = replace(roles, schema=schema, coded_labels=True)
        if roles.schema.history:
            schema, notes = settle_history(
                runner, request.table, roles.stored_schema, request.background
            )
            roles = replace(
                roles,
                schema=replace(schema, classes=roles.schema.classes),
                notes=roles.notes + notes,
            )
        plan = _plan_with_roles(runner, request, roles, journal)
    _tell_of_table(plan)
    return plan


def keep_copies_together(runner: Runner, plan: TrainingPlan, likeness: Likeness) -> TrainingPlan:
    """The plan again, with rows that have the same features as one group."""
    where = "an inner fold" if plan.roles.fold else "a fold"
    plan.journal.note(
        f"Some rows are copies of others, so rows with the same features share {where}."
    )
    return _plan_with_roles(
        runner, plan.request, replace(plan.roles, copies=likeness), plan.journal
    )


def without_learners(plan: TrainingPlan, names: list[str], reason: str) -> TrainingPlan:
    """The plan again, with levels that neither fit nor read these learners."""
    if not names:
        return plan
    table = plan.table
    left_out = plan.skipped_learners | dict.fromkeys(names, reason)
    levels = plan_levels(plan.recipe, plan.schema, table.folds, table.census, left_out)
    return replace(plan, levels=levels)


def _plan_with_roles(
    runner: Runner, request: TrainingRequest, roles: Roles, journal: Journal
) -> TrainingPlan:
    schema = roles.schema
    source, row_reader = open_rows(runner, request.table, roles, request.background)
    reader = runner.share(row_reader)
    counted = without_history(runner, source) if schema.history and not roles.copies else source
    census, offsets = take_census(runner, counted, reader)
    is_dealt = not (schema.time or schema.segment or roles.fold or roles.group or roles.copies)
    recipe = request.recipe.for_size(
        census.effective_rows,
        len(schema.features),
        most_folds=census.class_totals.min() // FEWEST_OF_A_CLASS if is_dealt else 0,
    )
    folds = choose_folds(
        runner,
        counted,
        reader,
        roles=roles,
        census=census,
        recipe=recipe,
        is_lenient=request.is_lenient,
    )
    table = TrainingTable(source, reader, census, offsets, folds)
    levels = plan_levels(recipe, schema, folds, census, left_out={})
    caps = plan_caps(recipe, census, levels, runner.memory_per_thread)
    return TrainingPlan(request, recipe, roles, table, levels, caps, journal)


def _tell_of_table(plan: TrainingPlan) -> None:
    note = plan.journal.note
    census = plan.table.census
    if plan.schema.task == "binary":
        positives = census.class_totals[1]
        note(
            f"The positive class is {plan.schema.classes[1]!r}: "
            f"{positives:,} of {census.rows:,} rows."
        )
    for text in plan.roles.notes:
        note(text)
    if plan.table.folds.gap < plan.recipe.gap_length:
        note(
            "The table spans too short a time to keep the gap between its folds, "
            "so they have none, "
            "and the out-of-fold figures may be too good. Judge the model on later rows."
        )
    left_out = plan.roles.left_out
    for reason in dict.fromkeys(left_out.values()):
        columns = [column for column in left_out if left_out[column] == reason]
        listed = ", ".join(columns[:SHOWN_COLUMNS])
        if len(columns) > SHOWN_COLUMNS:
            listed += f" and {len(columns) - SHOWN_COLUMNS} more"
        note(f"Left out, as {reason}: {listed}. --feature or --categorical keeps a column.")
    for reason, count in census.skipped.items():
        if count:
            note(f"{count:,} rows {SKIP_REASONS[reason]}, and are left out.")
    if plan.caps.table.drops_rows and not plan.caps.own:
        note(
            f"Fits are capped at {plan.recipe.max_cells:,} cells (max_cells), "
            "so they use a sample of "
            f"about {plan.caps.sampled_counts.sum():,.0f} rows, corrected for. "
            "Every row still gets its out-of-fold output."
        )

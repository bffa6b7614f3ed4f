"""Turn a recipe into the levels, learners and chains of one table, and refuse what cannot work on it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sklearn.utils.validation import has_fit_parameter

from stacking.errors import InputError
from stacking.features.roles import dropped_by
from stacking.learners.catalogue import Learner, build_learner, default_name
from stacking.model.level import Level, output_names
from stacking.model.schema import Schema
from stacking.recipes.recipe import LaterLevelSpec, LearnerSpec, LevelSpec, Recipe
from stacking.steps.chain import Chain, complete_chain, parse_step
from stacking.steps.step import Columns, Step
from stacking.steps.unsupervised import Mixture
from stacking.training.folds import REFIT, Folds, Split

RESERVED_NAMES = ("fold", "row", "mean", "stack")
CLEANING_STEPS = (
    "drop",
    "replace",
    "log1p",
)  # the steps of a segmented level that its pooled learner takes too


@dataclass
class LevelPlan:
    learners: list[Learner]
    chains: list[Chain]
    splits: list[Split]
    reads: list[int]
    columns: Columns
    kinds: list[str]  # of the outputs that it reads, learner by learner
    output: str
    labels: Sequence[object]
    seed: int
    gap: float
    on_mixture: bool = False  # its folds are stratified on the first chain's mixture
    pooled: "LevelPlan | None" = field(default=None, repr=False)

    def empty_level(self) -> Level:
        return Level(
            [learner.name for learner in self.learners],
            self.reads,
            self.output,
            len(self.labels),
            [],
        )


def _level_specs(recipe: Recipe) -> list[LevelSpec]:
    meta = LaterLevelSpec.model_construct(
        learners=(recipe.meta,), reads=recipe.meta.reads, refit=True
    )
    return [recipe, *recipe.levels, meta]


def _steps(tables: Sequence[dict[str, object]], where: str) -> list[Step]:
    return [parse_step(table, where) for table in tables]


def check_recipe(recipe: Recipe) -> None:
    """Find the mistakes that show without the table, before any work."""
    for level in _level_specs(recipe):
        _steps(level.steps, "Recipe")
        for spec in (*level.learners, *filter(None, [recipe.pooled])):
            name, errors = spec.name or default_name(spec.learner), []
            _steps(spec.steps, f"Learner {name}")
            for classifies in (True, False):  # the task is not known yet
                try:
                    build_learner(spec, name, classifies, f"Learner {name}")
                    break
                except InputError as error:
                    errors.append(error)
            else:
                raise errors[0]
    if (recipe.threshold == "cost") != (
        recipe.review_cost is not None and recipe.miss_cost is not None
    ):
        raise InputError("--threshold cost, --review-cost and --miss-cost go together.")


class _Planner:
    def __init__(
        self, recipe: Recipe, schema: Schema, folds: Folds, rows: float, first_time: float
    ) -> None:
        self.recipe, self.schema, self.folds, self.rows, self.earliest = (
            recipe,
            schema,
            folds,
            rows,
            first_time,
        )
        self.features = Columns(
            tuple(each.name for each in schema.features),
            tuple(len(each.categories) for each in schema.features),
        )
        self.taken = {*RESERVED_NAMES, schema.target, *schema.ids}
        self.plans: list[LevelPlan] = []

    def _name(self, spec: LearnerSpec) -> str:
        stem = spec.name or default_name(spec.learner)
        name = next(
            name
            for name in (stem, *(f"{stem}_{n}" for n in range(2, 1000)))
            if name not in self.taken
        )
        self.taken.add(name)
        return name

    def _learner(
        self,
        spec: LearnerSpec,
        name: str,
        steps: Sequence[Step],
        columns: Columns,
        reads: list[int],
    ) -> tuple[Learner, Chain]:
        where = f"Learner {name}"
        learner, steps = (
            build_learner(spec, name, bool(self.schema.classes), where),
            [*steps, *_steps(spec.steps, where)],
        )
        if learner.estimator is None:
            if 0 in reads or steps:
                raise InputError(
                    f"{where} combines the outputs of learners, so its level can have no features or steps."
                )
            return learner, ()
        final = (
            learner.estimator.steps[-1][1]
            if hasattr(learner.estimator, "steps")
            else learner.estimator
        )
        is_weighted = self.recipe.weight or any(getattr(step, "focus", False) for step in steps)
        if is_weighted and not has_fit_parameter(final, "sample_weight"):
            raise InputError(
                f"{where} cannot take row weights, from --weight or from `focus`. Leave one of them out."
            )
        is_known = True  # whether the columns at this step are still those that the level reads
        for step in steps:
            if is_known:
                step.check(columns, self.schema.classes)
            is_known &= not step.needs_numbers and step.step not in ("encode", "rank")
        kind = learner.kind
        return learner, complete_chain(
            steps, any(columns.sizes), kind.takes_categories, kind.takes_missing, learner.scale
        )

    def _inputs(self, spec: LevelSpec) -> tuple[list[int], Columns, list[str]]:
        index = len(self.plans)
        reads = sorted(
            {
                0 if source == "features" else source
                for source in getattr(spec, "reads", ()) or [index]
            }
        )
        if reads[0] < 0 or reads[-1] > index:
            raise InputError(
                f'Recipe: level {index + 1} can read "features" and levels 1 to {index}.'
            )
        columns, kinds = self.features if 0 in reads else Columns((), ()), []
        for plan in (self.plans[source - 1] for source in reads if source):
            columns += Columns.numeric(
                output_names([learner.name for learner in plan.learners], self.schema.classes)
            )
            kinds += [plan.output] * len(plan.learners)
        return reads, columns, kinds

    def _splits(self, spec: LevelSpec, gap: float) -> list[Split]:
        splits = self.folds.splits(len(self.plans), spec.repeats, spec.refit, gap, self.earliest)
        if not (held := [split.fold for split in splits if split.fold != REFIT]):
            raise InputError(
                f"Column {self.schema.time!r} spans too short a time to split {len(self.plans) + 1} levels forward. "
                "Add history, shorten --gap, or pass --time none."
            )
        if self.folds.starts:
            self.earliest = self.folds.starts[min(held)]
        return splits

    def add(self, spec: LevelSpec, is_meta: bool) -> None:
        recipe, is_first = self.recipe, not self.plans
        reads, columns, kinds = self._inputs(spec)
        # Named drops of the first level have already left the schema.
        steps = _steps(
            [
                table | {"columns": []} if is_first and dropped_by(table) else table
                for table in spec.steps
            ],
            "Recipe",
        )
        chosen = [
            each
            for each in spec.learners
            if is_meta or each.when.holds(self.schema.task, self.rows)
        ]
        if not chosen:
            raise InputError(
                f"Recipe: no learner of level {len(self.plans) + 1} is for a {self.schema.task} task of this size."
            )
        built = [
            self._learner(each, "stack" if is_meta else self._name(each), steps, columns, reads)
            for each in chosen
        ]
        # Only features can tell a level which card or terminal a row belongs to, so only they need the gap.
        gap = recipe.gap_length if 0 in reads else 0
        output = spec.output if self.schema.classes else "probability"
        common = reads, columns, kinds, output, self.schema.classes, recipe.seed, gap
        plan = LevelPlan(
            [learner for learner, _ in built],
            [chain for _, chain in built],
            self._splits(spec, gap),
            *common,
        )
        if is_first and self.folds.kind == "mixture" and not self.folds.holdout:
            plan.on_mixture = True
            if not any(isinstance(step, Mixture) and step.responsibilities for step in steps):
                raise InputError(
                    'Recipe: folds of the kind "mixture" need a mixture among the steps of the first level.'
                )
        if is_first and self.schema.segment:
            plan.learners = [replace(learner, in_segments=True) for learner in plan.learners]
            cleaning = [step for step in steps if step.step in CLEANING_STEPS]
            learner, chain = self._learner(
                recipe.pooled or LearnerSpec(learner="logistic"), "pooled", cleaning, columns, reads
            )
            plan.pooled = LevelPlan(
                [learner], [chain], [split for split in plan.splits if not split.repeat], *common
            )
        self.plans.append(plan)


def plan_levels(
    recipe: Recipe, schema: Schema, folds: Folds, rows: float, first_time: float
) -> list[LevelPlan]:
    """`rows` is the size of the table, or of a typical segment. The last level is the meta model."""
    planner, specs = _Planner(recipe, schema, folds, rows, first_time), _level_specs(recipe)
    for spec in specs:
        planner.add(spec, spec is specs[-1])
    return planner.plans

"""Turn a recipe's levels into the fits of one table, and refuse what cannot work on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from stacking.errors import InputError
from stacking.features.monotone import feature_directions
from stacking.features.roles import dropped_by
from stacking.learners.catalogue import build_learner, refuse_unloadable
from stacking.learners.learner import Learner
from stacking.model.level import FEATURES, Level, output_names
from stacking.model.schema import Schema
from stacking.recipes.recipe import LaterLevelSpec, LearnerSpec, LevelSpec, Recipe, StepTables
from stacking.steps.chain import Chain, complete_chain, parse_step
from stacking.steps.selection import Drop
from stacking.steps.step import Columns, Step
from stacking.steps.unsupervised import Mixture
from stacking.training.census import Census
from stacking.training.fit_spec import FitSpec, LevelSetting
from stacking.training.folds.base import Folds, LevelNeeds, Split
from stacking.training.folds.mixture import MixtureFolds

OUT_OF_TIME = "it would not finish within the time limit"
IDLE = "it added next to nothing in a trial on a sample"
NOT_MONOTONE = "it cannot keep the score monotone"
RESERVED_NAMES = ("fold", "row", "mean", "stack")  # of the meta sets and the metrics


@dataclass(frozen=True, kw_only=True)
class LevelPlan:
    index: int  # from 0
    title: str
    learners: list[Learner]
    reads: list[int]  # FEATURES, and the numbers of earlier levels
    setting: LevelSetting
    splits: list[Split]
    fits: list[FitSpec]  # on all rows; in a segmented level, those of the pooled learner
    segment_fits: list[FitSpec]  # made for each segment
    max_cells: int
    suited: list[str]  # the names of the learners that suit the table, in order
    skipped: dict[str, str]  # those of them that do not run, each with the reason

    def empty_level(self) -> Level:
        return Level(
            learners=[learner.name for learner in self.learners],
            reads=self.reads,
            output=self.setting.output,
            classes=len(self.setting.labels),
            fits=[],
        )


def _level_specs(recipe: Recipe) -> list[LevelSpec]:
    meta = LaterLevelSpec.model_construct(
        learners=(recipe.meta,), reads=recipe.meta.reads, refit=True
    )
    return [recipe, *recipe.levels, meta]


def _parse_steps(tables: StepTables, where: str) -> list[Step]:
    return [parse_step(table, where) for table in tables]


def _check_learner(spec: LearnerSpec) -> None:
    """The task is not known yet, so a learner passes if it suits either."""
    if spec.when.absent_libraries():
        return
    name = spec.name_or_default
    _parse_steps(spec.steps, f"Learner {name}")
    try:
        learner = build_learner(spec, name, classifies=True)
    except InputError as as_classifier:
        try:
            learner = build_learner(spec, name, classifies=False)
        except InputError:
            raise as_classifier from None
    refuse_unloadable(learner)


def _refuse_unordered(learner: Learner, steps: Sequence[Step]) -> None:
    if not learner.holds_signs:
        raise InputError(
            f"Learner {learner.name} cannot hold --monotone, or has constraints of its own. "
            "Use lightgbm, a forest or logistic, or give it `optional = true` to leave it out."
        )
    for step in steps:
        if not step.keeps_order:
            raise InputError(f"Step {step.step} mixes columns, which undoes --monotone. Remove it.")


def check_recipe(recipe: Recipe) -> None:
    """Find the mistakes that show without the table, before any work."""
    for level in _level_specs(recipe):
        _parse_steps(level.steps, "Recipe")
        for spec in level.learners:
            _check_learner(spec)
    if recipe.pooled:
        _check_learner(recipe.pooled)
    has_costs = recipe.review_cost is not None and recipe.miss_cost is not None
    if (recipe.threshold == "cost") != has_costs:
        raise InputError("--threshold cost, --review-cost and --miss-cost go together.")


def plan_levels(
    recipe: Recipe, schema: Schema, folds: Folds, census: Census, left_out: Mapping[str, str]
) -> list[LevelPlan]:
    """The last level is the meta model. `left_out` has learners to do without, and why."""
    planner = _Planner(recipe, schema, folds, census.effective_rows, left_out)
    specs = _level_specs(recipe)
    for spec in specs:
        planner.add(spec, is_meta=spec is specs[-1])
    return planner.plans


class _Planner:
    def __init__(
        self,
        recipe: Recipe,
        schema: Schema,
        folds: Folds,
        effective_rows: float,
        left_out: Mapping[str, str],
    ) -> None:
        self.left_out = left_out
        self.recipe = recipe
        self.schema = schema
        self.folds = folds
        self.effective_rows = effective_rows
        self.taken_names = {*RESERVED_NAMES, schema.target, *schema.ids}
        self.names: list[str] = []  # of the learners so far
        self.directions = feature_directions(schema, recipe.monotone or {})
        self.plans: list[LevelPlan] = []

    def add(self, spec: LevelSpec, is_meta: bool) -> None:
        index = len(self.plans)
        is_segmented = index == 0 and self.schema.segment is not None
        reads = self._reads(spec)
        setting = self._setting(spec, reads)
        level_steps = self._level_steps(spec)
        if FEATURES in reads and self.directions.unordered:
            level_steps.insert(0, Drop(step="drop", columns=self.directions.unordered))
        named_before = len(self.names)
        if is_meta:
            learners = {"stack": spec.learners[0]}
            skipped: dict[str, str] = {}
        else:
            learners, skipped = self._learners_for_table(spec)
        built = [
            self._build(learner, name, level_steps, setting, reads)
            for name, learner in learners.items()
        ]
        splits = self._splits(spec, setting.gap)
        folds = self._folds_of_level(spec, level_steps, first_chain=built[0][1])
        fits = [
            FitSpec(
                learner=learner,
                place=place,
                steps=steps,
                level=setting,
                folds=folds,
                split=split,
                keeps_range=is_meta and learner.is_built_in and not setting.labels,
                per_segment=is_segmented,
            )
            for split in splits
            for place, (learner, steps) in enumerate(built)
        ]
        own_cap = spec.max_cells if isinstance(spec, LaterLevelSpec) else None
        self.plans.append(
            LevelPlan(
                index=index,
                title="meta model" if is_meta else f"level {index + 1}",
                learners=[learner for learner, _ in built],
                reads=reads,
                setting=setting,
                splits=splits,
                fits=self._pooled_fits(level_steps, setting, splits) if is_segmented else fits,
                segment_fits=fits if is_segmented else [],
                max_cells=own_cap or self.recipe.max_cells,
                suited=self.names[named_before:],
                skipped=skipped,
            )
        )

    def _reads(self, spec: LevelSpec) -> list[int]:
        earlier_levels = len(self.plans)
        named = spec.reads if isinstance(spec, LaterLevelSpec) else ()
        if not named:
            return [earlier_levels]  # the level before, which for the first is the features
        reads = sorted({FEATURES if source == "features" else source for source in named})
        if reads[0] < FEATURES or reads[-1] > earlier_levels:
            raise InputError(
                f'Recipe: level {earlier_levels + 1} can read "features" and levels 1 to '
                f"{earlier_levels}."
            )
        return reads

    def _setting(self, spec: LevelSpec, reads: list[int]) -> LevelSetting:
        schema = self.schema
        columns = Columns((), ())
        input_kinds = []
        for source in reads:
            if source == FEATURES:
                names = tuple(feature.name for feature in schema.features)
                sizes = tuple(len(feature.categories) for feature in schema.features)
                columns += Columns(names, sizes, self.directions.signs)
            else:
                below = self.plans[source - 1]
                learners = [learner.name for learner in below.learners]
                outputs = Columns.numeric(output_names(learners, schema.classes))
                if self.recipe.monotone:
                    outputs = replace(outputs, signs=(1,) * len(learners))
                columns += outputs
                input_kinds += [below.setting.output] * len(learners)
        return LevelSetting(
            columns=columns,
            input_kinds=input_kinds,
            output=spec.output if schema.classes else "probability",
            labels=schema.classes,
            seed=self.recipe.seed,
            # Only features can tell a level which card a row belongs to, so only they need the gap.
            gap=self.folds.gap if FEATURES in reads else 0,
        )

    def _level_steps(self, spec: LevelSpec) -> list[Step]:
        tables = spec.steps
        if (
            not self.plans
        ):  # columns that the first level drops by name have already left the schema
            tables = tuple(
                table | {"columns": []} if dropped_by(table) else table for table in tables
            )
        return _parse_steps(tables, "Recipe")

    def _learners_for_table(self, spec: LevelSpec) -> tuple[dict[str, LearnerSpec], dict[str, str]]:
        """By name: those that run, and why the others that suit the table do not."""
        task = self.schema.task
        chosen = {}
        skipped = {}
        for learner in spec.learners:
            if not learner.when.suits(task, self.effective_rows, len(self.schema.features)):
                continue
            name = self._unique_name(learner)
            if absent := learner.when.absent_libraries():
                skipped[name] = f"{absent[0]} is not installed"
            elif name in self.left_out:
                skipped[name] = self.left_out[name]
            elif learner.optional and self.recipe.monotone and not self._holds_signs(learner):
                skipped[name] = NOT_MONOTONE
            else:
                chosen[name] = learner
        if chosen:
            return chosen, skipped
        problem = f"Recipe: no learner of level {len(self.plans) + 1}"
        if skipped:
            reasons = ", and ".join(dict.fromkeys(skipped.values()))
            raise InputError(f"{problem} can run, as {reasons}. Install it, or add a learner.")
        raise InputError(f"{problem} is for a {task} task of this size.")

    def _holds_signs(self, spec: LearnerSpec) -> bool:
        learner = build_learner(spec, spec.name_or_default, classifies=bool(self.schema.classes))
        return learner.holds_signs

    def _unique_name(self, spec: LearnerSpec) -> str:
        name = stem = spec.name_or_default
        number = 1
        while name in self.taken_names:
            number += 1
            name = f"{stem}_{number}"
        self.taken_names.add(name)
        self.names.append(name)
        return name

    def _build(
        self,
        spec: LearnerSpec,
        name: str,
        level_steps: Sequence[Step],
        setting: LevelSetting,
        reads: list[int],
    ) -> tuple[Learner, Chain]:
        where = f"Learner {name}"
        learner = build_learner(spec, name, classifies=bool(setting.labels))
        spellings = {feature.name: feature.spellings for feature in self.schema.features}
        learner.meet_table(setting.columns, spellings, setting.labels)
        steps = [*level_steps, *_parse_steps(spec.steps, where)]
        steps = [step.for_labels(setting.labels) for step in steps]
        if learner.combines_outputs:
            if FEATURES in reads or steps:
                raise InputError(
                    f"{where} combines the outputs of learners, "
                    "so its level can have no features or steps."
                )
            return learner, ()
        if self.recipe.monotone:
            _refuse_unordered(learner, steps)
        is_weighted = self.recipe.weight or any(step.weights_rows for step in steps)
        if is_weighted and not learner.takes_weights:
            raise InputError(
                f"{where} cannot take row weights, from --weight or from `focus`. "
                "Leave one of them out."
            )
        for step in steps:
            step.check(setting.columns, setting.labels)
            if step.makes_columns:  # later steps may name columns that are not known yet
                break
        chain = complete_chain(
            steps,
            has_categories=any(setting.columns.sizes),
            most_categories=learner.most_categories(setting.columns),
            takes_missing=learner.takes_missing,
            scale=learner.scale,
            in_place=not learner.is_built_in,
        )
        return learner, chain

    def _splits(self, spec: LevelSpec, gap: float) -> list[Split]:
        needs = LevelNeeds(
            index=len(self.plans),
            repeats=spec.repeats,
            refit=spec.refit,
            gap=gap,
            below=self.plans[-1].splits if self.plans else [],
        )
        splits = self.folds.splits(needs)
        if not any(split.holds_out for split in splits):
            raise InputError(
                f"Column {self.schema.time!r} spans too short a time to split {needs.index + 1} "
                "levels "
                "forward. Add history, shorten --gap, or pass --time none."
            )
        return splits

    def _folds_of_level(
        self, spec: LevelSpec, level_steps: Sequence[Step], first_chain: Chain
    ) -> Folds:
        if self.plans or not isinstance(self.folds, MixtureFolds) or self.folds.holdout:
            return self.folds
        if not any(isinstance(step, Mixture) and step.responsibilities for step in level_steps):
            raise InputError(
                'Recipe: folds of the kind "mixture" need a mixture among the steps of the first '
                "level."
            )
        return replace(self.folds, steps=first_chain, repeats=spec.repeats)

    def _pooled_fits(
        self, level_steps: Sequence[Step], setting: LevelSetting, splits: list[Split]
    ) -> list[FitSpec]:
        """The fallback for segments that cannot have fits of their own. It must be cheap."""
        spec = self.recipe.pooled or LearnerSpec(learner="logistic")
        cleaning = [step for step in level_steps if step.cleans]
        learner, steps = self._build(spec, "pooled", cleaning, setting, [FEATURES])
        return [
            FitSpec(
                learner=learner, place=0, steps=steps, level=setting, folds=self.folds, split=split
            )
            for split in splits
            if split.repeat == 0
        ]

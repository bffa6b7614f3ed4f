"""The method. The commands, the functions and the estimators all train through `train_stack`."""

from dataclasses import dataclass, replace

from stacking.errors import InputError
from stacking.features.stage import FeatureTable
from stacking.metrics.thresholds import choose_threshold
from stacking.model.stack import Stack
from stacking.runtime.runner import Future, Runner
from stacking.storage.checkpoints import Checkpoints
from stacking.training.assembly import assemble, list_fitted_rows
from stacking.training.copies import find_copies
from stacking.training.leaks import refuse_leaks
from stacking.training.level_plans import IDLE, OUT_OF_TIME
from stacking.training.levels import FittedLevel, fit_level, sample_for_level
from stacking.training.meta_train import MetaTrainSet, make_meta_train_set
from stacking.training.own_samples import draw_own_samples
from stacking.training.plan import TrainingPlan, keep_copies_together, without_learners
from stacking.training.sample import Sample, draw_sample
from stacking.training.sinks import Sink
from stacking.training.trial import idle_learners, needs_trial


@dataclass(frozen=True)
class TrainedStack:
    """The model, and what a report needs to know of how it was made."""

    stack: Future[Stack]
    plan: TrainingPlan
    sample: Sample
    levels: list[FittedLevel]
    meta_train: MetaTrainSet
    threshold: float


def train_stack(
    runner: Runner,
    plan: TrainingPlan,
    *,
    unlabeled: FeatureTable | None,
    checkpoints: Checkpoints | None,
    sink: Sink,
) -> TrainedStack:
    """Fit each level on the out-of-fold outputs of those below it.

    The fits see only a sample of a large table. The meta pass then reads every row, predicts those
    that the sample lacked, and gives `sink` the meta train set.
    """
    timed = plan.journal.timed
    with timed("gathering"):
        sample = draw_sample(runner, plan, unlabeled)
        if likeness := find_copies(runner, plan, sample):
            del sample  # or the workers would hold two
            plan = keep_copies_together(runner, plan, likeness)
            sample = draw_sample(runner, plan, unlabeled)
        refuse_leaks(runner, plan, sample)

    if needs_trial(plan):
        with timed("trial"):
            plan = without_learners(plan, idle_learners(runner, plan, sample, checkpoints), IDLE)
    with timed("gathering"):
        sample = replace(sample, own=draw_own_samples(runner, plan, sample.pool))
    fitted_rows = list_fitted_rows(runner, plan, sample)  # while the fits run

    levels: list[FittedLevel] = []
    for index in range(len(plan.levels)):
        level_plan = plan.levels[index]
        with timed(level_plan.title):
            inputs = sample_for_level(runner, plan, sample, levels)
            levels.append(fit_level(runner, plan, level_plan, inputs, checkpoints))
            plan = without_learners(plan, levels[-1].out_of_time, OUT_OF_TIME)

    with timed("meta train set"):
        meta_train = make_meta_train_set(runner, plan, levels, sink)
    threshold = _threshold(plan, meta_train)
    stack = assemble(runner, plan, sample, levels, fitted_rows=fitted_rows, threshold=threshold)
    return TrainedStack(stack, plan, sample, levels, meta_train, threshold)


def _threshold(plan: TrainingPlan, meta_train: MetaTrainSet) -> float:
    recipe = plan.recipe
    if plan.schema.task != "binary":
        return 0.5
    curve = meta_train.tallies["stack"].curves[0]
    is_given = recipe.threshold[0].isdigit()
    if not is_given and not curve.recall.any():
        raise InputError(
            f"No held-out row of {plan.table.name} is positive, so there is nothing to judge by. "
            "Add later rows."
        )
    return choose_threshold(curve, recipe.threshold, recipe.review_cost, recipe.miss_cost)

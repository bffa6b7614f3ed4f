"""A *side* of an evaluation is a model, or a set of past scores."""

from dataclasses import dataclass

from stacking.evaluation.past_scores import PastScores
from stacking.evaluation.rows import Period
from stacking.features.background import NO_BACKGROUND, Background
from stacking.metrics.learners import predictor_names
from stacking.model.fitted_rows import TwinShares
from stacking.model.schema import Schema
from stacking.model.stack import Stack
from stacking.runtime.runner import Future, Runner


def _expects_few_positives(stack: Stack) -> bool:
    """Whether most training rows scored under a half."""
    if stack.baseline is None:
        return False
    upper_edges = stack.baseline.edges[-1]
    shares = stack.baseline.shares[-1, : len(upper_edges)]
    return bool(shares[upper_edges <= 0.5].sum() > 0.5)


def _describe(stack: Stack) -> tuple[Schema, Period | None, TwinShares, bool, list[str]]:
    return (
        stack.schema,
        Period.of(stack.training_period),
        stack.fitted_rows.twin_shares if stack.fitted_rows else TwinShares(),
        _expects_few_positives(stack),
        predictor_names(stack.levels)[:-1],
    )


@dataclass
class ModelSide:
    """A model on the workers, and the little that the driver needs to know of it."""

    stack: Future[Stack]
    background: Background  # of the table that it is judged on
    schema: Schema
    period: Period | None
    twin_shares: TwinShares
    expects_few_positives: bool
    learners: list[str]  # with their plain mean

    @classmethod
    def on_workers(
        cls, runner: Runner, stack: Future[Stack], background: Background = NO_BACKGROUND
    ) -> "ModelSide":
        return cls(stack, background, *runner.result(runner.submit(_describe, stack)))

    @property
    def periods(self) -> list[Period]:
        return [self.period] if self.period else []


Side = ModelSide | PastScores

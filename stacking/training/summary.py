"""What a training run reports: the content of metrics.json."""

from typing import Any

import numpy as np

from stacking.metrics.summaries import describe_tallies
from stacking.metrics.tally import HEADLINES, LOWER_IS_BETTER, Tallies
from stacking.model.level import Level
from stacking.model.outputs import from_probability, learner_probabilities
from stacking.model.stack import Stack
from stacking.tables.survey import add_up
from stacking.tasks import Future
from stacking.training.baseline import IMPORTANCE_SCORES, importance
from stacking.training.pipeline import Training
from stacking.training.samples import Known

QUICK_TO_SCORE = ("lightgbm", "histogram_forest", "logistic", "mlp", "decision_tree", "adaboost", "gradient_boosting")


def _correlation(known: Known, level: Level) -> list[list[float]]:
    each = learner_probabilities(
        known.outputs[:, :: len(known.numbers) // 50_000 + 1], [level.output] * len(level.learners)
    )
    margins = [(from_probability(own, "logit") if level.classes else own).ravel() for own in each]
    with np.errstate(all="ignore"):
        return list(np.nan_to_num(np.atleast_2d(np.corrcoef(margins))).round(4).tolist())


def _weights(stack: Stack) -> dict[str, float]:
    return {stack.levels[level - 1].learners[index]: weight for (level, index), weight in stack.meta_weights.items()}


def _verdict(scores: dict[str, Any], task: str) -> str:
    metric = HEADLINES[task]
    values = {name: own[metric] for name, own in scores.items() if own[metric] is not None}
    if "stack" not in values:
        return ""
    stack, sign = values.pop("stack"), -1 if metric in LOWER_IS_BETTER else 1
    best = max(values, key=lambda name: sign * values[name])
    rival = "the plain mean" if best == "mean" else best
    name = metric.replace("_", " ").replace("rmse", "RMSE")
    figures = f"out-of-fold {name} is {stack:,.5g}, against {values[best]:,.5g} for {rival}"
    return f"Stacking {'helped' if sign * (stack - values[best]) > 0 else 'did not help'}: {figures}."


def summarise_run(training: Training, stack: Future, test: Tallies) -> dict[str, Any]:
    runner, schema, plans = training.runner, training.schema, training.plans
    extras = [
        runner.submit(_weights, stack),
        runner.submit(_correlation, training.levels[0].known, plans[0].empty_level()),
    ]
    if schema.segment is None:  # a column's part differs from segment to segment
        is_quick = all(learner.family in QUICK_TO_SCORE for learner in plans[0].learners)
        extras.append(runner.submit(importance, stack, training.sample, IMPORTANCE_SCORES // (1 if is_quick else 10)))
    effort = add_up([level.effort for level in training.levels])
    out_of_fold = describe_tallies(training.meta_train.tallies, training.threshold)
    weights, correlation, *importances = runner.gather(extras)
    fits = {learner.name: len(plan.splits) for plan in plans for learner in plan.learners}
    removed = [(*key.rsplit("/", 1), count) for key, count in effort.removed.items()]
    summary = {
        "recipe": training.name,
        "task": schema.task,
        "target": schema.target,
        "classes": schema.classes,
        "threshold": training.threshold if schema.task == "binary" else None,
        "rows": {
            "read": training.roles.rows,
            "used": training.rows,
            "fitted": round(training.kept.sum()),
            **training.census.skipped,
        },
        "features": [feature.name for feature in schema.features],
        "left_out": training.roles.left_out,
        "folds": {"kind": training.folds.kind, "count": training.folds.count, "repeats": training.recipe.repeats},
        "fits": {"total": effort.fits, "reused": effort.reused},
        "learners": [
            {"name": name, "level": index, "weight": weights.get(name), "fit_seconds": effort.seconds.get(name, 0.0)}
            for index, plan in enumerate(plans, 1)
            for name in (learner.name for learner in plan.learners)
        ],
        "removed": [
            {"learner": name, "step": step, "rows_per_fit": count / fits[name]}
            for name, step, count in removed
            if name in fits
        ],
        "out_of_fold": out_of_fold,
        "test": describe_tallies(test, training.threshold) if test and test["stack"].rows else None,
        "verdict": _verdict(out_of_fold["scores"], schema.task),
        "correlation": correlation,
        "importance": importances[0] if importances else {},
        "notes": training.notes,
        "seconds": training.seconds,
    }
    if schema.segment:
        total = len(schema.segment.categories)
        summary["segments"] = {"total": total, "fitted": training.own_segments, "pooled": total - training.own_segments}
    return summary

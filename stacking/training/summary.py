"""What a training run reports: the content of metrics.json."""

from typing import Any

import numpy as np

from stacking.metrics.paired import Paired
from stacking.metrics.summaries import describe_tallies
from stacking.metrics.tally import HEADLINES, LOWER_IS_BETTER
from stacking.model.level import Level
from stacking.model.outputs import from_probability, learner_probabilities
from stacking.model.stack import Stack
from stacking.runtime.runner import Future, add_up
from stacking.training.baseline import IMPORTANCE_SCORES, importance
from stacking.training.pipeline import Training
from stacking.training.samples import Known

VERDICTS = {
    "better": "Stacking helped",
    "worse": "Stacking did not help",
    "no clear difference": "Stacking made no clear difference",
}
QUICK_TO_SCORE = (
    "lightgbm",
    "histogram_forest",
    "logistic",
    "mlp",
    "decision_tree",
    "adaboost",
    "gradient_boosting",
)


def _correlation(known: Known, level: Level) -> list[list[float]]:
    each = learner_probabilities(
        known.outputs[:, :: len(known.numbers) // 50_000 + 1], [level.output] * len(level.learners)
    )
    margins = [(from_probability(own, "logit") if level.classes else own).ravel() for own in each]
    with np.errstate(all="ignore"):
        return list(np.nan_to_num(np.atleast_2d(np.corrcoef(margins))).round(4).tolist())


def _weights(stack: Stack) -> dict[str, float]:
    return {
        stack.levels[level - 1].learners[index]: weight
        for (level, index), weight in stack.meta_weights.items()
    }


def _verdict(scores: dict[str, Any], task: str, paired: Paired, names: list[str]) -> str:
    """The stack against the best of its learners and their mean. `names` are those of `paired`."""
    metric = HEADLINES[task]
    values = {
        name: metrics[metric] for name, metrics in scores.items() if metrics[metric] is not None
    }
    if "stack" not in values:
        return ""
    stack = values.pop("stack")
    best = (min if metric in LOWER_IS_BETTER else max)(values, key=values.__getitem__)
    gap = paired.among([names.index(best), names.index("stack")]).differences()[0].get(metric)
    if gap is None:
        return ""
    rival = "the plain mean" if best == "mean" else best
    metric_name = metric.replace("_", " ").replace("rmse", "RMSE")
    return (
        f"{VERDICTS[gap['verdict']]}: out-of-fold {metric_name} is {stack:,.5g}, against {values[best]:,.5g} for "
        f"{rival} (95% interval of the difference: {gap['low']:+.2g} to {gap['high']:+.2g})."
    )


def summarise_run(training: Training, stack: Future, test: dict[str, Any] | None) -> dict[str, Any]:
    runner, schema, plans = training.runner, training.schema, training.plans
    extras = [
        runner.submit(_weights, stack),
        runner.submit(_correlation, training.levels[0].known, plans[0].empty_level()),
    ]
    if schema.segment is None:  # a column's part differs from segment to segment
        is_quick = all(learner.family in QUICK_TO_SCORE for learner in plans[0].learners)
        extras.append(
            runner.submit(
                importance, stack, training.sample, IMPORTANCE_SCORES // (1 if is_quick else 10)
            )
        )
    meta_train = training.meta_train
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
        "folds": {
            "kind": training.folds.kind,
            "count": training.folds.count,
            "repeats": training.recipe.repeats,
        },
        "fits": {"total": effort.fits, "reused": effort.reused},
        "learners": [
            {
                "name": name,
                "level": index,
                "weight": weights.get(name),
                "fit_seconds": effort.seconds.get(name, 0.0),
            }
            for index, plan in enumerate(plans, 1)
            for name in (learner.name for learner in plan.learners)
        ],
        "removed": [
            {"learner": name, "step": step, "rows_per_fit": count / fits[name]}
            for name, step, count in removed
            if name in fits
        ],
        "out_of_fold": out_of_fold,
        "test": test,
        "verdict": _verdict(
            out_of_fold["scores"], schema.task, meta_train.paired[0], list(meta_train.tallies)
        ),
        "correlation": correlation,
        "importance": importances[0] if importances else {},
        "notes": training.notes,
        "seconds": training.seconds,
    }
    if schema.segment:
        total = len(schema.segment.categories)
        summary["segments"] = {
            "total": total,
            "fitted": training.own_segments,
            "pooled": total - training.own_segments,
        }
    return summary

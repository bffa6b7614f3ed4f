"""Describe a model from its file alone."""

from typing import Any, TypedDict

from stacking.model.level import Level
from stacking.model.opaque import Opaque
from stacking.model.stack import FORMAT_VERSION, Stack


class LearnerDescription(TypedDict):
    name: str
    level: int  # from 1
    form: str | None  # None if the model keeps no fit of it
    fits: int
    weight: float | None  # in the meta-learner
    needs: dict[str, str]  # the version of each library that scoring it imports


def _learners(level: Level, number: int, stack: Stack) -> list[LearnerDescription]:
    """In a segmented level, as in its first segment."""
    segments = [code for code, shelved in enumerate(level.segments) if shelved is not None]
    fits = level.fits_of(segments[0]) if segments else level.fits
    learners = []
    for index, name in enumerate(level.learners):
        forms = [fit.form for fit in fits if fit.learner == index]
        needs: dict[str, str] = {}
        for form in forms:
            if isinstance(form, Opaque):
                needs |= form.versions
        learner = LearnerDescription(
            name=name,
            level=number,
            form=type(forms[0]).__name__ if forms else None,
            fits=len(forms) * max(len(segments), 1),
            weight=stack.meta_weights.get((number, index)),
            needs=needs,
        )
        learners.append(learner)
    return learners


def describe_model(stack: Stack) -> dict[str, Any]:
    """What `stacking inspect` prints. The model's own notes bring keys of their own."""
    schema = stack.schema
    learners = []
    for number, level in enumerate(stack.levels, 1):
        learners += _learners(level, number, stack)
    return {
        "format": FORMAT_VERSION,
        "time_limit": None,  # format 1 says none of these five
        "screen": None,
        "skipped": {},
        "dropped": [],
        "searches": {},
        **stack.about,
        "task": schema.task,
        "target": schema.target,
        "classes": schema.classes,
        "threshold": stack.threshold if schema.task == "binary" else None,
        "ids": schema.ids,
        "segment": schema.segment and schema.segment.column,
        "features": [
            {"name": feature.name, "kind": feature.kind, "categories": len(feature.categories)}
            for feature in schema.features
        ],
        "learners": learners,
    }

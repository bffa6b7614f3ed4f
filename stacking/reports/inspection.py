"""Describe a model from its file alone."""

from typing import Any

from stacking.model.level import Level
from stacking.model.opaque import Opaque
from stacking.model.stack import FORMAT_VERSION, Stack


def _learners(level: Level, number: int, stack: Stack) -> list[dict[str, Any]]:
    """In a segmented level, as in its first segment."""
    own = [code for code, shelved in enumerate(level.segments) if shelved is not None]
    fits = level.fits_of(own[0]) if own else level.fits
    found = []
    for index, name in enumerate(level.learners):
        forms = [fit.form for fit in fits if fit.learner == index]
        needs = {
            module: version
            for form in forms
            if isinstance(form, Opaque)
            for module, version in form.versions.items()
        }
        shape = {
            "form": type(forms[0]).__name__ if forms else None,
            "fits": len(forms) * max(len(own), 1),
        }
        found.append(
            {
                "name": name,
                "level": number,
                **shape,
                "weight": stack.meta_weights.get((number, index)),
                "needs": needs,
            }
        )
    return found


def describe_model(stack: Stack) -> dict[str, Any]:
    schema = stack.schema
    return {
        "format": FORMAT_VERSION,
        **stack.about,
        "task": schema.task,
        "target": schema.target,
        "classes": schema.classes,
        "threshold": stack.threshold if schema.task == "binary" else None,
        "ids": schema.ids,
        "segment": schema.segment and schema.segment.column,
        "features": [
            {"name": each.name, "kind": each.kind, "categories": len(each.categories)}
            for each in schema.features
        ],
        "learners": [
            each
            for number, level in enumerate(stack.levels, 1)
            for each in _learners(level, number, stack)
        ],
    }

"""What the learners that only combine the outputs of others have in common."""

from typing import Self

from stacking.errors import InputError
from stacking.learners.learner import Learner
from stacking.recipes.recipe import LearnerSpec


class Combiner(Learner):
    combines_outputs = True
    takes_missing = True
    needs_classes = False

    @classmethod
    def build(cls, spec: LearnerSpec, name: str, *, classifies: bool) -> Self:
        if spec.params or spec.search or spec.steps:
            raise InputError(f"Learner {name} takes no parameters, search or steps. Remove them.")
        if cls.needs_classes and not classifies:
            raise InputError(f"Learner {name} needs classes, and this is a regression. Remove it.")
        return cls(name)

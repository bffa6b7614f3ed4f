"""A user weights classes by their labels, and a library sees the classes as numbers."""

from collections.abc import Callable, Mapping

from stacking.learners.learner import Learner

Weights = Mapping[object, float]


def change_class_weights(learner: Learner, change: Callable[[Weights], Weights]) -> None:
    """Change each table of class weights, in the learner's estimator and in its search."""

    def changed(key: str, value: object) -> object:
        return change(value) if _is_about_weights(key) and isinstance(value, Mapping) else value

    assert learner.estimator is not None
    params = learner.estimator.get_params()
    tables = {key: changed(key, value) for key, value in params.items() if _is_about_weights(key)}
    learner.estimator.set_params(**tables)
    if learner.search:
        grid = {
            key: [changed(key, value) for value in values]
            for key, values in learner.search.params.items()
        }
        learner.search = learner.search.model_copy(update={"params": grid})


def _is_about_weights(key: str) -> bool:
    return key.endswith(("class_weight", "class_weights"))

"""CatBoost's gradient-boosted trees. The library is an optional extra.

It gets categories as `encode` leaves them, since its own statistics of them have no form. A user's
own that names `cat_features` gets them as they are, and is opaque.
"""

import copy
import inspect
import json
import tempfile
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np
from sklearn.base import BaseEstimator

from stacking.learners.converted import Converted, NoForm, margin_or_value
from stacking.learners.early_stopping import Booster
from stacking.learners.frames import filled, frame_for
from stacking.learners.learner import FitSetting
from stacking.learners.parts import splits_on_categories
from stacking.learners.tree_forms import before_rounding, concatenate
from stacking.model.frame import Frame
from stacking.model.layers import Layers
from stacking.model.records import Array
from stacking.model.trees import Trees
from stacking.steps.inner_splits import ValidationSplit
from stacking.steps.step import Columns, FitRows

# CatBoost refuses two names for one parameter, and `get_params` lists only those that were set.
ROUND_NAMES = ("iterations", "n_estimators", "num_boost_round", "num_trees")
SEED_NAMES = ("random_seed", "random_state")
RATE_NAMES = ("learning_rate", "eta")
PATIENCE_NAMES = ("early_stopping_rounds", "od_wait")
TAKEN_OVER = (*PATIENCE_NAMES, "od_type", "verbose", "silent")
DEFAULT_ROUNDS = 1000
# The losses whose prediction is the sum of the trees, or its sigmoid or softmax.
MARGIN_LOSSES = ("Logloss", "CrossEntropy", "MultiClass")
VALUE_LOSSES = ("RMSE", "MAE", "MAPE", "Quantile", "Expectile", "Huber", "Lq", "LogCosh")


class CatBoost(Booster):
    classifier = "catboost:CatBoostClassifier"
    regressor = "catboost:CatBoostRegressor"
    install_advice = "Install it with `pip install 'dask-stacking[catboost]'`."
    cost = 30

    def parameter_names(self) -> set[str]:
        return set(inspect.signature(type(self.estimator)).parameters)

    def configure(self) -> None:
        """Also keep it from writing logs, and take over its early stopping."""
        params = self.estimator.get_params()
        self.take_patience_from(params, PATIENCE_NAMES)
        params = {name: value for name, value in params.items() if name not in TAKEN_OVER}
        params |= {
            "thread_count": 1,
            "logging_level": "Silent",
            "allow_writing_files": False,
            "allow_const_label": True,
        }
        self.estimator = type(self.estimator)(**params)

    def most_categories(self, columns: Columns) -> int:
        return max(columns.sizes) if splits_on_categories(self.estimator) else 0

    def frame(self, rows: FitRows) -> Frame | None:
        if self.is_built_in and not splits_on_categories(self.estimator):
            return None
        # It refuses a missing category.
        return filled(frame_for(rows, self.spellings), rows.x, rows.columns.categories.tolist())

    def constrain(self, estimator: BaseEstimator, signs: tuple[int, ...]) -> None:
        estimator.set_params(monotone_constraints=list(signs))

    def unset_seeds(self) -> list[str]:
        name = _name_in_use(self.estimator, SEED_NAMES)
        return [] if name in self.estimator.get_params() else [name]

    def fit_estimator(
        self, estimator: BaseEstimator, rows: FitRows, setting: FitSetting
    ) -> Converted:
        from catboost import CatBoostError

        try:
            return super().fit_estimator(estimator, rows, setting)
        except CatBoostError as error:
            if "All features are either constant or ignored" not in str(error):
                raise
        return _prior(rows)  # a small segment may have nothing that varies

    def most_rounds(self, estimator: BaseEstimator) -> int:
        return estimator.get_params().get(_name_in_use(estimator, ROUND_NAMES), DEFAULT_ROUNDS)

    def fit_rounds(self, estimator: BaseEstimator, rows: FitRows, rounds: int) -> Converted:
        estimator.set_params(**{_name_in_use(estimator, ROUND_NAMES): rounds})
        return self._boost(estimator, rows)

    def best_round(self, estimator: BaseEstimator, split: ValidationSplit, patience: int) -> int:
        from catboost import Pool

        held_out = split.validation
        pool = Pool(
            self.matrix(held_out),
            held_out.y,
            weight=held_out.weights,
            cat_features=estimator.get_params().get("cat_features"),
            thread_count=1,
        )
        trial = copy.deepcopy(estimator)  # once fitted, it takes no new parameters
        self._boost(trial, split.fitted, eval_set=pool, early_stopping_rounds=patience)
        # CatBoost picks its rate by the number of rounds, which a second fit is about to change.
        estimator.set_params(**{_name_in_use(estimator, RATE_NAMES): trial.learning_rate_})
        return trial.tree_count_

    def _boost(self, estimator: BaseEstimator, rows: FitRows, **options: object) -> Converted:
        estimator.fit(self.matrix(rows), rows.y, sample_weight=rows.weights, **options)
        return self.converted(estimator, rows)

    @classmethod
    def convert(cls, estimator: BaseEstimator, x: Array, y: Array) -> Converted:
        loss = estimator.get_all_params()["loss_function"].partition(":")[0]
        if loss not in (*MARGIN_LOSSES, *VALUE_LOSSES) or estimator.get_cat_feature_indices():
            raise NoForm
        with tempfile.TemporaryDirectory() as folder:  # it shows exact splits only in a file
            path = Path(folder, "model.json")
            estimator.save_model(str(path), format="json")
            model = json.loads(path.read_bytes())

        columns = model["features_info"]["float_features"]
        missing_left = np.array([column["nan_value_treatment"] != "AsTrue" for column in columns])
        roots = model.get("trees") or [
            _unfold(tree["splits"] or [], tree["leaf_values"]) for tree in model["oblivious_trees"]
        ]
        scale, bias = model["scale_and_bias"]
        parts = [_flatten(root, missing_left, scale) for root in roots]
        base = np.zeros(parts[0].values.shape[1]) + bias
        return Converted(concatenate(parts, base), margin_or_value(estimator))


def _name_in_use(estimator: BaseEstimator, names: tuple[str, ...]) -> str:
    params = estimator.get_params()
    return next((name for name in names if name in params), names[0])


def _prior(rows: FitRows) -> Converted:
    """The same prediction for every row."""
    weights = rows.weights_or_ones()
    if rows.classes:
        biases = np.log(np.bincount(rows.y, weights) + 1e-300)
    else:
        biases = np.array([np.average(rows.y, weights=weights)])
    form = Layers([np.zeros((len(biases), len(rows.x)))], [biases])
    return Converted(form, "margin" if rows.classes else "value")


class _Split(TypedDict):
    float_feature_index: int
    border: float  # a value above it goes right


class _Node(TypedDict):
    """As CatBoost writes it: a split and its two sides, or a leaf's value."""

    split: NotRequired[_Split]
    left: NotRequired["_Node"]
    right: NotRequired["_Node"]
    value: NotRequired[float | list[float]]


def _unfold(splits: list[_Split], values: list[float]) -> _Node:
    """A symmetric tree has one split for each level. The last picks the half of the leaves."""
    if not splits:
        return {"value": values}
    half = len(values) // 2
    return {
        "split": splits[-1],
        "left": _unfold(splits[:-1], values[:half]),
        "right": _unfold(splits[:-1], values[half:]),
    }


def _flatten(root: _Node, missing_left: Array, scale: float) -> Trees:
    """One tree. `missing_left` has an entry for each column."""
    splits: list[_Split] = []
    children: list[list[int]] = []
    leaves: list[float | list[float]] = []

    def add(node: _Node) -> int:
        if "split" not in node:
            leaves.append(node["value"])
            return ~(len(leaves) - 1)
        number = len(splits)
        splits.append(node["split"])
        children.append([])
        children[number] = [add(node["left"]), add(node["right"])]
        return number

    add(root)
    features = np.array([split["float_feature_index"] for split in splits], np.int32)
    borders = np.array([split["border"] for split in splits], np.float32)
    return Trees(
        sizes=np.array([len(splits)], np.int32),
        outputs=np.zeros(1, np.int32),
        features=features,
        thresholds=before_rounding(borders),
        missing_left=missing_left[features],
        children=np.array(children, np.int32).reshape(-1, 2),
        category_counts=np.zeros(len(splits), np.uint8),
        categories=np.empty(0, np.int32),
        values=scale * np.array(leaves, float).reshape(len(leaves), -1),
        base=np.zeros(0),
    )

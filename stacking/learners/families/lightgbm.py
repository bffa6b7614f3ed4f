"""LightGBM's gradient-boosted trees."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, clone

from stacking.learners.converted import Converted, margin_or_value
from stacking.learners.early_stopping import Booster
from stacking.learners.estimator import Params
from stacking.learners.learner import FitSetting
from stacking.learners.lightgbm_text import gives_margins, read_trees
from stacking.model.frame import Frame
from stacking.model.opaque import Opaque
from stacking.model.records import Array
from stacking.steps.binning import MISSING_BYTE
from stacking.steps.inner_splits import ValidationSplit, split_for_validation
from stacking.steps.step import FitRows
from stacking.threads import FOLLOW_OPENMP, openmp_threads

# LightGBM otherwise keeps every leaf's histograms: 20 MB a leaf, for 5,000 columns.
HISTOGRAM_MIB = 256
PATIENCE_NAMES = (
    "early_stopping_round",
    "early_stopping_rounds",
    "early_stopping",
    "n_iter_no_change",
)
RATE_ALIASES = {"eta", "shrinkage_rate"}
LONGEST_STRIDE = 4
FASTEST_TRIAL_RATE = 0.16  # beyond it, a trial overfits sooner than the fit would
THREAD_NAMES = ("num_threads", "num_thread", "nthread", "nthreads")
# With these it reads the numbers themselves, or columns by their places.
UNBINNED_PARAMS = {
    "linear_tree",
    "linear_trees",
    "zero_as_missing",
    "use_missing",
    "max_bin_by_feature",
    "forcedsplits_filename",
    "forcedbins_filename",
}


class LightGbm(Booster):
    classifier = "lightgbm:LGBMClassifier"
    regressor = "lightgbm:LGBMRegressor"
    install_advice = (
        "LightGBM needs OpenMP: "
        "`apt-get install libgomp1`, `dnf install libgomp` or `brew install libomp`."
    )
    takes_categories = True
    cost = 10

    @classmethod
    def defaults(cls, params: Params) -> Params:
        samples_rows = "subsample" in params or "bagging_fraction" in params
        if samples_rows and "bagging_freq" not in params:
            return {"subsample_freq": 1}  # or LightGBM ignores the share
        return {}

    def parameter_names(self) -> set[str]:
        return super().parameter_names() | _all_aliases()

    def configure(self) -> None:
        """Also make it repeatable and bounded in memory, and take over its early stopping."""
        super().configure()
        params = self.estimator.get_params()
        fixed = {
            "verbose": -1,
            "deterministic": True,
            "force_col_wise": not params.get("force_row_wise"),
        }
        if not params.keys() & {"histogram_pool_size", "hist_pool_size"}:
            fixed["histogram_pool_size"] = HISTOGRAM_MIB
        fixed |= {name: FOLLOW_OPENMP for name in THREAD_NAMES if name in params}
        fixed |= {name: 0 for name in PATIENCE_NAMES if name in params}
        self.estimator.set_params(**fixed)
        self.take_patience_from(params, PATIENCE_NAMES)

    @property
    def takes_bins(self) -> bool:
        params = self.estimator.get_params()
        wants_finer_bins = params.get("max_bin", MISSING_BYTE) > MISSING_BYTE
        needs_numbers = self.search or self.transform or params.keys() & UNBINNED_PARAMS
        return self.is_built_in and not (wants_finer_bins or needs_numbers)

    def fit_estimator(
        self, estimator: BaseEstimator, rows: FitRows, setting: FitSetting
    ) -> Converted:
        estimator.set_params(n_jobs=FOLLOW_OPENMP)
        with openmp_threads(setting.threads):
            converted = self._fit_once(estimator, rows)
            converted = converted or super().fit_estimator(estimator, rows, setting)
        estimator.set_params(n_jobs=1)  # in case it is stored as it is
        return converted

    def _fit_once(self, estimator: BaseEstimator, rows: FitRows) -> Converted | None:
        """Binned rows are so many that the validation rows are not worth a second fit.

        That is unless they are the newest.
        """
        if not (self.patience and rows.is_binned and rows.times is None):
            return None
        split = split_for_validation(rows)
        if split is None:
            return None
        self._boost_until_no_gain(estimator, split, self.patience)
        return self.converted(estimator, rows)

    def most_rounds(self, estimator: BaseEstimator) -> int:
        return estimator.n_estimators

    def fit_all_rounds(
        self, estimator: BaseEstimator, rows: FitRows, setting: FitSetting
    ) -> Converted:
        return self.converted(self._boost(estimator, rows), rows)

    def fit_rounds(self, estimator: BaseEstimator, rows: FitRows, rounds: int) -> Converted:
        estimator.set_params(n_estimators=rounds)
        return self.converted(self._boost(estimator, rows), rows)

    def best_round(self, estimator: BaseEstimator, split: ValidationSplit, patience: int) -> int:
        """The trial takes longer strides, so that it costs a part of what the fit does."""
        stride = self._stride(estimator)
        trial = clone(estimator).set_params(
            learning_rate=estimator.learning_rate * stride,
            n_estimators=math.ceil(estimator.n_estimators / stride),
        )
        self._boost_until_no_gain(trial, split, math.ceil(patience / stride))
        # Dart never stops early, and has no best round.
        return round((trial.best_iteration_ or trial.n_estimators) * stride)

    def _stride(self, estimator: BaseEstimator) -> float:
        """How many of the fit's rounds one of the trial's stands for."""
        if estimator.get_params().keys() & RATE_ALIASES:
            return 1
        return float(np.clip(FASTEST_TRIAL_RATE / estimator.learning_rate, 1, LONGEST_STRIDE))

    def _boost(self, estimator: BaseEstimator, rows: FitRows, **options: object) -> BaseEstimator:
        estimator.fit(
            _table_of(rows),
            rows.y,
            sample_weight=rows.weights,
            categorical_feature=rows.columns.categories.tolist(),
            **options,
        )
        # Arrow's columns must have names, and it would warn of every array that lacks them.
        estimator._fitted_with_feature_names = False
        return estimator

    def _boost_until_no_gain(
        self, estimator: BaseEstimator, split: ValidationSplit, patience: int
    ) -> None:
        import lightgbm

        self._boost(
            estimator,
            split.fitted,
            eval_X=(_table_of(split.validation),),
            eval_y=(split.validation.y,),
            eval_sample_weight=[split.validation.weights],
            callbacks=[lightgbm.early_stopping(patience, verbose=False)],
        )

    @classmethod
    def convert(cls, estimator: BaseEstimator, x: Array, y: Array) -> Converted:
        text = estimator.booster_.model_to_string()
        trees = read_trees(text)
        if callable(estimator.objective):
            return Converted(trees, margin_or_value(estimator))
        return Converted(trees, "margin" if gives_margins(text) else "value")

    @classmethod
    def opaque(cls, estimator: BaseEstimator, classifies: bool, frame: Frame | None) -> Converted:
        if not callable(estimator.objective):
            return super().opaque(estimator, classifies, frame)
        # It cannot know the link of the user's objective, so it has no probabilities.
        form = replace(Opaque.of(estimator, "predict", frame), options={"raw_score": True})
        return Converted(form, margin_or_value(estimator))


def _table_of(rows: FitRows) -> Array | pa.Table:
    """(rows, columns). LightGBM reads bytes from Arrow, where it would copy an array to floats."""
    if not rows.is_binned:
        return rows.x.T
    cells = [pa.array(column, mask=column == MISSING_BYTE) for column in rows.x]
    return pa.table(cells, names=[f"Column_{place}" for place in range(len(cells))])


@cache
def _all_aliases() -> frozenset[str]:
    """LightGBM has no public list of its parameters, and ignores a misspelt one."""
    from lightgbm.basic import _ConfigAliases

    groups = _ConfigAliases._get_all_param_aliases().values()
    return frozenset(name for names in groups for name in names)

"""What the classifier and the regressor share: fitting, predicting and saving."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import TransformerMixin, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from stacking.errors import InputError
from stacking.estimators.classes import as_labels
from stacking.estimators.history import history_source
from stacking.estimators.left_out import warn_of_left_out
from stacking.estimators.parameters import StackParameters
from stacking.estimators.rows import (
    FOLD,
    GROUP,
    WEIGHT,
    as_columns,
    checked_target,
    given_folds,
    target_name,
)
from stacking.features.in_memory import is_records
from stacking.keywords import Names, TableLike
from stacking.metrics.summaries import without_plots
from stacking.model.level import output_names
from stacking.model.records import Array
from stacking.predictor import Model
from stacking.recipes.recipe import Recipe, recipe_name
from stacking.reports.pages import training_page
from stacking.runtime.connecting import Connection, connect
from stacking.runtime.runner import Runner
from stacking.scoring.explaining import Explanation
from stacking.spelling import errors_name_keywords
from stacking.storage.checkpoints import Checkpoints
from stacking.storage.files import Location
from stacking.storage.models import save_model
from stacking.storage.publishing import real_name
from stacking.tables.frame_source import FrameSource, path_or_source
from stacking.tables.memory import (
    Frame,
    Values,
    as_frame,
    column_names,
    index_names,
    is_frame,
    is_lazy,
)
from stacking.tables.sources import Source, source_of
from stacking.training.inputs import TrainingInput
from stacking.training.job import report_files
from stacking.training.sinks import InMemory
from stacking.training.summary import summarise_run
from stacking.training.train import TrainedStack, train_stack


def _has_names(X: Frame) -> bool:
    """A frame, dicts, or a row as a series. A series of numbered cells is a mistaken column."""
    if isinstance(X, pd.Series):
        return X.index.inferred_type == "string"
    return is_frame(X) or isinstance(X, Mapping) or is_records(X)


def _header(X: Frame) -> Frame:
    """Something with the columns of `X`, in which scikit-learn can find their names."""
    if isinstance(X, pa.Table):
        return pd.DataFrame(columns=X.column_names)
    if is_frame(X) and is_lazy(X):
        return X._meta
    return X


def _index_in_use(X: Frame, recipe: Recipe) -> list[str]:
    """As in scikit-learn, the index is no feature. A parameter may name it, though."""
    named = {*recipe.id, *recipe.drop, *recipe.categorical, recipe.segment, recipe.time}
    named |= {*recipe.entity, *(name for entity in recipe.entity for name in entity.split("+"))}
    return [name for name in index_names(X) if name in named]


def _unlabeled_source(rows: Frame | None, names: Sequence[str]) -> Source | None:
    """A frame's columns are found by name, if it has names. An array's are those of `X`."""
    if rows is None:
        return None
    rows = as_frame(rows)
    if set(names) & set(column_names(rows)):
        return source_of(path_or_source(rows, "unlabeled"))
    return FrameSource(rows, names)


class BaseStack(TransformerMixin, StackParameters):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    def _checked(self, X: Frame, reset: bool) -> Frame:
        """Frames keep their types, and a fitted stack finds their columns by name."""
        X = as_frame(X)
        if not reset and _has_names(X):
            return X
        if is_frame(X) or is_lazy(X):
            validate_data(self, _header(X), reset=reset, skip_check_array=True)
            return X
        fewest_rows = 2 if reset else 0
        return validate_data(
            self,
            X,
            reset=reset,
            dtype=None,
            ensure_all_finite=False,
            ensure_min_samples=fewest_rows,
        )

    def _column_names(self, X: Frame) -> list[str]:
        if is_frame(X):
            return column_names(X)
        return [f"x{place}" for place in range(self.n_features_in_)]

    def _splits_by_cv(self, X: Frame, groups: Values | None) -> bool:
        """Whether scikit-learn's splitter gives the folds, and not the recipe."""
        if self.cv is None:
            return False
        if not isinstance(self.cv, Integral):
            return True
        # As in scikit-learn, a number of folds for its estimators means the unshuffled ones.
        return bool(self.estimators) and not is_lazy(X) and not self.time and groups is None

    def _row_columns(
        self, X: Frame, y: Values, sample_weight: Values | None, groups: Values | None
    ) -> dict[str, Values]:
        """The weights, and the groups or the folds, under their names as columns."""
        if not self._splits_by_cv(X, groups):
            return as_columns({WEIGHT: sample_weight, GROUP: groups})
        y = np.asarray(y)
        splitter = check_cv(self.cv, y, classifier=is_classifier(self))
        return as_columns({WEIGHT: sample_weight, FOLD: given_folds(splitter, X, y, groups)})

    def _fit_classes(self, y: Values) -> Array | None:
        """The classes in the model's order, or None for a regression."""
        return None

    @errors_name_keywords
    def fit(
        self,
        X: Frame,
        y: Values,
        sample_weight: Values | None = None,
        groups: Values | None = None,
        unlabeled: Frame | None = None,
        *,
        history: TableLike | None = None,
        labels: TableLike | None = None,
    ) -> Self:
        """`X` is (rows, columns), as an array or any frame. Rows of one group share a fold.

        `history` has further rows of the entities, which only feed the features. Their labels are
        in a column with the name of `y`, or in the table `labels`.
        """
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        X = self._checked(X, reset=True)
        names = self._column_names(X)
        targets = checked_target(y)
        target = target_name(targets if is_lazy(y) else y, taken=[*names, *index_names(X)])
        classes = self._fit_classes(targets)
        columns = {target: targets, **self._row_columns(X, targets, sample_weight, groups)}
        recipe = self._recipe(target, classes, columns=columns, has_unlabeled=unlabeled is not None)
        inputs = TrainingInput(
            name="custom" if self.estimators else recipe_name(self.recipe),
            recipe=recipe,
            table=FrameSource(
                X,
                names=[*names, *_index_in_use(X, recipe)],
                extras=columns,
                classes={} if classes is None else {target: classes},
            ),
            unlabeled=_unlabeled_source(unlabeled, names),
            history=history_source(recipe, history, labels, as_labels(classes)),
        )
        checkpoints = Checkpoints(real_name(self.checkpoints)) if self.checkpoints else None
        with connect(Connection(), "inline", self.n_jobs) as runner:
            planned = inputs.plan(runner, as_labels(classes))
            warn_of_left_out(planned.plan)
            trained = train_stack(
                runner,
                planned.plan,
                unlabeled=planned.unlabeled,
                checkpoints=checkpoints,
                sink=InMemory(),
            )
            self.model_ = Model(runner.result(trained.stack), names, classes)
            self._keep_results(runner, trained)
        return self

    def _keep_results(self, runner: Runner, trained: TrainedStack) -> None:
        self.meta_train_ = pa.concat_tables(trained.meta_train.stored.tables).to_pandas()
        ids = trained.plan.schema.ids
        self._summary = summarise_run(
            runner,
            trained,
            model="",  # known once it is saved, as is its hash
            model_hash=runner.share(""),
            test=None,
            duplicate_ids=int(self.meta_train_.duplicated(ids).sum()) if ids else 0,
        )
        self.metrics_ = without_plots(dict(self._summary["out_of_fold"]))

    def predict(
        self,
        X: Frame,
        *,
        history: TableLike | None = None,
        labels: TableLike | None = None,
        accept: Names = (),
    ) -> Frame:
        check_is_fitted(self)
        X = self._checked(X, reset=False)
        return self.model_.predict(X, history=history, labels=labels, accept=accept)

    def transform(
        self,
        X: Frame,
        *,
        history: TableLike | None = None,
        labels: TableLike | None = None,
        accept: Names = (),
    ) -> Frame:
        """The meta test set: each first-level learner's output, averaged over its fits."""
        check_is_fitted(self)
        X = self._checked(X, reset=False)
        return self.model_.transform(X, history=history, labels=labels, accept=accept)

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Array:
        check_is_fitted(self)
        stack = self.model_.stack
        return np.array(output_names(stack.levels[0].learners, stack.schema.classes), object)

    def explain(
        self,
        X: Frame,
        *,
        history: TableLike | None = None,
        labels: TableLike | None = None,
        accept: Names = (),
    ) -> Explanation | list[Explanation]:
        """The score of each row, and the columns that raised it most."""
        check_is_fitted(self)
        X = self._checked(X, reset=False)
        return self.model_.explain(X, history=history, labels=labels, accept=accept)

    @property
    def importances_(self) -> dict[str, float]:
        """By column or group of history, adding up to 1."""
        check_is_fitted(self)
        return self.model_.importances_

    @property
    def feature_importances_(self) -> Array:
        """(columns of `X`,), adding up to 1."""
        check_is_fitted(self)
        return self.model_.feature_importances_

    @errors_name_keywords
    def save(self, path: Location) -> None:
        """Write the model that `stacking score` and `stacking.load` read, with its report."""
        check_is_fitted(self)

        def report(url: str, model_hash: str) -> dict[str, bytes]:
            summary = self._summary | {"model": url, "model_hash": model_hash}
            return report_files(summary, training_page)

        save_model(self.model_.stack, path, report)

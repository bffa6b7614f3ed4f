"""What a user's estimator takes, judged by the parts that it is made of."""

from collections.abc import Iterator

from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer, make_column_selector

from stacking.steps.step import Columns

# An estimator that has one of these set splits on categories itself.
CATEGORY_PARAMS = ("enable_categorical", "categorical_features", "cat_features")


def parts_of(estimator: BaseEstimator) -> Iterator[BaseEstimator]:
    """The estimator, and all those inside it."""
    yield estimator
    for value in estimator.get_params().values():
        if hasattr(value, "get_params") and not isinstance(value, type):
            yield value


def _input_tag(part: BaseEstimator, name: str) -> bool:
    try:
        return bool(getattr(part.__sklearn_tags__().input_tags, name))
    except AttributeError:
        return False


def may_take_missing(estimator: BaseEstimator) -> bool:
    """A scaler's `allow_nan` says only that it hands NaN on."""
    return any(
        _input_tag(part, "allow_nan")
        for part in parts_of(estimator)
        if not type(part).__module__.startswith("sklearn.preprocessing")
    )


def splits_on_categories(part: BaseEstimator) -> bool:
    params = part.get_params(deep=False)
    values = (params.get(name) for name in CATEGORY_PARAMS)
    return any(value is not None and value is not False for value in values)


def reads_categories(estimator: BaseEstimator, columns: Columns) -> bool:
    return any(
        splits_on_categories(part) or _encodes(part) or _picks_a_category(part, columns)
        for part in parts_of(estimator)
    )


def _encodes(part: BaseEstimator) -> bool:
    name = type(part).__name__
    return name.endswith("Encoder") or name.startswith("LGBM") or _is_tagged_for_categories(part)


def _is_tagged_for_categories(part: BaseEstimator) -> bool:
    """scikit-learn's own imputers and naive Bayes have the tag too, and mean codes by it."""
    is_from_sklearn = type(part).__module__.startswith("sklearn.")
    return not is_from_sklearn and _input_tag(part, "categorical")


def _selections(part: BaseEstimator) -> list[object]:
    if not isinstance(part, ColumnTransformer):
        return []
    return [selection for _, _, selection in part.transformers]


def _picks_a_category(part: BaseEstimator, columns: Columns) -> bool:
    """Whether a column transformer asks for one by its name."""
    names = set(columns.take(columns.categories).names)
    for selection in _selections(part):
        picked = selection if isinstance(selection, list | tuple) else [selection]
        if any(isinstance(name, str) and name in names for name in picked):
            return True
    return False


def selects_text(estimator: BaseEstimator) -> bool:
    """Whether it looks for categories as columns of objects, and would miss a `category`."""
    dtypes = [
        (selection.dtype_include, selection.dtype_exclude)
        for part in parts_of(estimator)
        for selection in _selections(part)
        if isinstance(selection, make_column_selector)
    ]
    named = str(dtypes).lower()
    return "categor" not in named and any(word in named for word in ("object", "str", "'o'"))

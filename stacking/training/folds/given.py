"""Folds that a column of the table gives."""

from typing import ClassVar

from stacking.model.records import Array
from stacking.training.folds.base import Folds
from stacking.training.rows import Rows


class GivenFolds(Folds):
    kind: ClassVar = "column"

    def _deal(self, rows: Rows, earlier: Array) -> list[Array]:
        assert rows.given_folds is not None
        return [rows.given_folds] * self.repeats

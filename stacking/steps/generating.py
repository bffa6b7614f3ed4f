"""Generate features that trees would need many splits to imitate."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import NonNegativeInt

from stacking.model.form import Form, for_kernel
from stacking.model.generated import CellTable, Generated
from stacking.model.kernels.generated import OPERATORS, calculate_all, hash_cells
from stacking.model.records import Array
from stacking.steps.candidates import Chooser, Cross, group_means
from stacking.steps.encoding import Encode, TargetEncoder, encoded_targets
from stacking.steps.gains import Errors
from stacking.steps.inner_splits import validation_rows
from stacking.steps.step import Columns, FitRows, Setting, Step

MOST_CHOOSING_ROWS = 8000
FEWEST_CHOOSING_ROWS = 40
MOST_PILOT_TARGETS = 3
MOST_ADDED_CELLS = 20_000_000  # generated features times rows; a long table gets fewer features
CROSS_SMOOTHING = 10


class Generate(Encode):
    """Encodes the categories, and adds features that are made from the columns as they came."""

    makes_raw_numbers: ClassVar = True
    formulas: NonNegativeInt = 120  # ratios, products, differences and sums
    centrings: NonNegativeInt = 12  # numbers against the means of their categories
    crosses: NonNegativeInt = 24  # target encodings of two or three columns together

    def applies_to(self, has_categories: bool) -> bool:
        return True

    def stands_in_for(self, needed: Step) -> bool:
        return isinstance(needed, Encode)

    def run(self, rows: FitRows, setting: Setting) -> tuple[Form | None, FitRows]:
        encoding, encoded = super().run(rows, setting)
        chooser = self._chooser(rows, encoded, setting)
        if chooser is None:
            return encoding, encoded
        wanted = self.formulas + self.centrings + self.crosses
        share = min(1, MOST_ADDED_CELLS / max(wanted * len(rows.y), 1))
        formulas = chooser.formulas(round(self.formulas * share))
        centrings = chooser.centrings(round(self.centrings * share))
        crosses = chooser.crosses(round(self.crosses * share))

        x = for_kernel(rows.x)
        calculated = np.empty((len(formulas), len(rows.y)), np.float32)
        calculate_all(x, formulas, calculated)
        tables = [_centring(x, key, operand) for key, operand in centrings]
        parts = [encoded.x, calculated, *(table.look_up(x) for table in tables)]
        encoder = TargetEncoder(rows, CROSS_SMOOTHING, setting.gap)
        for cross in crosses:
            table, cross_fitted = _target_encoding(x, cross, encoder)
            tables.append(table)
            parts.append(cross_fitted)

        columns = encoded.columns + Columns.numeric(_names(rows.columns, formulas, tables))
        generated = replace(encoded, x=np.vstack(parts), columns=columns)
        return Generated(encoding, formulas, tables), generated

    def _chooser(self, rows: FitRows, encoded: FitRows, setting: Setting) -> Chooser | None:
        """It sees no validation row, so that early stopping is not misled by the choice."""
        random = np.random.default_rng(setting.seed)
        places = np.flatnonzero(rows.is_real & ~validation_rows(rows))
        if len(places) < FEWEST_CHOOSING_ROWS:
            return None
        places = random.permutation(places)[:MOST_CHOOSING_ROWS]
        targets = encoded_targets(rows)[:MOST_PILOT_TARGETS, places]
        weights = rows.relative_weights()[places]
        errors = Errors.of_pilot(
            encoded.x.take(places, axis=1), targets, weights, classifies=rows.classes > 0
        )
        x = for_kernel(rows.x.take(places, axis=1))
        worth = _worth(x, rows.columns, targets, weights)
        return Chooser(x, rows.columns, errors, worth, setting.seed)


def _worth(x: Array, columns: Columns, targets: Array, weights: Array) -> Array:
    """What each column says of the target by itself."""
    means = np.average(targets, axis=1, weights=weights, keepdims=True)
    errors = Errors((targets - means) * weights, np.ones(targets.shape) * weights)
    return np.array(
        [
            errors.gain_of_cross(hash_cells(x, np.array([column])))
            if size
            else errors.gain_of_number(x[column].astype(np.float32))
            for column, size in enumerate(columns.sizes)
        ]
    )


def _centring(x: Array, key: int, operand: int) -> CellTable:
    columns = np.array([key])
    cells, groups = np.unique(hash_cells(x, columns), return_inverse=True)
    means = group_means(x[operand], groups, len(cells))
    return CellTable(columns, cells, means[None].astype(np.float32), centred=operand)


def _target_encoding(x: Array, cross: Cross, encoder: TargetEncoder) -> tuple[CellTable, Array]:
    """The table for new rows, and these rows' own values. Neither has the encoder's count."""
    columns = np.array(cross)
    cells, groups = np.unique(hash_cells(x, columns), return_inverse=True)
    values, cross_fitted = encoder.encode(groups, len(cells) + 1)
    return CellTable(columns, cells, values[:-1]), cross_fitted[:-1]


def _names(columns: Columns, formulas: Array, tables: list[CellTable]) -> list[str]:
    names = [
        f"{columns.names[first]} {OPERATORS[operation]} {columns.names[second]}"
        for operation, first, second in formulas
    ]
    for table in tables:
        cross = " & ".join(columns.names[column] for column in table.columns)
        if table.centred is None:
            names += [f"{cross} ~{output}" for output in range(len(table.values))]
        else:
            names.append(f"{columns.names[table.centred]} in {cross}")
    return names

"""From each side's values to the columns of an interval: the labels, then the overall value."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastcxr._runtime.threads import slices
from fastcxr._runtime.types import Bools, Floats, Ints
from fastcxr.stats.engine.measure import CELLS_AT_ONCE, Values
from fastcxr.stats.engine.resample import Side
from fastcxr.stats.options import Undefined


@dataclass(frozen=True, eq=False)
class Contrast:
    """One score, or `between(first, second)` of two."""

    sides: Sequence[Side]
    between: Callable[[Floats, Floats], Floats] = np.subtract
    undefined: Undefined = "skip_label"

    @cached_property
    def averaged(self) -> Bools:
        """The labels that every side defines on the data, which the overall value covers."""
        defined = [side.with_all_labels(side.estimate.defined)[0] for side in self.sides]
        return np.asarray(defined[0] & defined[-1])

    @property
    def is_one_whole_score(self) -> bool:
        return len(self.sides) == 1 and len(self.sides[0].kept) == self.sides[0].n_labels

    def _joined(self, by_side: Sequence[Floats]) -> Floats:
        return by_side[0] if len(by_side) == 1 else self.between(*by_side)

    @cached_property
    def _undefined_on_data(self) -> Ints:
        on_data = [side.with_all_labels(side.estimate.per_label)[0] for side in self.sides]
        return np.isnan(self._joined(on_data)).nonzero()[0]

    def columns(self, values: Sequence[Values], *, in_place: bool = False) -> Floats:
        """(replicates, labels + 1). A side that has one replicate keeps it throughout.

        `in_place` spares the copy of one score's values, which must come from `Values.blank`.
        """
        count = max(len(drawn.per_label) for drawn in values)
        columns = values[0].per_label.base
        if not (in_place and self.is_one_whole_score and isinstance(columns, np.ndarray)):
            # Everything after this works column by column, which is quicker in Fortran's order.
            columns = np.empty((count, len(self.averaged) + 1), order="F")
        for rows in slices(count, columns.size // CELLS_AT_ONCE):
            part = [drawn if len(drawn.per_label) == 1 else drawn.of_rows(rows) for drawn in values]
            columns[rows, :-1], columns[rows, -1] = self._labels_and_overall(part)
        if len(undefined := self._undefined_on_data):
            columns[:, undefined] = np.nan
        return columns

    def _labels_and_overall(self, values: Sequence[Values]) -> tuple[Floats, Floats]:
        if self.is_one_whole_score and self.undefined == "skip_label":
            return values[0].per_label, values[0].overall(self.averaged)
        pairs = list(zip(self.sides, values, strict=True))
        per_label = self._joined([side.with_all_labels(drawn.per_label) for side, drawn in pairs])
        defined = self.averaged
        for side, drawn in pairs:
            defined = defined & side.with_all_labels(drawn.defined)
        overall = self._joined([drawn.overall(side.of_kept(defined)) for side, drawn in pairs])
        if self.undefined == "skip_replicate":
            overall = np.where(defined[:, self.averaged].all(axis=1), overall, np.nan)
        return per_label, overall

    def filled_columns(self, values: Sequence[Values]) -> Floats:
        """The same, but a label that a resample lacks stays in the mean, at its estimate."""
        columns = self.columns(values)
        if self.undefined == "skip_label" and np.isnan(columns[:, :-1][:, self.averaged]).any():
            pairs = zip(self.sides, values, strict=True)
            complete = [filled(drawn, side.estimate) for side, drawn in pairs]
            columns[:, -1] = self.columns(complete)[:, -1]
        return columns


def filled(values: Values, estimate: Values) -> Values:
    """With each undefined label at its estimate."""
    per_label = np.where(np.isnan(values.per_label), estimate.per_label, values.per_label)
    operands = tuple(map(filled, values.operands, estimate.operands))
    return values._replace(per_label=per_label, operands=operands)

"""Inputs that name one class for each row, turned into a column of 0 and 1 for each class."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastcxr._runtime.arrays import Unpacked, is_missing, unpack
from fastcxr._runtime.errors import InputError
from fastcxr._runtime.ids import as_ids, encode
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, ArrayLike, Ints
from fastcxr.data.findings import closest_spellings

_BLANK = -1
_MAX_CELLS = 2**28  # of rows times classes; more classes than this allows are ids or scores


class RowClasses(NamedTuple):
    """The distinct classes in sorted order, and each row's position among them."""

    names: tuple[str, ...]
    codes: Ints
    are_numbers: bool
    index: Array | None  # type: ignore[assignment]

    @classmethod
    def of(cls, given: Unpacked, name: str) -> "RowClasses":
        values = given.values.reshape(-1)
        known = np.ones(len(values), bool) if given.mask is None else ~given.mask.reshape(-1)
        if values.dtype.kind == "O" and set(map(type, values.tolist())) != {str}:
            known &= ~np.fromiter(map(is_missing, values.tolist()), bool, len(values))
        elif values.dtype.kind == "f":
            known &= ~np.isnan(values)
        if values.dtype.kind in "OU":
            known[known] = values[known] != ""
        distinct, positions = encode(as_ids(values[known], name))
        if len(distinct) * len(values) > _MAX_CELLS:
            raise InputError(
                f"{name} names {len(distinct):,} classes in {len(values):,} rows, which is too "
                "many. Pass each row's class, and not its id or its score."
            )
        codes = np.full(len(values), _BLANK)
        codes[known] = positions
        names = tuple(map(str, distinct.tolist()))
        if listed := [cell for cell in names if "|" in cell]:
            raise InputError(
                f"{name} holds {listed[0]!r}, which lists several findings. Pass a column of 0 and "
                "1 for each finding, as fastcxr.io.read_labels makes them."
            )
        return cls(names, codes, distinct.dtype.kind == "i", given.index)

    def spelled_as(self, names: Sequence[str]) -> "RowClasses":
        """Class numbers stand for positions among `names`, unless those are numbers too."""
        if self.are_numbers and not any(name.isdecimal() for name in names):
            new = {str(position): name for position, name in enumerate(names)}
            if beyond := [number for number in self.names if number not in new]:
                raise InputError(
                    f"Row {self.first_row_of(beyond[0])} has the class {beyond[0]}, which names "
                    f"none of the {len(names)} labels, counted from 0. Number the classes from 0, "
                    f"or list the numbers in {option('labels')}."
                )
        else:
            closest = closest_spellings(self.names, names)
            new = {name: found[0] for name, found in closest.items() if len(found) == 1}
        return self._replace(names=tuple(new.get(name, name) for name in self.names))

    def first_row_of(self, name: str) -> int:
        return int(np.argmax(self.codes == self.names.index(name)))

    def columns(self, names: Sequence[str]) -> Unpacked:
        """A row of another class is all 0, and a blank row is all NaN."""
        position = {name: column for column, name in enumerate(names)}
        column = np.array([*(position.get(name, -1) for name in self.names), -1])[self.codes]
        values = column[:, None] == np.arange(len(names))
        if (blank := self.codes == _BLANK).any():
            values = np.where(blank[:, None], np.float32("nan"), values)
        return Unpacked(values, None, tuple(names), self.index)


def unpack_keeping_blanks(data: ArrayLike, name: str) -> Unpacked:
    """NumPy would turn a NaN in a list of names into the name "nan"."""
    given = unpack(data, name)
    if given.values.dtype.kind in "US" and isinstance(data, list | tuple):
        return Unpacked(np.array(data, dtype=object))
    return given


def is_one_column(given: Unpacked) -> bool:
    return given.values.ndim == 1 or given.values.shape[1:] == (1,)


def holds_names(given: Unpacked) -> bool:
    """Whether this is one column of words. Text such as "1" is a number read as text, no name."""
    if given.values.dtype.kind not in "OUS" or not is_one_column(given):
        return False
    cells = given.values.reshape(-1)
    if not isinstance(next((cell for cell in cells if not is_missing(cell)), None), str | bytes):
        return False
    return not any(map(_is_number, set(cells.tolist())))


def _is_number(cell: object) -> bool:
    try:
        return bool(np.isfinite(float(cell)))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return False

"""Bringing truth and predictions to one shape, with their columns matched by name.

Inputs that name one class for each row become a column of 0 and 1 for each class.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastcxr._runtime.arrays import Unpacked, is_missing, pick_columns, unpack, unpack_numbers
from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.ids import as_ids, encode, label_names
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import ArrayLike, Index, Ints
from fastcxr.data.findings import closest_spellings, respelled, with_sets_listed

_BLANK = -1
_MAX_CELLS = 2**28  # of rows times classes; more classes than this allows are ids or scores


class RowClasses(NamedTuple):
    """The distinct classes in sorted order, and each row's position among them."""

    names: tuple[str, ...]
    codes: Ints
    are_numbers: bool
    index: Index | None  # type: ignore[assignment]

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


def pair_columns(
    y_true: ArrayLike,
    y_score: ArrayLike,
    score_name: str,
    labels: ArrayLike,
    has_classes: bool,
) -> tuple[Unpacked, Unpacked, tuple[str, ...], bool]:
    """Both inputs as numbers (rows, labels), the labels' names, and whether these are classes.

    They are if the truth names each row's class, or if `has_classes` says so. Predictions can
    name classes only as "y_pred".
    """
    wanted = None if labels is None else tuple(with_sets_listed(label_names(labels)))
    truth = unpack_keeping_blanks(y_true, "y_true")
    predicted = unpack_keeping_blanks(y_score, score_name)
    names_predicted = holds_names(predicted)
    if names_predicted and score_name != "y_pred":
        raise InputError(
            f"{score_name} holds the names of classes, and scores are needed here. Pass a column "
            "of scores for each class, or use a metric such as accuracy without a threshold."
        )
    if holds_names(truth) or (has_classes and is_one_column(truth)):
        classes = RowClasses.of(truth, "y_true")
        numbered = has_classes and score_name == "y_pred" and _holds_whole_numbers(predicted)
        if names_predicted or numbered:
            chosen = RowClasses.of(predicted, score_name)
            wanted, classes, chosen = _named_on_both_sides(classes, chosen, wanted)
            predicted = chosen.columns(wanted)
        else:
            predicted = as_matrix(predicted, score_name, wanted)
            wanted, classes, predicted = _classes_of_columns(classes, predicted, wanted)
        truth, has_classes = classes.columns(wanted), set(classes.names) <= set(wanted)
    else:
        truth = as_matrix(truth, "y_true", wanted)
        if names_predicted and truth.values.shape[1] > 1 and (wanted or truth.columns):
            names = wanted or truth.columns or ()
            chosen = RowClasses.of(predicted, score_name).spelled_as(names)
            _check_shared(names, chosen.names)
            predicted, has_classes = chosen.columns(names), True
        else:
            predicted = as_matrix(predicted, score_name, wanted)
    (n_rows, n_labels), (n_scored, n_predicted) = truth.values.shape, predicted.values.shape
    if n_rows != n_scored:
        raise InputError(
            f"y_true has {n_rows:,} rows and {score_name} has {n_scored:,}. Pass one prediction "
            "for each row, with labels along the second axis."
        )
    if n_labels == 1 and n_predicted > 1:
        raise InputError(
            f"y_true has one column and {score_name} has {n_predicted}. Pass one column, that of "
            f"the positive class ({score_name}[:, 1]); for several classes, "
            f"{option('multi_class', 'ovr')}."
        )
    if truth.columns or predicted.columns:
        truth, predicted = _titled(truth, predicted.columns), _titled(predicted, truth.columns)
    if truth.columns and predicted.columns and n_labels > 1:
        predicted = _spelled_as(truth.columns, predicted)
        if unshared := sorted(set(truth.columns) ^ set(predicted.columns or ())):
            raise InputError(
                f"These columns are in only one of y_true and {score_name}: {listing(unshared)}. "
                f"Rename them, or choose the columns to score with {option('labels')}."
            )
        predicted = pick_columns(predicted, truth.columns, score_name)
    elif n_labels != n_predicted:
        raise InputError(
            f"y_true has {n_labels} columns and {score_name} has {n_predicted}. "
            "Pass one column for each label in both."
        )
    names = wanted or truth.columns or predicted.columns or _numbered(n_labels)
    return truth, predicted, names, has_classes and n_labels > 1


@functools.lru_cache(maxsize=8)
def _numbered(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def as_matrix(data: ArrayLike, name: str, wanted: Sequence[str] | None) -> Unpacked:
    """Numbers (rows, labels). `wanted` picks a frame's columns, and names those of an array."""
    given = _titled(unpack(data, name), wanted)
    if wanted and given.columns and given.values.ndim == 2:
        given = pick_columns(_spelled_as(wanted, given), wanted, name)
    values, mask, columns, index = unpack_numbers(given, name)
    if values.ndim not in (1, 2):
        raise InputError(f"{name} has shape {values.shape}. Pass (rows,) or (rows, labels).")
    if not values.size:
        raise InputError(f"{name} is empty. Pass at least one row and one label.")
    if values.ndim == 1:
        values, mask = values[:, None], None if mask is None else mask[:, None]
    if wanted and len(wanted) != values.shape[1]:
        raise InputError(
            f"{option('labels')} has {len(wanted)} names, but {name} has {values.shape[1]} "
            "columns. Pass one name for each column."
        )
    return Unpacked(values, mask, columns, index)


def _spelled_as(names: Sequence[str], frame: Unpacked) -> Unpacked:
    """Columns such as prob_Oedema under the names that they stand for."""
    new = respelled(frame.columns or (), names)
    return frame._replace(columns=tuple(new.get(name, name) for name in frame.columns or ()))


def _titled(given: Unpacked, names: Sequence[str] | None) -> Unpacked:
    """A pandas frame's columns 0, 1, 2, ... are no names, unless `names` refers to them."""
    if names and given.index is not None and given.columns is None and given.values.ndim == 2:
        numbers = _numbered(given.values.shape[1])
        if set(names) <= set(numbers):
            return given._replace(columns=numbers)
    return given


def _holds_whole_numbers(given: Unpacked) -> bool:
    values = given.values
    if not is_one_column(given) or values.dtype.kind not in "iuf":
        return False
    return values.dtype.kind != "f" or np.array_equal(values, values.round(), equal_nan=True)


def _named_on_both_sides(
    truth: RowClasses, chosen: RowClasses, wanted: tuple[str, ...] | None
) -> tuple[tuple[str, ...], RowClasses, RowClasses]:
    """By default, every class that either side names, in sorted order."""
    if wanted:
        truth, chosen = truth.spelled_as(wanted), chosen.spelled_as(wanted)
        _check_shared(truth.names, wanted, option("labels"))
    elif truth.are_numbers == chosen.are_numbers:
        chosen = chosen.spelled_as(truth.names)
    if not (truth.are_numbers and chosen.are_numbers):
        _check_shared((*truth.names, *(wanted or ())), chosen.names)
    return wanted or tuple(encode(np.array(truth.names + chosen.names))[0].tolist()), truth, chosen


def _check_shared(classes: Sequence[str], named: Sequence[str], where: str = "y_pred") -> None:
    if set(classes).isdisjoint(named):
        raise InputError(
            f"y_true has the classes {listing(dict.fromkeys(classes))}, and {where} has "
            f"{listing(named)}. Name them alike, or for class numbers list the names in order with "
            f"{option('labels')}."
        )


def _classes_of_columns(
    truth: RowClasses, predicted: Unpacked, wanted: tuple[str, ...] | None
) -> tuple[tuple[str, ...], RowClasses, Unpacked]:
    """Classes are the columns' names or their numbers; failing both, they are in sorted order."""
    n_columns, names = predicted.values.shape[1], wanted
    if n_columns == 1 and not truth.are_numbers:  # the scores of one class, which must be named
        names = wanted or _spelled_as(truth.names, predicted).columns
        if not names or names[0] not in truth.spelled_as(names).names:
            choices = listing(option("labels", [name]) for name in truth.names)
            raise InputError(
                "y_true names classes, and there is one column of predictions. Say which class it "
                f"is for, with one of {choices}.",
                kind="two_readings",
            )
        return names, truth.spelled_as(names), predicted
    if not wanted and not truth.are_numbers:
        predicted = _spelled_as(truth.names, predicted)
    if not (names := wanted or predicted.columns):
        names = _numbered(n_columns)
        if len(truth.names) == n_columns and not set(truth.names) <= set(names):
            names = truth.names
    truth = truth.spelled_as(names)
    if unknown := [name for name in truth.names if name not in names]:
        raise InputError(
            f"y_true is {unknown[0]} in row {truth.first_row_of(unknown[0])}, which names none of "
            f"the {n_columns} columns of scores. List the class of each column with "
            f"{option('labels')}."
        )
    return names, truth, predicted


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

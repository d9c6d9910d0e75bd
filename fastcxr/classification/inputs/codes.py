"""A copy of the inputs with a contiguous row for each label, and a code for each true label.

One pass checks and copies them, so that later changes to the user's arrays change no result.
"""

import math

import numpy as np

from fastcxr._runtime.arrays import Unpacked
from fastcxr._runtime.errors import InputError
from fastcxr._runtime.threads import map_threads, slices, thread_count
from fastcxr._runtime.types import Array, ArrayLike, Bools, Ints

NEGATIVE, POSITIVE, UNCERTAIN, MISSING, INVALID = range(5)
N_CODES = 5

# Cells read at once: few enough to stay in the cache while each label takes its column.
_CELLS_AT_ONCE = 80_000
_LONG_ROW = 2000  # from here on, a call for each label is quicker than a sum along an axis


def label_values(truth: Unpacked) -> Array:
    """The labels, with NaN for masked cells."""
    values = truth.values
    if truth.mask is not None:
        return np.where(truth.mask, np.nan, values.astype(np.float64))
    return values


def score_values(predicted: Unpacked, unused: Bools | None, *, order_only: bool) -> Array:
    """Scores as float32 or float64, never narrowed. A masked one is NaN, unless it is `unused`."""
    values = predicted.values
    if values.dtype.char not in "fd":
        widened = values.astype(np.float32 if values.dtype.itemsize <= 2 else np.float64)
        if values.dtype.itemsize >= 8 and not _same_numbers(values, widened):
            if not order_only:
                raise InputError(
                    f"y_score holds {values.dtype} values that float64 cannot. "
                    "Round them yourself, with .astype('float64')."
                )
            ranks = np.unique(values, return_inverse=True)[1].reshape(values.shape)
            widened = np.where(np.isnan(widened), np.nan, ranks + 2.0)  # clear of 0 and 1
        values = widened
    if predicted.mask is not None:
        filler = np.where(False if unused is None else unused, 0, np.nan).astype(values.dtype)
        values = np.where(predicted.mask, filler, values)
    return values


def _same_numbers(values: Array, widened: Array) -> bool:
    if values.dtype.kind == "f":
        return np.array_equal(values, widened, equal_nan=True)
    return bool(np.abs(widened).max() < 2**53)


def snapshot(
    labels: Array, scores: Array | None, n_threads: int | None
) -> tuple[Array, Ints, Array, bool]:
    """The labels' codes and their tally, then the scores and whether one is NaN."""
    codes = np.empty(labels.shape[::-1], np.uint8)
    copied = np.empty(0) if scores is None else np.empty(codes.shape, scores.dtype)
    threads = thread_count(n_threads, elements=labels.size // 4)

    def copy(rows: slice) -> bool:
        """True if a score is NaN."""
        codes[:, rows] = _coded(labels[rows]).T
        if scores is None:
            return False
        copied[:, rows] = scores[rows].T
        return math.isnan(scores[rows].min())

    parts = slices(len(labels), max(threads, labels.size // _CELLS_AT_ONCE))
    any_nan = any(map_threads(copy, parts, threads))
    return codes, count_codes(codes), copied, any_nan


def _coded(values: Array) -> Array:
    if values.dtype == np.bool_:
        return values.astype(np.uint8)  # not a view: True may be stored as 255
    positive, nonzero = values == 1, values != 0
    codes: Array = positive.view(np.uint8)
    if np.count_nonzero(nonzero) != np.count_nonzero(positive):
        codes = codes + (nonzero ^ positive) * np.uint8(INVALID)
        codes -= (values == np.int8(-1)) * np.uint8(INVALID - UNCERTAIN)
        codes -= (values != values) * np.uint8(INVALID - MISSING)
    return codes


def count_codes(codes: Array) -> Ints:
    """The tally (labels, N_CODES) of codes (labels, rows)."""
    tally = np.zeros((len(codes), N_CODES), np.int64)
    highest = int(codes.max(initial=0))
    for code in range(POSITIVE, highest + 1):
        tally[:, code] = _count_in_rows(codes if highest == POSITIVE else codes == code)
    tally[:, NEGATIVE] = codes.shape[1] - tally.sum(axis=1)
    return tally


def _count_in_rows(flags: Array) -> ArrayLike:
    if flags.shape[1] < _LONG_ROW:
        return flags.sum(axis=1, dtype=np.uint16)
    return list(map(np.count_nonzero, flags))

"""A copy of the inputs with a contiguous row for each label, and a code for each true label.

One pass checks and copies them, so that later changes to the user's arrays change no result.
"""

import numpy as np

from fastcxr._runtime.arrays import Unpacked
from fastcxr._runtime.errors import InputError
from fastcxr._runtime.jit import kernel
from fastcxr._runtime.simd import count_ones, differing, load, splat
from fastcxr._runtime.threads import map_threads, slices, thread_count
from fastcxr._runtime.types import Array, Bools, Ints

NEGATIVE, POSITIVE, UNCERTAIN, MISSING, INVALID = range(5)
N_CODES = 5

_CELLS_AT_ONCE = 2048  # few enough to stay in the first cache while each label takes its column
_FEWEST_ROWS_AT_ONCE = 64  # which fill a cache line of codes
_CELLS_PER_TASK = 8_000_000
_CODES_AT_ONCE = 64


def label_values(truth: Unpacked) -> Array:
    """The labels, with NaN for masked cells."""
    values = truth.values
    if truth.mask is not None:
        return np.where(truth.mask, np.nan, values.astype(np.float64))
    if values.dtype.char in "eg":  # kernels know neither half nor extended precision
        is_valid = np.isin(values, (0, 1, -1)) | np.isnan(values)
        return np.where(is_valid, values, np.inf).astype(np.float32)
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
    labels: Array,
    predictions: Array,
    n_threads: int | None,
    *,
    are_decisions: bool = False,
    for_ranking: bool = False,
) -> tuple[Array, Array, bool]:
    """The labels' codes; the scores, or the decisions' codes; and whether a score is NaN."""
    n_rows, n_labels = labels.shape
    codes = np.empty((n_labels, n_rows), np.uint8)
    copied = np.empty(codes.shape, np.uint8 if are_decisions else predictions.dtype)
    true_cells, predicted_cells = _as_stored(labels), _as_stored(predictions)
    # Ranking wakes the other threads anyway, so they may as well help with a smaller copy.
    threads = thread_count(n_threads, elements=labels.size // (4 if for_ranking else 16))

    def copy(rows: slice) -> bool:
        _copy_codes(true_cells, rows.start, rows.stop, codes)
        if not are_decisions:
            return _copy_scores(predicted_cells, rows.start, rows.stop, copied)
        _copy_codes(predicted_cells, rows.start, rows.stop, copied)
        return False

    parts = slices(n_rows, threads * -(-labels.size // (_CELLS_PER_TASK * threads)))
    return codes, copied, any(map_threads(copy, parts, threads))


def _as_stored(values: Array) -> Array:
    """(runs, cells), where a run is all the rows in turn, or one column of a data frame."""
    if values.flags.f_contiguous:
        return values.T
    return np.ascontiguousarray(values).reshape(1, -1)


@kernel(writes="codes")
def _copy_codes(runs: Array, first: int, stop: int, codes: Array) -> None:
    width = len(codes) // len(runs)
    at_once = _CELLS_AT_ONCE // width + _FEWEST_ROWS_AT_ONCE
    for run in range(len(runs)):
        for start in range(first, stop, at_once):
            cells = runs[run, start * width : stop * width][: at_once * width]
            n_rows, n_others = np.uint64(len(cells) // width), 0
            for cell in range(len(cells)):
                n_others += (cells[cell] != 0) & (cells[cell] != 1)
            for column in range(width):
                source, target = cells[column:], codes[run + column, start:]
                for row in range(n_rows):
                    value = source[row * np.uint64(width)]
                    code = np.uint8(value != 0)
                    if n_others:  # in arithmetic, since a branch would often be mispredicted
                        code += (INVALID - POSITIVE) * ((value != 0) & (value != 1))
                        code -= (INVALID - UNCERTAIN) * (value == -1)
                        code -= (INVALID - MISSING) * (value != value)
                    target[row] = code


@kernel(writes="scores")
def _copy_scores(runs: Array, first: int, stop: int, scores: Array) -> bool:
    """True if one is NaN."""
    width, any_nan = len(scores) // len(runs), False
    at_once = _CELLS_AT_ONCE // width + _FEWEST_ROWS_AT_ONCE
    for run in range(len(runs)):
        for start in range(first, stop, at_once):
            cells = runs[run, start * width : stop * width][: at_once * width]
            for cell in range(len(cells)):
                any_nan |= cells[cell] != cells[cell]
            for column in range(width):
                source, target = cells[column:], scores[run + column, start:]
                for row in range(np.uint64(len(cells) // width)):
                    target[row] = source[row * np.uint64(width)]
    return any_nan


def count_codes(codes: Array, n_codes: int = N_CODES) -> Ints:
    """The tally (labels, n_codes) of uint8 codes (labels, rows). Higher codes are not counted."""
    tally = np.empty((len(codes), n_codes), np.int64)
    _count_codes(np.ascontiguousarray(codes), tally)
    return tally


@kernel(writes="tally")
def _count_codes(codes: Array, tally: Ints) -> None:
    in_vectors = codes.shape[1] // _CODES_AT_ONCE * _CODES_AT_ONCE
    for label in range(len(codes)):
        of_label, left = codes[label], codes.shape[1]
        for code in range(tally.shape[1]):
            count = 0
            if left:
                count, wanted = in_vectors, splat(np.uint8(code), _CODES_AT_ONCE)
                for start in range(0, in_vectors, _CODES_AT_ONCE):
                    count -= count_ones(differing(load(of_label, start, _CODES_AT_ONCE), wanted))
                for found in of_label[in_vectors:]:
                    count += found == code
            tally[label, code] = count
            left -= count

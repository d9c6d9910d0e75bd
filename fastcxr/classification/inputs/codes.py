"""A copy of the inputs with a contiguous row for each label, and a code for each true label.

One pass checks and copies them, so that later changes to the user's arrays change no result.
"""

import numpy as np

from fastcxr._runtime.arrays import Unpacked
from fastcxr._runtime.errors import InputError
from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.threads import map_threads, slices, thread_count
from fastcxr._runtime.types import Array, Bools, Ints

NEGATIVE, POSITIVE, UNCERTAIN, MISSING, INVALID = range(5)
N_CODES = 5

# Rows read at once: few enough to stay in cache while each label takes its column.
BLOCK = 256


_CELLS_PER_TASK = 10_000_000


def label_values(truth: Unpacked) -> Array:
    """Labels in a type that the kernels take, with NaN for masked cells."""
    values = truth.values
    if truth.mask is not None:
        return np.where(truth.mask, np.nan, values.astype(np.float64))
    if values.dtype == np.bool_:
        return values.astype(np.uint8)  # not a view: True may be stored as 255
    if values.dtype.char in "eg" or values.dtype == np.uint64:
        return values.astype(np.float64)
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
    threads = thread_count(n_threads, elements=labels.size)

    def copy(rows: slice) -> tuple[Ints, bool]:
        tally = np.empty((len(codes), N_CODES), np.int64)
        tile = np.empty((BLOCK, len(codes)), np.uint8)
        copy_labels(labels[rows], rows.start, tile, codes, tally)
        return tally, scores is not None and copy_scores(scores[rows], rows.start, copied)

    parts = slices(len(labels), max(threads, labels.size // _CELLS_PER_TASK))
    tallies, any_nan = zip(*map_threads(copy, parts, threads), strict=True)
    return codes, sum(tallies[1:], tallies[0]), copied, any(any_nan)


def count_codes(codes: Array) -> Ints:
    tally = np.empty((len(codes), N_CODES), np.int64)
    _count_codes(np.ascontiguousarray(codes), tally)
    return tally


@helper
def _count(codes: Array, tally: Ints) -> None:
    positives = others = np.uint32(0)
    for i in range(len(codes)):
        positives = np.uint32(positives + np.uint32(codes[i] == POSITIVE))
        others = np.uint32(others + np.uint32(codes[i] > POSITIVE))
    for code in range(N_CODES):
        tally[code] = 0
    if others:
        for i in range(len(codes)):
            tally[codes[i]] += 1
    else:
        tally[NEGATIVE], tally[POSITIVE] = len(codes) - np.int64(positives), positives


@kernel(writes="tally")
def _count_codes(codes: Array, tally: Ints) -> None:
    """tally (labels, N_CODES) of codes (labels, rows)."""
    for label in range(len(codes)):
        _count(codes[label], tally[label])


@helper
def _copy_column(block: Array, label: int, target: Array) -> None:
    # Four at a time keeps LLVM from emitting gathers, which are slower than plain loads.
    whole = len(block) // 4
    for quad in range(whole):
        row = np.uint64(4 * quad)
        for i in range(4):
            target[row + np.uint64(i)] = block[row + np.uint64(i), label]
    for rest in range(4 * whole, len(block)):
        target[rest] = block[rest, label]


@kernel(writes="tile codes tally")
def copy_labels(values: Array, first_row: int, tile: Array, codes: Array, tally: Ints) -> None:
    """Code values (rows, labels) into codes (labels, all rows) from `first_row`, and count them.

    `tile` is scratch of shape (BLOCK, labels).
    """
    n_rows, n_labels = values.shape
    coded = tile.reshape(-1)
    for start in range(0, n_rows, BLOCK):
        block = values[start : start + BLOCK]
        cell = np.uint64(0)
        for value in block.flat:
            unusual = UNCERTAIN if value == -1 else MISSING if value != value else INVALID
            coded[cell] = np.uint8(value == 1) + np.uint8((value != 0) & (value != 1)) * unusual
            cell += np.uint64(1)
        for label in range(n_labels):
            _copy_column(tile[: len(block)], label, codes[label][first_row + start :])
    for label in range(n_labels):
        _count(codes[label][first_row : first_row + n_rows], tally[label])


@kernel(writes="scores")
def copy_scores(values: Array, first_row: int, scores: Array) -> bool:
    """Copy values (rows, labels) into scores (labels, all rows); True if one is NaN."""
    any_nan = False
    for start in range(0, len(values), BLOCK):
        block = values[start : start + BLOCK]
        for label in range(values.shape[1]):
            column = scores[label][first_row + start :]
            _copy_column(block, label, column)
            for row in range(len(block)):
                any_nan |= column[row] != column[row]
    return any_nan

"""Our own label-major copy of the inputs, so that later changes to them change no result."""

import numpy as np

from fastcxr._runtime.arrays import Unpacked
from fastcxr._runtime.errors import InputError
from fastcxr._runtime.threads import map_threads, slices, thread_count
from fastcxr._runtime.types import Array, Bools, Ints
from fastcxr.classification import _input_kernels as kernels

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
        tally = np.empty((len(codes), kernels.N_CODES), np.int64)
        tile = np.empty((kernels.BLOCK, len(codes)), np.uint8)
        kernels.copy_labels(labels[rows], rows.start, tile, codes, tally)
        return tally, scores is not None and kernels.copy_scores(scores[rows], rows.start, copied)

    parts = slices(len(labels), max(threads, labels.size // _CELLS_PER_TASK))
    tallies, any_nan = zip(*map_threads(copy, parts, threads), strict=True)
    return codes, sum(tallies[1:], tallies[0]), copied, any(any_nan)


def count_codes(codes: Array) -> Ints:
    tally = np.empty((len(codes), kernels.N_CODES), np.int64)
    kernels.count_codes(np.ascontiguousarray(codes), tally)
    return tally

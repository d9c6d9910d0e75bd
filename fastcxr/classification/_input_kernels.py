"""One pass over each input matrix, which checks it and turns it label-major."""

import numpy as np

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.types import Array, Ints

NEGATIVE, POSITIVE, UNCERTAIN, MISSING, INVALID = range(5)
N_CODES = 5

# Rows read at once: few enough to stay in cache while each label takes its column.
BLOCK = 256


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
def count_codes(codes: Array, tally: Ints) -> None:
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


@kernel(writes="kinds")
def score_kinds(truth: Array, scores: Array, kinds: Array) -> None:
    """For each label, over its rows: 1 if the scores are constant, 2 if all 0 or 1, else 0."""
    for label in range(len(scores)):
        seen, first, constant, binary = 0, 0.0, True, True
        for row in range(scores.shape[1]):
            if truth[label, row] <= POSITIVE:
                score = np.float64(scores[label, row])
                first = first if seen else score
                seen += 1
                constant &= score == first
                binary &= (score == 0) | (score == 1)
                if not (constant or binary):
                    break
        kinds[label] = 0 if seen < 2 else 1 if constant else 2 if binary else 0

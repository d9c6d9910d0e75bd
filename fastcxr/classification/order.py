"""Putting each label's rows in order of falling score, which only resampling and curves need."""

from typing import NamedTuple

import numpy as np

from fastcxr._runtime.jit import kernel
from fastcxr._runtime.threads import map_threads
from fastcxr._runtime.types import Array, Bools
from fastcxr.classification._input_kernels import POSITIVE
from fastcxr.classification.inputs import Columns
from fastcxr.stats.ranking import Ranking


class Order(NamedTuple):
    """One label's rows in use, by falling score."""

    rows: Array  # uint32
    positive: Bools
    scores: Array


def order_label(truth: Array, scores: Array) -> Order:
    """Sorts words of (score, row), which is several times faster than an argsort."""
    row_bits = max(len(truth) - 1, 1).bit_length()
    words = np.empty(len(truth), np.uint64)
    words = words[: _pack(truth, scores, row_bits, words)]
    words.sort()
    order = Order(*(np.empty(len(words), kind) for kind in (np.uint32, np.bool_, scores.dtype)))
    if _unpack(words, truth, scores, row_bits, *order):
        return order
    used = np.flatnonzero(truth <= POSITIVE)
    rows = used[np.argsort(-scores[used], kind="stable")].astype(np.uint32)
    return Order(rows, truth[rows] == POSITIVE, scores[rows])


def rank_labels(columns: Columns) -> list[Ranking]:
    def rank(label: int) -> Ranking:
        return Ranking.of_sorted(*order_label(columns.truth[label], columns.scores[label]))

    return map_threads(rank, range(len(columns.truth)), columns.threads)


@kernel(writes="words")
def _pack(truth: Array, scores: Array, row_bits: int, words: Array) -> int:
    """A word for each row in use: the leading bits of a key that falls with the score, then the row."""
    shift, count = np.uint64(row_bits), np.uint64(0)
    for row in range(len(truth)):
        bits = np.float64(np.float64(scores[row]) + 0.0).view(np.int64)  # adding 0 turns -0 into 0
        key = np.uint64(bits ^ (~(bits >> 63) & 0x7FFFFFFFFFFFFFFF))
        words[count] = (key >> shift << shift) | np.uint64(row)
        count += np.uint64(truth[row] <= POSITIVE)
    return int(np.int64(count))


@kernel(writes="rows positive ordered")
def _unpack(
    words: Array,
    truth: Array,
    scores: Array,
    row_bits: int,
    rows: Array,
    positive: Bools,
    ordered: Array,
) -> bool:
    """Read sorted words, mending by insertion where scores differ only in the bits cut off.

    Returns False when that would take more than linear time.
    """
    row_mask, moves_left = np.uint64((1 << row_bits) - 1), 8 * len(words)
    for i in range(len(words)):
        row = words[i] & row_mask
        score, place = scores[row], i
        while place > 0 and ordered[np.uint64(place - 1)] < score:
            rows[place], positive[place] = rows[place - 1], positive[place - 1]
            ordered[place] = ordered[place - 1]
            place -= 1
            moves_left -= 1
        if moves_left < 0:
            return False
        at = np.uint64(place)
        rows[at], positive[at], ordered[at] = row, truth[row] == POSITIVE, score
    return True

"""Putting each label's rows into bins of probability."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastcxr._runtime.jit import kernel
from fastcxr._runtime.simd import join, load, splat, store
from fastcxr._runtime.types import Array, Floats, Ints
from fastcxr.classification.inputs.codes import POSITIVE
from fastcxr.classification.inputs.prepare import Columns

_SLOTS = 1024  # equal parts of 0 to 1. A power of two, so that a row's slot is exact.
_COPIES = 4  # of the sums, which rows take in turn, so that none waits for the one before


class Bins(NamedTuple):
    """Each row's bin, and each bin's weighted sums."""

    of_rows: Array  # (labels, rows); the number of bins for a row that is dropped
    rows: Floats  # (labels, bins)
    positives: Floats
    probability: Floats

    @classmethod
    def of(cls, columns: Columns, cuts: Floats, weight: Floats | None = None) -> "Bins":
        """A row's bin is the number of its label's rising cuts (labels, cuts) that lie below it."""
        of_rows = np.empty(columns.truth.shape, np.uint16)
        sums = np.zeros((3, len(cuts), cuts.shape[1] + 1))
        weight = np.empty(0) if weight is None else weight
        first_bin = np.empty(_SLOTS + 2, np.uint16)
        parts = np.zeros((cuts.shape[1] + 2, 2, _COPIES, 2))
        _fill_bins(columns.truth, columns.scores, cuts, weight, first_bin, parts, of_rows, sums)
        return cls(of_rows, *sums)

    def members(self, label: int) -> Iterator[Ints]:
        """The rows of each bin."""
        order = self.of_rows[label].argsort(kind="stable")
        numbers = np.arange(self.rows.shape[1] + 1, dtype=np.uint16)
        starts = self.of_rows[label].searchsorted(numbers, sorter=order).tolist()
        return (order[start:end] for start, end in pairwise(starts))


@kernel(writes="first_bin parts of_rows sums")
def _fill_bins(
    truth: Array,
    scores: Array,
    cuts: Floats,
    weight: Floats,
    first_bin: Array,
    parts: Floats,
    of_rows: Array,
    sums: Floats,
) -> None:
    """Fill `of_rows`, and add to the three `sums` of `Bins`. An empty `weight` stands for ones.

    `first_bin` is scratch, for each slot's lowest bin. So is `parts` (bins + 1, classes, copies,
    2), for one label's weight and weighted probability; its last bin takes the dropped rows.
    """
    n_cuts, one = cuts.shape[1], np.uint64(1)
    for label in range(len(truth)):
        below = 0
        for start in range(len(first_bin)):
            while below < n_cuts and cuts[label, below] * _SLOTS < start:
                below += 1
            first_bin[start] = below
        for row in range(truth.shape[1]):
            probability, code = np.float64(scores[label, row]), np.uint64(truth[label, row])
            slot = np.uint64(np.int64(probability * _SLOTS))
            low, high = np.uint64(first_bin[slot]), np.uint64(first_bin[slot + one])
            while low < high:  # few slots hold a cut
                middle = (low + high) >> one
                is_above = cuts[label, middle] < probability
                low, high = middle + one if is_above else low, high if is_above else middle
            of_rows[label, row] = low if code <= POSITIVE else np.uint64(n_cuts + 1)
        for row in range(truth.shape[1]):
            cell = 2 * np.int64(of_rows[label, row]) + np.int64(truth[label, row] & 1)
            at, mass = 2 * (cell * _COPIES + row % _COPIES), weight[row] if len(weight) else 1.0
            added = join(splat(mass, 1), splat(mass * np.float64(scores[label, row]), 1))
            store(parts, at, load(parts, at, 2) + added)
        for number in range(n_cuts + 1):
            for kind in range(2):
                total = weighted = 0.0
                for copy in range(_COPIES):
                    total += parts[number, kind, copy, 0]
                    weighted += parts[number, kind, copy, 1]
                    parts[number, kind, copy, 0] = parts[number, kind, copy, 1] = 0.0
                sums[0, label, number] += total
                sums[1, label, number] += total * (kind == POSITIVE)
                sums[2, label, number] += weighted

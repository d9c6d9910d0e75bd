"""The measures that sum each label's rows in bins of predicted probability."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastcxr._runtime.jit import kernel
from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.classification._input_kernels import POSITIVE
from fastcxr.classification.measure import LabelMeasure
from fastcxr.classification.ranked import Average
from fastcxr.stats.distributions import normal_cdf
from fastcxr.stats.measure import Values, ratio
from fastcxr.stats.sums import SumMeasure, Term
from fastcxr.stats.support import Bounds, Patients, Support, scarcest_of

# What is summed in each bin.
ROWS, POSITIVES, AMOUNT = range(3)


@dataclass(frozen=True, eq=False)
class _Binned(LabelMeasure, SumMeasure):
    """For each label and bin: its rows, its positives and an amount."""

    edges: Floats  # (labels, bins + 1)
    average: Average

    @property
    def n_bins(self) -> int:
        return int(self.edges.shape[1]) - 1

    def select(self, labels: Ints) -> Self:
        return replace(super().select(labels), edges=self.edges[labels])

    def amount(self, probability: Floats, positive: Bools) -> Floats:
        return probability

    def value(self, sums: Floats) -> Floats:
        """From sums (..., bins, 3)."""
        return ratio(sums[..., AMOUNT].sum(axis=-1), sums[..., ROWS].sum(axis=-1))

    def _cells(self, label: int) -> Array:
        """For each row, twice its bin plus its truth; twice the number of bins if it is dropped."""
        scores = self.columns.scores[label]
        cells = np.empty(len(scores), np.uint16)
        _find_cells(
            self.columns.truth[label], scores, self.edges[label].astype(scores.dtype), cells
        )
        return cells

    def _amounts(self, label: int) -> Floats:
        probability = self.columns.scores[label].astype(np.float64)
        return self.amount(probability, self.columns.truth[label] == POSITIVE)

    def terms(self) -> Iterator[Term]:
        n_cells = 2 * self.n_bins
        for label in range(len(self.columns.truth)):
            cells = self._cells(label)
            order = cells.argsort(kind="stable")
            starts = cells[order].searchsorted(np.arange(n_cells + 1)).tolist()
            amounts = self._amounts(label)[order]
            for cell in range(0, n_cells, 2):
                negatives, positives, end = starts[cell : cell + 3]
                yield order[negatives:end], None
                yield order[positives:end], None
                yield order[negatives:end], amounts[negatives:end]

    def estimate(self) -> Values:
        return self.estimate_weighted(np.ones(self.columns.truth.shape[1]))

    def estimate_weighted(self, weight: Floats) -> Values:
        sums = np.zeros((len(self.columns.truth), self.n_bins + 1, 3))  # a last bin for the dropped
        for label, of_label in enumerate(sums):
            _add_to_bins(self._cells(label), self._amounts(label), weight, of_label)
        return self.formula(sums[:, :-1].reshape(1, -1))

    def formula(self, sums: Floats) -> Values:
        binned = sums.reshape(len(sums), len(self.columns.truth), -1, 3)
        weights = binned[..., POSITIVES].sum(axis=-1) if self.average == "weighted" else None
        pooled = self.value(binned.sum(axis=1)) if self.average == "micro" else None
        return Values(self.value(binned), weights, pooled)


@kernel(writes="cells")
def _find_cells(truth: Array, scores: Array, edges: Array, cells: Array) -> None:
    n_bins = len(edges) - 1
    for row in range(len(scores)):
        cells[row] = 0
    left = n_bins
    while left > 1:  # a binary search, of all rows side by side
        half = left >> 1
        for row in range(len(scores)):
            cells[row] += half * (edges[np.uint64(cells[row] + half)] < scores[row])
        left -= half
    for row in range(len(scores)):
        cells[row] = 2 * cells[row] + truth[row] if truth[row] <= POSITIVE else 2 * n_bins


@kernel(writes="sums")
def _add_to_bins(cells: Array, amounts: Floats, weight: Floats, sums: Floats) -> None:
    for row in range(len(cells)):
        bin_number = np.uint64(cells[row] >> 1)
        sums[bin_number, ROWS] += weight[row]
        sums[bin_number, POSITIVES] += weight[row] * (cells[row] & 1)
        sums[bin_number, AMOUNT] += weight[row] * amounts[row]


class Brier(_Binned):
    def amount(self, probability: Floats, positive: Bools) -> Floats:
        return np.square(probability - positive)


class CalibrationError(_Binned):
    def value(self, sums: Floats) -> Floats:
        gaps = np.abs(sums[..., AMOUNT] - sums[..., POSITIVES])
        return ratio(gaps.sum(axis=-1), sums[..., ROWS].sum(axis=-1))

    def support(self, patients: Patients, estimate: Values, bounds: Bounds) -> Support:
        """Chance alone gives every bin a gap, so the estimate is too high, by up to their sum."""
        pooled, all_least = np.zeros((self.n_bins, 1)), np.zeros(self.n_bins)
        n_rows, biases = 0.0, []
        for label, truth in enumerate(self.columns.truth):
            bins, risk = self._cells(label) >> 1, self._amounts(label)
            gaps = patients.by_code(bins, self.n_bins, risk - truth)
            # A bin that happens to hold no positive shows none of the noise that it is open to.
            of_rows = risk * (1 - risk) * (1 if patients.weight is None else patients.weight**2)
            least = np.bincount(bins, of_rows, self.n_bins + 1)[:-1].astype(np.float64)
            rows = patients.by_code(truth, 2).sum()
            biases.append(_chance_gaps(gaps, least, rows))
            pooled, all_least, n_rows = pooled + gaps, all_least + least, n_rows + rows
        most_bias = np.array([*biases, _chance_gaps(pooled, all_least, n_rows)])
        return super().support(patients, estimate, bounds)._replace(most_bias=most_bias)


def _chance_gaps(gaps: Floats, least_variance: Floats, rows: float) -> float:
    """The most that noise adds to the summed gaps, per row. `gaps` is (bins, patients)."""
    noise = np.sqrt(np.maximum(np.square(gaps).sum(axis=1), least_variance))
    gap = np.abs(gaps.sum(axis=1))
    # A normal estimate of a gap of x standard errors has a mean absolute value this far above x.
    x = np.maximum(ratio(gap, noise, 0.0) - 2, 0)
    excess = np.sqrt(2 / np.pi) * np.exp(-(x**2) / 2) - 2 * x * normal_cdf(-x)
    return float(ratio((noise * excess).sum(), np.asarray(rows)))


@dataclass(frozen=True, eq=False)
class Reliability(_Binned):
    part: int

    def sizes(self) -> Floats:
        """(labels, bins): the rows in each."""
        bins = (self._cells(label) >> 1 for label in range(len(self.edges)))
        return np.array(
            [np.bincount(of_rows, minlength=self.n_bins + 1)[:-1] for of_rows in bins], float
        )

    def support(self, patients: Patients, estimate: Values, bounds: Bounds) -> Support:
        """Each point is a proportion of its bin's rows."""
        bins = (self._cells(label) >> 1 for label in range(len(self.edges)))
        totals = (row[None] for of_rows in bins for row in patients.by_code(of_rows, self.n_bins))
        bases = scarcest_of(patients, totals)
        return Support.of(bases, estimate.columns, bounds, counts_events=True)

    def value(self, sums: Floats) -> Floats:
        return ratio(sums[..., self.part], sums[..., ROWS]).reshape(len(sums), -1)

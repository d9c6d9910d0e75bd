"""Whether predicted probabilities match observed frequencies, summed in bins of probability."""

import numbers
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, Unpack, get_args

import numpy as np

from fastcxr._runtime.arrays import as_floats
from fastcxr._runtime.errors import InputError, check_choice, check_integer
from fastcxr._runtime.jit import kernel
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Ints
from fastcxr.classification.inputs.codes import NEGATIVE, POSITIVE
from fastcxr.classification.inputs.keywords import PROBABILITIES, with_input_options
from fastcxr.classification.inputs.prepare import (
    InputOptions,
    LabelInputs,
    LabelMeasure,
    first_cell,
    prepare,
)
from fastcxr.classification.ranking.ranked_measure import Average
from fastcxr.classification.wording import LABEL_WORDS
from fastcxr.data.cohort import Cohort
from fastcxr.data.metrics import fraction, metric
from fastcxr.data.wording import Words, amount, filled, is_number
from fastcxr.results.curve import Curve, Points
from fastcxr.results.score import Score
from fastcxr.stats.engine.measure import Values, ratio
from fastcxr.stats.engine.sums import SumMeasure, Term
from fastcxr.stats.engine.support import Bounds, Patients, Support, scarcest_of
from fastcxr.stats.inference.distributions import normal_cdf

BinStrategy = Literal["uniform", "quantile"]

_MAX_BINS = 1000
_FEW_BINS = 50  # up to here, comparing with every edge is quicker than a search


_BINS = """
bins : int or list of float, default 10
    A number of equal bins, or rising edges from 0 to 1. A bin includes its upper edge.
strategy : {"uniform", "quantile"}, default "uniform"
    Whether a number of bins are equal in width, or hold equally many of each label's rows. The
    second suits rare findings, whose probabilities crowd into the first bin. Its edges stay fixed
    in resamples and subgroups.
"""
_BINNED_WORDS: Words = {
    **LABEL_WORDS,
    "bins": lambda bins: (
        f"{bins} bins of equal width" if is_number(bins) else f"bin edges at {amount(bins)}"
    ),
    "quantile_bins": filled("{} bins of equal count"),
}
BRIER = fraction(
    "brier",
    "Brier score",
    phrase="Brier score",
    higher_is_better=False,
    words=LABEL_WORDS,
    reference="Brier 1950",
)
CALIBRATION_ERROR = fraction(
    "calibration_error", "Calibration error", higher_is_better=False, words=_BINNED_WORDS
)
RELIABILITY_CURVE = fraction(
    "reliability_curve",
    "Observed frequency",
    phrase="reliability curves",
    higher_is_better=None,
    is_curve=True,
    words=_BINNED_WORDS,
)


@metric(BRIER, needs="probabilities")
@with_input_options(PROBABILITIES)
def brier(
    y_true: Cohort | ArrayLike,
    y_score: str | ArrayLike = None,
    *,
    average: Average = "macro",
    **options: Unpack[InputOptions],
) -> Score:
    """The mean squared difference between probability and label. Lower is better.

    Returns
    -------
    Score
        A value for each label, and their average.

    References
    ----------
    Brier (1950), Monthly Weather Review 78:1-3.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.brier([0, 1], [0.5, 1.0]).value
    0.125
    """
    check_choice("average", average, get_args(Average))
    inputs = probabilities(y_true, y_score, options)
    measure = Brier(inputs.columns, np.tile([0.0, 1.0], (len(inputs.labels), 1)), average)
    return inputs.score(BRIER, measure, average=average)


@metric(CALIBRATION_ERROR, needs="probabilities")
@with_input_options(PROBABILITIES, _BINS)
def calibration_error(
    y_true: Cohort | ArrayLike,
    y_score: str | ArrayLike = None,
    *,
    bins: int | ArrayLike = 10,
    strategy: BinStrategy = "uniform",
    average: Average = "macro",
    **options: Unpack[InputOptions],
) -> Score:
    """The expected calibration error (ECE). Lower is better.

    It is the distance between mean probability and observed frequency in each bin, weighted by
    the bin's rows.

    Returns
    -------
    Score
        A value for each label, and their average.

    References
    ----------
    Naeini, Cooper and Hauskrecht (2015), Obtaining well calibrated probabilities using Bayesian
    binning, AAAI.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.calibration_error([0, 1, 1, 1], [0.25, 0.25, 0.75, 0.75], bins=2).value
    0.25
    """
    check_choice("average", average, get_args(Average))
    inputs = probabilities(y_true, y_score, options)
    edges, shown = _binning(inputs, bins, strategy, pooled=average == "micro")
    measure = CalibrationError(inputs.columns, edges, average)
    return inputs.score(CALIBRATION_ERROR, measure, average=average, **shown)


@metric(RELIABILITY_CURVE, needs="probabilities")
@with_input_options(PROBABILITIES, _BINS)
def reliability_curve(
    y_true: Cohort | ArrayLike,
    y_score: str | ArrayLike = None,
    *,
    bins: int | ArrayLike = 10,
    strategy: BinStrategy = "uniform",
    **options: Unpack[InputOptions],
) -> Curve:
    """Observed frequency against mean probability, with a point for each bin that has rows.

    Returns
    -------
    Curve
        One for each label. A point's threshold is its bin's lower edge.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.reliability_curve([0, 1, 1, 1], [0.25, 0.25, 0.75, 0.75], bins=2).y.tolist()
    [0.5, 1.0]
    """
    inputs = probabilities(y_true, y_score, options).without_left_out()
    edges, shown = _binning(inputs, bins, strategy)
    measure = Reliability(inputs.columns, edges, "macro")
    sums = measure.sums(inputs.rows.weight)
    observed, predicted = (ratio(sums[..., part], sums[..., ROWS]) for part in (POSITIVES, AMOUNT))
    sizes = (sums if inputs.rows.weight is None else measure.sums(None))[..., ROWS].copy()
    points = [
        Points(x[~np.isnan(x)], y[~np.isnan(x)], bin_edges[:-1][~np.isnan(x)])
        for x, y, bin_edges in zip(predicted, observed, edges, strict=True)
    ]
    axes = ("predicted probability", "observed frequency")
    return inputs.curve(RELIABILITY_CURVE, measure, axes, points, predicted, sizes, **shown)


def probabilities(y_true: ArrayLike, y_score: ArrayLike, options: InputOptions) -> LabelInputs:
    inputs = prepare(y_true, y_score, "values", **options)
    scores = inputs.columns.scores
    if scores.min() < 0 or scores.max() > 1:
        label, row = first_cell((scores < 0) | (scores > 1))
        raise InputError(
            f"y_score is {scores[label, row]} in row {row}, label {inputs.labels[label]!r}. "
            "Calibration needs probabilities from 0 to 1; apply the sigmoid to logits."
        )
    return inputs


def _edges(bins: int | ArrayLike) -> Floats:
    if isinstance(bins, numbers.Number):
        count = check_integer("bins", bins, 1, _MAX_BINS)
        return np.arange(count + 1) / count
    edges = as_floats(bins, "bins")
    rising = edges.ndim == 1 and 2 <= len(edges) <= _MAX_BINS + 1 and (np.diff(edges) > 0).all()
    if not (rising and edges[0] == 0 and edges[-1] == 1):
        raise InputError(
            f"{option('bins')} must be a number of bins, or rising edges from 0 to 1.",
            kind="option",
        )
    return edges


def _binning(
    inputs: LabelInputs, bins: int | ArrayLike, strategy: BinStrategy, *, pooled: bool = False
) -> tuple[Floats, dict[str, Any]]:
    """Each label's edges, and the setting that records them."""
    check_choice("strategy", strategy, get_args(BinStrategy))
    edges, is_count = np.tile(_edges(bins), (len(inputs.labels), 1)), np.ndim(bins) == 0
    if strategy == "uniform":
        return edges, {"bins": edges.shape[1] - 1 if is_count else _edges(bins).tolist()}
    if not is_count:
        raise InputError(
            f"{option('strategy', strategy)} finds the edges itself. Pass a number as "
            f"{option('bins')}.",
            kind="option",
        )
    columns = inputs.columns.pooled() if pooled else inputs.columns
    for label, (truth, scores) in enumerate(zip(columns.truth, columns.scores, strict=True)):
        if len(used := scores[truth <= POSITIVE]):
            edges[slice(None) if pooled else label, 1:-1] = np.quantile(used, edges[label, 1:-1])
    return edges, {"quantile_bins": edges.shape[1] - 1}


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
        probability = self.columns.scores[label].astype(np.float64, copy=False)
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

    def sums(self, weight: Floats | None) -> Floats:
        """(labels, bins, 3), with each row counted once or by its weight."""
        weight = np.ones(self.columns.truth.shape[1]) if weight is None else weight
        sums = np.zeros((len(self.columns.truth), self.n_bins + 1, 3))  # a last bin for the dropped
        for label, of_label in enumerate(sums):
            _add_to_bins(self._cells(label), self._amounts(label), weight, of_label)
        return sums[:, :-1]

    def estimate(self) -> Values:
        return self.estimate_weighted(None)

    def estimate_weighted(self, weight: Floats | None) -> Values:
        return self.formula(self.sums(weight).reshape(1, -1))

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
    if n_bins <= _FEW_BINS:
        for edge in edges[1:n_bins]:
            for row in range(len(scores)):
                cells[row] += np.uint16(edge < scores[row])
        left = 1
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

    def sums(self, weight: Floats | None) -> Floats:
        if weight is not None:
            return super().sums(weight)
        columns, sums = self.columns, np.empty((len(self.edges), 1, 3))
        sums[:, 0, ROWS] = columns.tally[:, NEGATIVE] + columns.tally[:, POSITIVE]
        sums[:, 0, POSITIVES] = columns.tally[:, POSITIVE]
        _add_squared_errors(columns.truth, columns.scores, sums)
        return sums


@kernel(writes="sums")
def _add_squared_errors(truth: Array, scores: Array, sums: Floats) -> None:
    for label in range(len(truth)):
        total = 0.0
        for row in range(truth.shape[1]):
            error = np.float64(scores[label, row]) - np.float64(truth[label, row])
            total += error * error * (truth[label, row] <= POSITIVE)
        sums[label, 0, AMOUNT] = total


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
        support = super().support(patients, estimate, bounds)
        # One more positive can close a gap as far as it can open one.
        support.steps[0] = np.minimum(support.steps[1], estimate.columns)
        return support._replace(most_bias=most_bias)


def _chance_gaps(gaps: Floats, least_variance: Floats, rows: float) -> float:
    """The most that noise adds to the summed gaps, per row. `gaps` is (bins, patients)."""
    noise = np.sqrt(np.maximum(np.square(gaps).sum(axis=1), least_variance))
    gap = np.abs(gaps.sum(axis=1))
    # A normal estimate of a gap of x standard errors has a mean absolute value this far above x.
    x = np.maximum(ratio(gap, noise, 0.0) - 2, 0)
    excess = np.sqrt(2 / np.pi) * np.exp(-(x**2) / 2) - 2 * x * normal_cdf(-x)
    return float(ratio((noise * excess).sum(), np.asarray(rows)))


class Reliability(_Binned):
    def support(self, patients: Patients, estimate: Values, bounds: Bounds) -> Support:
        """Each point is a proportion of its bin's rows."""
        bins = (self._cells(label) >> 1 for label in range(len(self.edges)))
        totals = (row[None] for of_rows in bins for row in patients.by_code(of_rows, self.n_bins))
        bases = scarcest_of(patients, totals)
        return Support.of(bases, estimate.columns, bounds, counts_events=True)

    def value(self, sums: Floats) -> Floats:
        return ratio(sums[..., POSITIVES], sums[..., ROWS]).reshape(len(sums), -1)

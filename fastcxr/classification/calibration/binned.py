"""Whether predicted probabilities match observed frequencies, summed in bins of probability."""

import numbers
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, Unpack, get_args

import numpy as np

from fastcxr._runtime.arrays import as_floats
from fastcxr._runtime.errors import InputError, check_choice, check_integer
from fastcxr._runtime.jit import kernel
from fastcxr._runtime.messages import option
from fastcxr._runtime.simd import clip, convert, load, splat, store
from fastcxr._runtime.types import Array, ArrayLike, Floats, Ints
from fastcxr.classification.calibration.bins import Bins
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
from fastcxr.stats.engine.support import Basis, Bounds, Patients, Support
from fastcxr.stats.inference.distributions import normal_cdf

BinStrategy = Literal["uniform", "quantile"]

_MAX_BINS = 1000
_WIDTH = 16  # rows in a vector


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
    measure = Brier(inputs.columns, average)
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
    measure = CalibrationError(inputs.columns, edges=edges, average=average)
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
    measure = Reliability(inputs.columns, edges)
    sums = measure.bins(inputs.rows.weight)
    observed, predicted = ratio(sums.positives, sums.rows), ratio(sums.probability, sums.rows)
    sizes = (sums if inputs.rows.weight is None else measure.bins()).rows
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


@dataclass(frozen=True, eq=False)
class _MeanError(LabelMeasure, SumMeasure):
    """A label's errors are summed in parts, such as bins. It is their absolute total per row."""

    average: Average

    @abstractmethod
    def errors(self) -> Iterator[Iterable[Term]]:
        """For each label, a term for each part."""

    def terms(self) -> Iterator[Term]:
        for truth, errors in zip(self.columns.truth, self.errors(), strict=True):
            yield np.flatnonzero(truth <= POSITIVE), None
            # Only a weighted average needs the positives.
            yield np.flatnonzero(truth == POSITIVE if self.average == "weighted" else []), None
            yield from errors

    def formula(self, sums: Floats) -> Values:
        by_label = sums.reshape(len(sums), len(self.columns.truth), -1)
        rows, positives, errors = by_label[..., 0], by_label[..., 1], by_label[..., 2:]
        weights, pooled = positives if self.average == "weighted" else None, None
        if self.average == "micro":
            pooled = ratio(np.abs(errors.sum(axis=1)).sum(axis=-1), rows.sum(axis=1))
        return Values(ratio(np.abs(errors).sum(axis=-1), rows), weights, pooled)


class Brier(_MeanError):
    def errors(self) -> Iterator[Iterable[Term]]:
        for truth, scores in zip(self.columns.truth, self.columns.scores, strict=True):
            rows = np.flatnonzero(truth <= POSITIVE)
            yield [(rows, np.square(np.subtract(scores, truth, dtype=np.float64).take(rows)))]

    def estimate(self) -> Values:
        columns, sums = self.columns, np.zeros((len(self.columns.truth), 3))
        sums[:, 0] = columns.tally[:, NEGATIVE] + columns.tally[:, POSITIVE]
        sums[:, 1] = columns.tally[:, POSITIVE]
        _add_squared_errors(columns.truth, columns.scores, np.empty(_WIDTH), sums)
        return self.formula(sums.reshape(1, -1))

    def estimate_weighted(self, weight: Floats) -> Values:
        truth, scores = self.columns.truth, self.columns.scores
        used, squares = truth <= POSITIVE, np.subtract(scores, truth, dtype=np.float64)
        squares *= squares
        squares *= used
        sums = [np.einsum("lr,r->l", cells, weight) for cells in (used, truth == POSITIVE, squares)]
        return self.formula(np.column_stack(sums).reshape(1, -1))


@kernel(writes="parts sums")
def _add_squared_errors(truth: Array, scores: Array, parts: Floats, sums: Floats) -> None:
    n_rows = truth.shape[1]
    zero, one, in_vectors = splat(0.0, _WIDTH), splat(1.0, _WIDTH), n_rows - n_rows % _WIDTH
    for label in range(len(truth)):
        total = zero
        for start in range(label * n_rows, label * n_rows + in_vectors, _WIDTH):
            codes = convert(load(truth, start, _WIDTH), np.float64)
            errors = convert(load(scores, start, _WIDTH), np.float64) - codes
            total += errors * errors * clip(one + one - codes, zero, one)  # 0 if dropped
        store(parts, 0, total)
        for part in parts:
            sums[label, 2] += part
        for row in range(in_vectors, n_rows):
            error = np.float64(scores[label, row]) - np.float64(truth[label, row])
            sums[label, 2] += error * error * (truth[label, row] <= POSITIVE)


@dataclass(frozen=True, eq=False)
class _Binned(LabelMeasure, SumMeasure):
    edges: Floats  # (labels, bins + 1)

    @property
    def n_bins(self) -> int:
        return int(self.edges.shape[1]) - 1

    def select(self, labels: Ints) -> Self:
        return replace(super().select(labels), edges=self.edges[labels])

    def bins(self, weight: Floats | None = None) -> Bins:
        cuts = self.edges[:, 1:-1].astype(self.columns.scores.dtype)  # so a float32 0.1 is at 0.1
        return Bins.of(self.columns, cuts.astype(np.float64), weight)

    @abstractmethod
    def sums(self, bins: Bins) -> Floats:
        """The totals of the `terms`."""

    def estimate(self) -> Values:
        return self.estimate_weighted(None)

    def estimate_weighted(self, weight: Floats | None) -> Values:
        return self.formula(self.sums(self.bins(weight)).reshape(1, -1))


@dataclass(frozen=True, eq=False)
class CalibrationError(_MeanError, _Binned):
    def errors(self) -> Iterator[Iterable[Term]]:
        bins = self.bins()
        for label, truth in enumerate(self.columns.truth):
            gaps = np.subtract(self.columns.scores[label], truth, dtype=np.float64)
            yield [(rows, gaps.take(rows)) for rows in bins.members(label)]

    def sums(self, bins: Bins) -> Floats:
        totals = bins.rows.sum(axis=1), bins.positives.sum(axis=1)
        return np.column_stack([*totals, bins.probability - bins.positives])

    def support(self, patients: Patients, estimate: Values, bounds: Bounds) -> Support:
        """Chance alone gives every bin a gap, so the estimate is too high, by up to their sum."""
        pooled, all_least = np.zeros((self.n_bins, 1)), np.zeros(self.n_bins)
        n_rows, biases = 0.0, []
        columns = self.columns
        for truth, scores, bins in zip(
            columns.truth, columns.scores, self.bins().of_rows, strict=True
        ):
            risk = scores.astype(np.float64, copy=False)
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
    def terms(self) -> Iterator[Term]:
        bins = self.bins()
        for label, truth in enumerate(self.columns.truth):
            for rows in bins.members(label):
                yield rows.compress(truth.take(rows)), None
                yield rows, None

    def sums(self, bins: Bins) -> Floats:
        return np.stack([bins.positives, bins.rows], axis=-1)

    def formula(self, sums: Floats) -> Values:
        return Values(ratio(sums[:, 0::2], sums[:, 1::2]))

    def support(self, patients: Patients, estimate: Values, bounds: Bounds) -> Support:
        """Each point is a proportion of its bin's rows."""
        bases, pooled = [], np.zeros((1, patients.design.n_groups))
        for bins in self.bins().of_rows:
            totals = patients.by_code(bins, self.n_bins)
            bases.append(patients.basis(totals))
            pooled += totals.sum(axis=0)
        of_points = Basis(*np.hstack([*bases, patients.basis(pooled)]))
        return Support.of(of_points, estimate.columns, bounds, counts_events=True)

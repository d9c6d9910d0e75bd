"""Whether predicted probabilities match observed frequencies."""

import numbers
from typing import Any, Literal, get_args

import numpy as np

from fastcxr._runtime.arrays import as_floats
from fastcxr._runtime.errors import InputError, check_choice, check_integer
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import ArrayLike, Floats
from fastcxr.classification._input_kernels import POSITIVE
from fastcxr.classification.bins import AMOUNT, POSITIVES, Brier, CalibrationError, Reliability
from fastcxr.classification.inputs import (
    InputOptions,
    LabelStudy,
    Missing,
    MultiClass,
    Uncertain,
    first_cell,
    input_options,
    prepare,
)
from fastcxr.classification.parameters import INPUTS, PROBABILITIES
from fastcxr.classification.ranked import Average
from fastcxr.classification.wording import LABEL_WORDS
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.metrics import fraction, metric
from fastcxr.data.wording import Words, amount, filled, is_number
from fastcxr.results.curve import Curve, Points
from fastcxr.results.score import Score
from fastcxr.stats.engine import Subject

BinStrategy = Literal["uniform", "quantile"]

_MAX_BINS = 1000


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
@with_parameters(INPUTS, PROBABILITIES)
def brier(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: Average = "macro",
    labels: ArrayLike = None,
    sample_weight: ArrayLike = None,
    uncertain: Uncertain | None = None,
    missing: Missing | None = None,
    min_positives: int = 0,
    multi_class: MultiClass | None = None,
    row_ids: ArrayLike = None,
    n_threads: int | None = None,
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
    study = probabilities(y_true, y_score, input_options(locals()))
    measure = Brier(study.columns, np.tile([0.0, 1.0], (len(study.labels), 1)), average)
    return study.score(BRIER, measure, average=average)


@metric(CALIBRATION_ERROR, needs="probabilities")
@with_parameters(INPUTS, PROBABILITIES, _BINS)
def calibration_error(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    bins: int | ArrayLike = 10,
    strategy: BinStrategy = "uniform",
    average: Average = "macro",
    labels: ArrayLike = None,
    sample_weight: ArrayLike = None,
    uncertain: Uncertain | None = None,
    missing: Missing | None = None,
    min_positives: int = 0,
    multi_class: MultiClass | None = None,
    row_ids: ArrayLike = None,
    n_threads: int | None = None,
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
    study = probabilities(y_true, y_score, input_options(locals()))
    edges, shown = _binning(study, bins, strategy, pooled=average == "micro")
    measure = CalibrationError(study.columns, edges, average)
    return study.score(CALIBRATION_ERROR, measure, average=average, **shown)


@metric(RELIABILITY_CURVE, needs="probabilities")
@with_parameters(INPUTS, PROBABILITIES, _BINS)
def reliability_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    bins: int | ArrayLike = 10,
    strategy: BinStrategy = "uniform",
    labels: ArrayLike = None,
    sample_weight: ArrayLike = None,
    uncertain: Uncertain | None = None,
    missing: Missing | None = None,
    min_positives: int = 0,
    multi_class: MultiClass | None = None,
    row_ids: ArrayLike = None,
    n_threads: int | None = None,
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
    study = probabilities(y_true, y_score, input_options(locals())).without_left_out()
    edges, shown = _binning(study, bins, strategy)
    observed, predicted = (
        Subject(Reliability(study.columns, edges, "macro", part), study.rows)
        .estimate()
        .per_label.reshape(len(study.labels), -1)
        for part in (POSITIVES, AMOUNT)
    )
    points = [
        Points(x[~np.isnan(x)], y[~np.isnan(x)], bin_edges[:-1][~np.isnan(x)])
        for x, y, bin_edges in zip(predicted, observed, edges, strict=True)
    ]
    measure = Reliability(study.columns, edges, "macro", POSITIVES)
    axes = ("predicted probability", "observed frequency")
    return study.curve(
        RELIABILITY_CURVE, measure, axes, points, predicted, measure.sizes(), **shown
    )


def probabilities(y_true: ArrayLike, y_score: ArrayLike, options: InputOptions) -> LabelStudy:
    study = prepare(y_true, y_score, "values", **options)
    scores = study.columns.scores
    if scores.min() < 0 or scores.max() > 1:
        label, row = first_cell((scores < 0) | (scores > 1))
        raise InputError(
            f"y_score is {scores[label, row]} in row {row}, label {study.labels[label]!r}. "
            "Calibration needs probabilities from 0 to 1; apply the sigmoid to logits."
        )
    return study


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
    study: LabelStudy, bins: int | ArrayLike, strategy: BinStrategy, *, pooled: bool = False
) -> tuple[Floats, dict[str, Any]]:
    """Each label's edges, and the setting that records them."""
    check_choice("strategy", strategy, get_args(BinStrategy))
    edges, is_count = np.tile(_edges(bins), (len(study.labels), 1)), np.ndim(bins) == 0
    if strategy == "uniform":
        return edges, {"bins": edges.shape[1] - 1 if is_count else _edges(bins).tolist()}
    if not is_count:
        raise InputError(
            f"{option('strategy', strategy)} finds the edges itself. Pass a number as "
            f"{option('bins')}.",
            kind="option",
        )
    columns = study.columns.pooled() if pooled else study.columns
    for label, (truth, scores) in enumerate(zip(columns.truth, columns.scores, strict=True)):
        if len(used := scores[truth <= POSITIVE]):
            edges[slice(None) if pooled else label, 1:-1] = np.quantile(used, edges[label, 1:-1])
    return edges, {"quantile_bins": edges.shape[1] - 1}

"""The calibration slope and intercept: logistic regressions of the truth on the log-odds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastcxr._runtime.errors import listing
from fastcxr._runtime.ids import encode
from fastcxr._runtime.threads import map_threads
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Ints
from fastcxr.classification import _logistic_kernels as kernels
from fastcxr.classification._input_kernels import NEGATIVE, POSITIVE
from fastcxr.classification.calibration import probabilities
from fastcxr.classification.inputs import (
    LabelStudy,
    Missing,
    MultiClass,
    Uncertain,
    input_options,
)
from fastcxr.classification.measure import LabelMeasure
from fastcxr.classification.parameters import INPUTS, PROBABILITIES
from fastcxr.classification.wording import LABEL_WORDS
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.metrics import PLAIN, MetricInfo, metric
from fastcxr.results.score import Score
from fastcxr.stats.measure import LANES, Evaluator, Values

# The fitted log-odds change by this much over half a piece, at the data's own slope. The nodes are
# then exact to 1e-13. In a resample whose slope passes the limit (1e-9), the rows are fitted.
_HALF_PIECE, _HALF_PIECE_LIMIT = 2.0, 3.0
_STEEPEST_USUAL_SLOPE = 1.5
_FEW_ROWS = 128  # up to here, nodes save nothing

SLOPE = MetricInfo(
    "calibration_slope",
    "Calibration slope",
    unit=PLAIN,
    words=LABEL_WORDS,
    reference="Cox 1958",
    errors_cancel=True,
)
INTERCEPT = replace(SLOPE, name="calibration_intercept", title="Calibration intercept")


@metric(SLOPE, needs="probabilities")
@with_parameters(INPUTS, PROBABILITIES)
def calibration_slope(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    labels: ArrayLike = None,
    sample_weight: ArrayLike = None,
    uncertain: Uncertain | None = None,
    missing: Missing | None = None,
    min_positives: int = 0,
    multi_class: MultiClass | None = None,
    row_ids: ArrayLike = None,
    n_threads: int | None = None,
) -> Score:
    """The slope of a logistic regression of the truth on the predicted log-odds. The ideal is 1.

    Below 1, the probabilities are too extreme; above 1, too timid. It is undefined where the
    probabilities separate the classes, or one of exactly 0 or 1 is wrong.

    Returns
    -------
    Score
        A value for each label, and their mean.

    References
    ----------
    Cox (1958), Two further applications of a model for binary regression, Biometrika 45:562-565.

    Examples
    --------
    >>> import fastcxr as fx
    >>> truth = [0, 0, 0, 1, 0, 1, 1, 1]
    >>> round(fx.calibration_slope(truth, [0.1] * 4 + [0.9] * 4).value, 6)
    0.5
    """
    return _score(SLOPE, probabilities(y_true, y_score, input_options(locals())))


@metric(INTERCEPT, needs="probabilities")
@with_parameters(INPUTS, PROBABILITIES)
def calibration_intercept(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    labels: ArrayLike = None,
    sample_weight: ArrayLike = None,
    uncertain: Uncertain | None = None,
    missing: Missing | None = None,
    min_positives: int = 0,
    multi_class: MultiClass | None = None,
    row_ids: ArrayLike = None,
    n_threads: int | None = None,
) -> Score:
    """The shift of the log-odds that makes the mean probability right. The ideal is 0.

    This is calibration in the large: the intercept of a logistic regression whose slope is held
    at 1. Below 0, the probabilities are too high. It is undefined where a probability of exactly
    0 or 1 is wrong.

    Returns
    -------
    Score
        A value for each label, and their mean.

    References
    ----------
    Van Calster et al. (2019), Calibration: the Achilles heel of predictive analytics, BMC
    Medicine 17:230.

    Examples
    --------
    >>> import fastcxr as fx
    >>> round(fx.calibration_intercept([0, 0, 0, 1], [0.5] * 4).value, 4)
    -1.0986
    """
    return _score(INTERCEPT, probabilities(y_true, y_score, input_options(locals())))


def _score(info: MetricInfo, study: LabelStudy) -> Score:
    truth, scores = study.columns.truth, study.columns.scores
    impossible = ((scores == 0) & (truth == POSITIVE)) | ((scores == 1) & (truth == NEGATIVE))
    if study.rows.weight is not None:
        impossible &= study.rows.weight > 0
    names = [study.labels[label] for label in np.flatnonzero(impossible.any(axis=1))]
    if names := [name for name in names if name not in study.left_out]:
        problem = (
            f"{info.name} is undefined for {listing(map(repr, names), 14)}: a probability of "
            "exactly 0 or 1 is wrong, and its log-odds are infinite. Pass unrounded probabilities."
        )
        left_out = study.left_out | dict.fromkeys(names, "with infinite log-odds")
        study = replace(study.noting(problem, "undefined"), left_out=left_out)
    return study.score(info, _Recalibration(study.columns, info is SLOPE), average="macro")


class _LogOdds(NamedTuple):
    """The rows of one label that bear on the fit."""

    x: Floats
    positive: Bools
    group: Ints
    weight: Floats

    def fitted(self, table: Array, free_slope: bool) -> Floats:
        """The intercept and the slope under each column of counts, (lanes, 2)."""
        masses = np.ascontiguousarray(table[self.group].T * self.weight)
        terms = ~self.positive, self.positive, self.positive * self.x
        totals = np.column_stack([(masses * term).sum(axis=1) for term in terms])
        lines = _cautious_start(totals, free_slope)
        kernels.fit(self.x, masses, totals, free_slope, lines)
        return lines


def _cautious_start(totals: Floats, free_slope: bool) -> Floats:
    lines = np.tile([0.0, 1.0 - free_slope], (len(totals), 1))
    if free_slope:
        with np.errstate(divide="ignore", invalid="ignore"):
            lines[:, 0] = np.log(totals[:, 1] / totals[:, 0])
    return lines


class _OnNodes:
    """The same rows, shared among nodes that are close enough for fits near a given slope."""

    def __init__(self, data: _LogOdds, slope: float) -> None:
        self._data, self._half = data, _HALF_PIECE / max(abs(slope), 0.5)
        centre, stride = data.x.mean(), int(data.group.max()) + 1
        place = (data.x - centre) / (2 * self._half) + 0.5
        whole = np.floor(place)
        pieces, piece = encode(whole.astype(np.int64))
        entries, entry = (
            encode(piece * stride + data.group) if stride > 1 else (np.arange(len(pieces)), piece)
        )
        within = 2 * (place - whole) - 1
        self._amounts = kernels.shared_out(
            within, data.x, data.positive, data.weight, entry, len(entries)
        )
        self._member = entries % stride
        self._edges = np.searchsorted(entries, np.arange(len(pieces) + 1) * stride)
        self._nodes = (centre + self._half * (2 * pieces[:, None] + kernels.NODES)).ravel()

    def fitted(self, table: Array, free_slope: bool, start: Floats | None = None) -> Floats:
        """As `_LogOdds.fitted`. A table of one lane counts a single group once."""
        if table.shape[1] == 1:
            sums = self._amounts[..., None]
        else:
            sums = np.zeros((len(self._edges) - 1, kernels.WIDTH, LANES))
            kernels.add_up(table, self._member, self._amounts, self._edges, sums)
        masses = sums[:, : kernels.N_NODES].reshape(len(self._nodes), -1).T.copy()
        totals = sums[:, kernels.N_NODES :].sum(axis=0).T.copy()
        lines = _cautious_start(totals, free_slope) if start is None else np.tile(start, (LANES, 1))
        kernels.fit(self._nodes, masses, totals, free_slope, lines)
        is_exact = np.abs(lines[:, 1]) * self._half <= _HALF_PIECE_LIMIT
        if (again := ~is_exact & (totals[:, :2] > 0).all(axis=1)).any():
            lines[again] = self._data.fitted(table[:, again], free_slope)
        return lines


@dataclass(frozen=True, eq=False)
class _Recalibration(LabelMeasure):
    free_slope: bool

    def _log_odds(self, label: int, group: Ints, n_groups: int, weight: Floats) -> _LogOdds:
        truth, risk = self.columns.truth[label], self.columns.scores[label]
        # A certain prediction that is right adds nothing to the likelihood.
        rows = np.flatnonzero((truth <= POSITIVE) & (risk > 0) & (risk < 1) & (group < n_groups))
        risk = risk[rows].astype(np.float64)
        return _LogOdds(
            np.log(risk / (1 - risk)), truth[rows] == POSITIVE, group[rows], weight[rows]
        )

    def _line(self, data: _LogOdds) -> Floats:
        """The fit to the data as it is, of which `group` is all zeros."""
        source = data if len(data.x) <= _FEW_ROWS else _OnNodes(data, _STEEPEST_USUAL_SLOPE)
        line: Floats = source.fitted(np.ones((1, 1)), self.free_slope)[0]
        return line

    def estimate(self) -> Values:
        return self.estimate_weighted(np.ones(self.columns.truth.shape[1]))

    def estimate_weighted(self, weight: Floats) -> Values:
        group = np.zeros(len(weight), np.intp)
        lines = map_threads(
            lambda label: self._line(self._log_odds(label, group, 1, weight)),
            range(len(self.columns.truth)),
            self.columns.threads,
        )
        return Values(np.array(lines)[None, :, int(self.free_slope)])

    def bind(self, group: Ints, n_groups: int) -> Evaluator:
        return self.bind_weighted(group, n_groups, np.ones(len(group)))

    def bind_weighted(self, group: Ints, n_groups: int, weight: Floats) -> Evaluator:
        def fitter(label: int) -> Callable[[Array, bool], Floats]:
            data = self._log_odds(label, group, n_groups, weight)
            start = self._line(data._replace(group=np.zeros_like(data.group)))
            if len(data.x) <= _FEW_ROWS or np.isnan(start).any():
                return data.fitted
            return partial(_OnNodes(data, start[1]).fitted, start=start)

        fits = map_threads(fitter, range(len(self.columns.truth)), self.columns.threads)
        return lambda table: Values(
            np.column_stack([fit(table, self.free_slope)[:, int(self.free_slope)] for fit in fits])
        )

    def why_undefined(self, counts: Mapping[str, int]) -> str:
        if counts["positives"] in (0, counts["n"]):
            return "only one class"
        return "the probabilities are constant, or they separate the classes"

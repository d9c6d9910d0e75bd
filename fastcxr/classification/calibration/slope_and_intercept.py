"""The calibration slope and intercept: logistic regressions of the truth on the log-odds.

A fit sees the log-odds only through sums of smooth functions of them. Over a short piece of their
range, such a function equals its polynomial through a few Chebyshev nodes to within rounding. So
each row is shared out among the nodes once, and a resample's fit reads nodes in place of rows.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Unpack

import numpy as np

from fastcxr._runtime.arrays import aligned_empty
from fastcxr._runtime.errors import listing
from fastcxr._runtime.ids import encode
from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.simd import convert, load, splat, store
from fastcxr._runtime.threads import map_threads
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Ints
from fastcxr.classification.calibration.binned import probabilities
from fastcxr.classification.inputs.codes import NEGATIVE, POSITIVE
from fastcxr.classification.inputs.keywords import PROBABILITIES, with_input_options
from fastcxr.classification.inputs.prepare import (
    InputOptions,
    LabelInputs,
    LabelMeasure,
)
from fastcxr.classification.wording import LABEL_WORDS
from fastcxr.data.cohort import Cohort
from fastcxr.data.metrics import PLAIN, MetricInfo, metric
from fastcxr.results.score import Score
from fastcxr.stats.engine.measure import LANES, Evaluator, Values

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
@with_input_options(PROBABILITIES)
def calibration_slope(
    y_true: Cohort | ArrayLike,
    y_score: str | ArrayLike = None,
    **options: Unpack[InputOptions],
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
    return _score(SLOPE, probabilities(y_true, y_score, options))


@metric(INTERCEPT, needs="probabilities")
@with_input_options(PROBABILITIES)
def calibration_intercept(
    y_true: Cohort | ArrayLike,
    y_score: str | ArrayLike = None,
    **options: Unpack[InputOptions],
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
    return _score(INTERCEPT, probabilities(y_true, y_score, options))


def _score(info: MetricInfo, inputs: LabelInputs) -> Score:
    truth, scores = inputs.columns.truth, inputs.columns.scores
    impossible = ((scores == 0) & (truth == POSITIVE)) | ((scores == 1) & (truth == NEGATIVE))
    if inputs.rows.weight is not None:
        impossible &= inputs.rows.weight > 0
    names = [inputs.labels[label] for label in np.flatnonzero(impossible.any(axis=1))]
    if names := [name for name in names if name not in inputs.left_out]:
        problem = (
            f"{info.name} is undefined for {listing(map(repr, names), 14)}: a probability of "
            "exactly 0 or 1 is wrong, and its log-odds are infinite. Pass unrounded probabilities."
        )
        left_out = inputs.left_out | dict.fromkeys(names, "with infinite log-odds")
        inputs = replace(inputs.with_warning(problem, "undefined"), left_out=left_out)
    return inputs.score(info, _Recalibration(inputs.columns, info is SLOPE), average="macro")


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
        fit_lines(self.x, np.zeros(1), masses, totals, free_slope, np.empty(len(self.x)), lines)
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
        self._amounts = shared_out(within, data.x, data.positive, data.weight, entry, len(entries))
        self._member = entries % stride
        self._edges = np.searchsorted(entries, np.arange(len(pieces) + 1) * stride)
        self._nodes, self._shifts = centre + self._half * NODES, 2 * self._half * pieces

    def fitted(self, table: Array, free_slope: bool, start: Floats | None = None) -> Floats:
        """As `_LogOdds.fitted`. A table of one lane counts a single group once."""
        if table.shape[1] == 1:
            sums = self._amounts[..., None]
        else:
            sums = np.zeros((len(self._edges) - 1, WIDTH, LANES))
            counts = aligned_empty((_CHUNK, LANES), np.float64)
            add_up(table, self._member, self._amounts, self._edges, counts, sums)
        masses = sums[:, :N_NODES].reshape(-1, sums.shape[2]).T.copy()
        totals = sums[:, N_NODES:].sum(axis=0).T.copy()
        lines = _cautious_start(totals, free_slope) if start is None else np.tile(start, (LANES, 1))
        fit_lines(self._nodes, self._shifts, masses, totals, free_slope, np.empty(N_NODES), lines)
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


N_NODES = 25
_ANGLES = (np.arange(N_NODES) + 0.5) * np.pi / N_NODES
NODES = np.cos(_ANGLES)
_BARYCENTRIC = np.sin(_ANGLES) * (-1.0) ** np.arange(N_NODES)  # Berrut and Trefethen 2004, 5.3

# After the nodes' shares come the weights of negatives and positives, and the positives' sum of x.
WIDTH = N_NODES + 3

_TILE = 8  # lanes of which four columns' sums fit in the registers of any processor
_CHUNK = 32  # entries that stay in the cache while all their sums are taken
_MAX_STEPS = 300
_CONVERGED = 1e-7  # Newton's last step then leaves an error near its square
_NO_INFORMATION = 1e-10


def shared_out(
    within: Floats, x: Floats, positive: Bools, weight: Floats, entry: Ints, n_entries: int
) -> Floats:
    """(entries, WIDTH), from each row's entry and its place `within` its piece, from -1 to 1."""
    amounts, scratch = np.zeros((n_entries, WIDTH)), np.empty(WIDTH)
    nodes, barycentric = np.pad([NODES, _BARYCENTRIC], [(0, 0), (0, WIDTH - N_NODES)])
    _share_out(within, x, positive, weight, entry, nodes, barycentric, scratch, amounts)
    return amounts


@kernel(writes="shares amounts")
def _share_out(
    within: Floats,
    x: Floats,
    positive: Bools,
    weight: Floats,
    entry: Ints,
    nodes: Floats,
    barycentric: Floats,
    shares: Floats,
    amounts: Floats,
) -> None:
    at, pull = load(nodes, 0, WIDTH), load(barycentric, 0, WIDTH)
    for row in range(len(x)):
        parts = pull / (splat(within[row], WIDTH) - at + splat(1e-100, WIDTH))  # never by 0
        store(shares, 0, parts)
        total, start = 0.0, entry[row] * WIDTH
        for node in range(N_NODES):
            total += shares[node]
        store(
            amounts, start, load(amounts, start, WIDTH) + parts * splat(weight[row] / total, WIDTH)
        )
        amounts[entry[row], N_NODES + np.int64(positive[row])] += weight[row]
        amounts[entry[row], N_NODES + 2] += weight[row] * x[row] * positive[row]


@kernel(writes="counts sums")
def add_up(
    table: Array, member: Ints, amounts: Floats, edges: Ints, counts: Floats, sums: Floats
) -> None:
    """Add to sums (pieces, WIDTH, LANES) each piece's amounts, times their members' counts."""
    for piece in range(len(sums)):
        for start in range(edges[piece], edges[piece + 1], _CHUNK):
            chunk = amounts[start : min(start + _CHUNK, edges[piece + 1])]
            for i in range(len(chunk)):
                drawn = load(table, member[start + i] * LANES, LANES)
                store(counts, i * LANES, convert(drawn, np.float64))
            for column in range(0, WIDTH, 4):
                for lane in range(0, LANES, _TILE):
                    at = (piece * WIDTH + column) * LANES + lane
                    a, b = load(sums, at, _TILE), load(sums, at + LANES, _TILE)
                    c, d = load(sums, at + 2 * LANES, _TILE), load(sums, at + 3 * LANES, _TILE)
                    for i in range(len(chunk)):
                        count, first = load(counts, i * LANES + lane, _TILE), np.uint64(column)
                        a += count * splat(chunk[i, first], _TILE)
                        b += count * splat(chunk[i, first + np.uint64(1)], _TILE)
                        c += count * splat(chunk[i, first + np.uint64(2)], _TILE)
                        d += count * splat(chunk[i, first + np.uint64(3)], _TILE)
                    store(sums, at, a)
                    store(sums, at + LANES, b)
                    store(sums, at + 2 * LANES, c)
                    store(sums, at + 3 * LANES, d)


@helper
def _newton(
    points: Floats,
    shifts: Floats,
    mass: Floats,
    totals: Floats,
    free_slope: bool,
    odds_against: Floats,
    line: Floats,
) -> bool:
    """Climb the likelihood from `line`; False if it has no top, as when the classes lie apart."""
    reach = 0.0
    for point in points:
        reach = max(reach, abs(shifts[0] + point), abs(shifts[-1] + point))
    rise = turn = 0.0  # the last step, of the intercept and of the slope
    for _ in range(_MAX_STEPS):
        pull, pull_x, spread, spread_x, spread_xx = totals[1], totals[2], 0.0, 0.0, 0.0
        for i in range(len(points)):
            odds_against[i] = math.exp(min(-line[0] - line[1] * points[i], 700.0))
        for piece in range(len(shifts)):
            # A shift multiplies all the odds alike, which spares an exponential for each point.
            factor = math.exp(min(-line[1] * shifts[piece], 700.0))
            for i in range(len(points)):
                x, risk = points[i] + shifts[piece], 1 / (1 + odds_against[i] * factor)
                expected = mass[np.uint64(piece * len(points) + i)] * risk
                variance = expected * (1 - risk)
                pull, pull_x = pull - expected, pull_x - expected * x
                spread += variance
                spread_x, spread_xx = spread_x + variance * x, spread_xx + variance * x * x
        # A step that moves no log-odds by more than 1 always climbs. A longer one may overshoot.
        if abs(rise) + abs(turn) * reach > 1 and pull * rise + pull_x * turn < 0:
            rise, turn = rise / 2, turn / 2
            line[0], line[1] = line[0] - rise, line[1] - turn
            continue
        if free_slope:
            information = spread_xx - spread_x * spread_x / max(spread, 1e-300)
            if not information > _NO_INFORMATION * (totals[0] + totals[1]):
                return False
            turn = (pull_x - pull * spread_x / spread) / information
            rise = (pull - turn * spread_x) / spread
        else:
            rise = min(max(pull / max(spread, 1e-200), -20.0), 20.0)
        line[0], line[1] = line[0] + rise, line[1] + turn
        if abs(rise) + abs(turn) < _CONVERGED:
            return True
    return False


@kernel(writes="scratch lines")
def fit_lines(
    points: Floats,
    shifts: Floats,
    masses: Floats,
    totals: Floats,
    free_slope: bool,
    scratch: Floats,
    lines: Floats,
) -> None:
    """Replace each start in lines (fits, 2) by the best intercept and slope, or by NaN.

    masses (fits, shifts * points) lie at the `points`, moved by each of the rising `shifts`.
    totals (fits, 3) are as in the last columns of `WIDTH`.
    """
    for i in range(len(lines)):
        both_classes = totals[i, 0] > 0 and totals[i, 1] > 0
        if not (
            both_classes
            and _newton(points, shifts, masses[i], totals[i], free_slope, scratch, lines[i])
        ):
            lines[i, 0] = lines[i, 1] = np.nan

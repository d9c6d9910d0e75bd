"""Logistic regression on one variable, fitted under many sets of counts.

A fit sees the rows only through sums of smooth functions of them. Over a short piece of their
range, such a function equals its polynomial through a few Chebyshev nodes to within rounding. So
each row is shared out among the nodes once, and a resample's fit reads nodes in place of rows. A
resample whose line lies too far out for the nodes is fitted on the rows.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastcxr._runtime.arrays import CACHE_LINE, aligned_empty
from fastcxr._runtime.ids import encode
from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.simd import Vector, clip, convert, load, prefetch, reinterpret, splat, store
from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.stats.engine.measure import LANES

# With the two sums over positives, the nodes of a piece fill whole vectors.
_SLOPE_NODES, _INTERCEPT_NODES = 22, 10
_ERROR = 1e-12  # the most that nodes may change a line by
_HALF_PIECE = 1.75  # for that, the most that the fitted log-odds may change over half a piece of x
_MAX_NODES = 10_000  # more would fill the memory, and only a nearly separated label needs them
_STANDARD_ERRORS = 4  # pieces are cut for resamples up to so far from the estimate

_WIDTH = 4  # points or nodes in a vector
_TILE = 32  # lanes whose sums fit in the registers of any processor
_CHUNK = 32  # entries that stay in the cache while all their sums are taken

_MAX_STEPS = 300
_CONVERGED = 1e-7  # Newton's last step then leaves an error near its square
_NO_INFORMATION = 1e-10

_LN_2 = math.log(2)
_MAX_POWER = 700  # of 2, so that products of risks neither overflow nor vanish
_ROUNDER = 1.5 * 2**52 + 1023  # adding it rounds to a whole number, with an exponent's bias


class Regression(NamedTuple):
    """Of the truth on x. A line is an intercept and a slope, which is 1 unless it is free."""

    x: Floats
    positive: Bools
    weight: Floats
    free_slope: bool

    def line(self) -> Floats:
        """The fit to the data as it is, or NaN."""
        line: Floats = self.lines(self.weight[None], np.array([[0.0, 1.0]]))[0]
        return line

    def lines(self, masses: Floats, guesses: Floats) -> Floats:
        """The fit under each row of masses (fits, rows). A guess may be NaN."""
        terms = np.array([~self.positive, self.positive, self.positive * self.x])
        totals = np.einsum("fr,tr->ft", masses, terms, order="C")
        lines = _fitted(self.x, masses, totals, self.free_slope, guesses)
        if (failed := np.isnan(lines[:, 0]) & (totals[:, :2] > 0).all(axis=1)).any():
            masses, totals = masses[failed], totals[failed]
            cautious = np.tile([0.0, 1.0], (len(totals), 1))
            if self.free_slope:
                cautious[:, 0], cautious[:, 1] = np.log(totals[:, 1]) - np.log(totals[:, 0]), 0
            lines[failed] = _fitted(self.x, masses, totals, self.free_slope, cautious)
        return lines


class GroupedRegression:
    """A regression whose rows are counted by group."""

    def __init__(self, data: Regression, group: Ints) -> None:
        self._data, self._group, self._line = data, group, data.line()
        self._nodes = None
        if not np.isnan(self._line).any():
            cut = _pieces_of_x if data.free_slope else _pieces_of_risk
            pieces = cut(data, group, self._line)
            occupied, piece = encode(np.floor(pieces.places).astype(np.int64))
            if len(occupied) * pieces.n_nodes <= min(len(group), _MAX_NODES):
                self._nodes = _Nodes(data, group, pieces, occupied, piece)

    def lines(self, tables: Array) -> Floats:
        """(blocks, LANES, 2): the fit under each lane of counts (blocks, groups, LANES)."""
        lines = np.tile(self._line, (len(tables), LANES, 1))
        unsure = np.ones(lines.shape[:2], bool)
        if self._nodes:
            lines, unsure = self._nodes.lines(tables, lines)
        for block in np.flatnonzero(unsure.any(axis=1)):
            lanes = unsure[block]
            masses = tables[block].T[lanes].take(self._group, axis=1) * self._data.weight
            lines[block, lanes] = self._data.lines(masses, lines[block, lanes])
        return lines


class _Pieces(NamedTuple):
    """A scale on which piece i reaches from i to i + 1."""

    places: Floats  # of the rows
    x_at: Callable[[Floats], Floats]
    n_nodes: int
    is_exact: Callable[[Floats], Bools]  # for which lines


def _risk_and_reach(data: Regression, group: Ints, line: Floats) -> tuple[Floats, float]:
    """The fitted risks, and how far the slope, or else the intercept, may move in a resample."""
    risk = 1 / (1 + np.exp(np.minimum(-line[0] - line[1] * data.x, 700)))
    residual, variance = data.weight * (data.positive - risk), data.weight * risk * (1 - risk)
    if data.free_slope:
        lever = data.x - np.einsum("r,r", variance, data.x) / variance.sum()
        residual, variance = residual * lever, variance * lever * lever
    standard_error = np.sqrt(np.square(np.bincount(group, residual) / variance.sum()).sum())
    return risk, float(_STANDARD_ERRORS * standard_error)


def _pieces_of_x(data: Regression, group: Ints, line: Floats) -> _Pieces:
    steepest = max(abs(line[1]) + _risk_and_reach(data, group, line)[1], 0.5)
    width = 2 * _HALF_PIECE / steepest
    origin = data.x.mean() - width / 2  # so that most rows of a group share one piece
    return _Pieces(
        (data.x - origin) / width,
        lambda places: origin + width * places,
        _SLOPE_NODES,
        lambda lines: np.abs(lines[..., 1]) <= steepest,
    )


def _pieces_of_risk(data: Regression, group: Ints, line: Floats) -> _Pieces:
    """A shift d turns a risk p into p exp(d) / (1 + p expm1(d)), which needs far fewer nodes.

    Over a piece of width w, a polynomial through n nodes is within (w expm1|d| / 4) ** (n - 1).
    """
    risk, reach = _risk_and_reach(data, group, line)
    mean_variance = max(np.average(risk * (1 - risk), weights=data.weight), 1e-100)
    allowed = 4 * (_ERROR * mean_variance) ** (1 / (_INTERCEPT_NODES - 1))
    wanted = math.expm1(min(reach, 2.0)) / allowed
    n_pieces = math.floor(min(wanted, _MAX_NODES / _INTERCEPT_NODES)) + 1
    return _Pieces(
        np.minimum(risk, np.nextafter(1, 0)) * n_pieces,
        lambda places: np.log(places / (n_pieces - places)) - line[0],
        _INTERCEPT_NODES,
        lambda lines: np.abs(lines[..., 0] - line[0]) <= math.log1p(allowed * n_pieces),
    )


class _Nodes:
    """The rows of each group and piece, shared out among that piece's nodes."""

    def __init__(
        self, data: Regression, group: Ints, pieces: _Pieces, occupied: Ints, piece: Ints
    ) -> None:
        """`piece` is each row's position in the `occupied` pieces."""
        self._free_slope, self._is_exact = data.free_slope, pieces.is_exact
        stride = int(group.max()) + 1
        entries, entry = encode(piece * stride + group)
        self._groups = entries % stride
        self._edges = np.searchsorted(entries, np.arange(len(occupied) + 1) * stride)

        angles = (np.arange(pieces.n_nodes) + 0.5) * np.pi / pieces.n_nodes
        nodes = (1 + np.cos(angles)) / 2
        barycentric = np.sin(angles) * (-1.0) ** np.arange(len(nodes))  # Berrut and Trefethen 2004
        self._x = pieces.x_at(occupied[:, None] + nodes).ravel()
        # After the nodes' shares come the positives' weight and their sum of x.
        self._amounts = np.zeros((len(entries), len(nodes) + 2))
        within, nodes = pieces.places - occupied.take(piece), _padded(nodes)
        scratch = np.empty(len(nodes)), np.empty(_WIDTH)
        _share_out(*data[:3], within, entry, nodes, _padded(barycentric), *scratch, self._amounts)

    def lines(self, tables: Array, start: Floats) -> tuple[Floats, Bools]:
        """As `GroupedRegression.lines`, and where the nodes cannot be trusted."""
        sums = np.zeros((len(tables), len(self._edges) - 1, self._amounts.shape[1], LANES))
        counts = aligned_empty((_CHUNK, LANES), np.float64)
        _add_up(tables, self._groups, self._amounts, self._edges, counts, sums)
        masses = np.moveaxis(sums[:, :, :-2], -1, 1).reshape(-1, len(self._x))
        positives, their_x = np.moveaxis(sums[:, :, -2:].sum(axis=1), 1, 0).reshape(2, -1)
        negatives = masses.sum(axis=1) - positives
        negatives[negatives < 1e-9 * positives] = 0  # this may be no more than rounding
        totals = np.column_stack([negatives, positives, their_x])
        lines = _fitted(self._x, masses, totals, self._free_slope, start.reshape(-1, 2))
        unsure = ~self._is_exact(lines) & (positives > 0)
        return lines.reshape(start.shape), unsure.reshape(-1, LANES)


def _padded(array: Floats) -> Floats:
    """With zeros along the last axis, up to a multiple of `_WIDTH`."""
    padded = np.zeros((*array.shape[:-1], -(-array.shape[-1] // _WIDTH) * _WIDTH))
    padded[..., : array.shape[-1]] = array
    return padded


def _fitted(x: Floats, masses: Floats, totals: Floats, free_slope: bool, start: Floats) -> Floats:
    """totals (fits, 3) are the masses of negatives and of positives, and the latter's sum of x."""
    largest_x, lines = float(np.abs(x).max(initial=0)), start.copy()
    _fit_lines(_padded(x), largest_x, _padded(masses), totals, free_slope, np.empty(_WIDTH), lines)
    return lines


@helper
def _vector(number: float) -> Vector:
    return splat(np.float64(number), _WIDTH)


@helper
def _risks(log_odds: Vector) -> Vector:
    """The logistic function. With `math.exp` it would take one number at a time."""
    power = clip(log_odds * _vector(-1 / _LN_2), _vector(-_MAX_POWER), _vector(_MAX_POWER))
    rounded = power + _vector(_ROUNDER)  # the odds against are 2 ** power
    exponent = reinterpret(rounded, np.uint64) * splat(np.uint64(2**52), _WIDTH)
    rest = (power - (rounded - _vector(_ROUNDER))) * _vector(_LN_2)
    # Pade's approximant of exp(rest) is (even + odd) / (even - odd), to 1e-18.
    square = rest * rest
    even = _vector(665280) + square * (_vector(75600) + square * (_vector(840) + square))
    odd = rest * (_vector(332640) + square * (_vector(10080) + square * _vector(42)))
    return (even - odd) / (even - odd + reinterpret(exponent, np.float64) * (even + odd))


@kernel(writes="shares scratch amounts")
def _share_out(
    x: Floats,
    positive: Bools,
    weight: Floats,
    within: Floats,
    entry: Ints,
    nodes: Floats,
    barycentric: Floats,
    shares: Floats,
    scratch: Floats,
    amounts: Floats,
) -> None:
    """Add each row to its entry, from its place `within` its piece."""
    for row in range(len(x)):
        totals = _vector(0)
        for node in range(0, len(nodes), _WIDTH):
            distance = _vector(within[row]) - load(nodes, node, _WIDTH) + _vector(1e-100)  # never 0
            parts = load(barycentric, node, _WIDTH) / distance
            store(shares, node, parts)
            totals += parts
        factor, of_entry = _vector(weight[row] / _sum_of(totals, scratch)), amounts[entry[row]]
        for node in range(0, len(nodes), _WIDTH):
            so_far = load(of_entry, node, _WIDTH)
            store(of_entry, node, so_far + load(shares, node, _WIDTH) * factor)
        if positive[row]:
            of_entry[-2] += weight[row]
            of_entry[-1] += weight[row] * x[row]


@kernel(writes="counts sums")
def _add_up(
    tables: Array, groups: Ints, amounts: Floats, edges: Ints, counts: Floats, sums: Floats
) -> None:
    """Add to sums (blocks, pieces, columns, LANES) each piece's amounts, times their counts."""
    n_columns = amounts.shape[1]
    for block in range(len(tables)):
        for piece in range(len(edges) - 1):
            of_piece = amounts[: edges[piece + 1]]
            for start in range(edges[piece], len(of_piece), _CHUNK):
                chunk = of_piece[start : start + _CHUNK]
                for i in range(len(chunk)):
                    drawn = load(tables[block], groups[start + i] * LANES, LANES)
                    store(counts, i * LANES, convert(drawn, np.float64))
                    for column in range(0, n_columns, CACHE_LINE // 8):
                        prefetch(amounts, (start + _CHUNK + i) * n_columns + column)
                for column in range(n_columns):
                    for lane in range(0, LANES, _TILE):
                        at = ((block * sums.shape[1] + piece) * n_columns + column) * LANES + lane
                        total = load(sums, at, _TILE)
                        for i in range(len(chunk)):
                            count = load(counts, i * LANES + lane, _TILE)
                            total += count * splat(chunk[i, column], _TILE)
                        store(sums, at, total)


@helper
def _sum_of(vector: Vector, scratch: Floats) -> float:
    store(scratch, 0, vector)
    total = 0.0
    for i in range(_WIDTH):
        total += scratch[i]
    return total


@helper
def _newton(
    x: Floats,
    largest_x: float,
    mass: Floats,
    totals: Floats,
    free_slope: bool,
    scratch: Floats,
    line: Floats,
) -> bool:
    """Climb the likelihood from `line`; False if it has no top, as when the classes lie apart."""
    rise = turn = 0.0  # the last step, of the intercept and of the slope
    for _ in range(_MAX_STEPS):
        events = events_x = spreads = spreads_x = spreads_xx = _vector(0)
        for i in range(0, len(x), _WIDTH):
            at = load(x, i, _WIDTH)
            risk = _risks(_vector(line[0]) + _vector(line[1]) * at)
            expected = load(mass, i, _WIDTH) * risk
            variance = expected * (_vector(1) - risk)
            events, events_x = events + expected, events_x + expected * at
            spreads, spreads_x = spreads + variance, spreads_x + variance * at
            spreads_xx += variance * at * at
        pull, pull_x = totals[1] - _sum_of(events, scratch), totals[2] - _sum_of(events_x, scratch)
        spread, spread_x = _sum_of(spreads, scratch), _sum_of(spreads_x, scratch)
        # A step that moves no log-odds by more than 1 always climbs. A longer one may overshoot.
        if abs(rise) + abs(turn) * largest_x > 1 and pull * rise + pull_x * turn < 0:
            rise, turn = rise / 2, turn / 2
            line[0], line[1] = line[0] - rise, line[1] - turn
            continue
        centre = spread_x / max(spread, 1e-300)
        if free_slope:
            information = _sum_of(spreads_xx, scratch) - spread_x * centre
            if not information > _NO_INFORMATION * (totals[0] + totals[1]):
                return False
            turn = (pull_x - pull * centre) / information
            rise = pull / spread - turn * centre
        else:
            rise = min(max(pull / max(spread, 1e-200), -20.0), 20.0)
        line[0], line[1] = line[0] + rise, line[1] + turn
        # The step at the centre of the information, since x = 0 may lie far from every row.
        if abs(rise + turn * centre) + abs(turn) < _CONVERGED:
            return bool(spread > _NO_INFORMATION * totals[1])
    return False


@kernel(writes="scratch lines")
def _fit_lines(
    x: Floats,
    largest_x: float,
    masses: Floats,
    totals: Floats,
    free_slope: bool,
    scratch: Floats,
    lines: Floats,
) -> None:
    """Replace each start in lines (fits, 2) by the best intercept and slope, or by NaN."""
    for i in range(len(lines)):
        can_fit = totals[i, 0] > 0 and totals[i, 1] > 0 and not np.isnan(lines[i, 0])
        if not (
            can_fit and _newton(x, largest_x, masses[i], totals[i], free_slope, scratch, lines[i])
        ):
            lines[i, 0] = lines[i, 1] = np.nan

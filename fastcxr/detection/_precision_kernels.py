"""Average precision in every lane of a table, walking up from the lowest score."""

from typing import NamedTuple

import numpy as np

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.types import Array, Floats
from fastcxr.stats.measure import LANES

# Fixed offsets into one array let the compiler see that the parts do not overlap, and vectorise.
STATE_SIZE = 6 * LANES
FOUND, SKIPPED, ENVELOPE, REACHED, SCALE, AREA = range(0, STATE_SIZE, LANES)

# A recall this close to a grid point, in grid steps, is on it: sums of fractional weights round.
_ON_GRID = 1e-10


class Events(NamedTuple):
    """For each threshold in turn, the events that are hits or are ignored there."""

    event: Array
    is_hit: Array
    edges: Array  # (thresholds + 1,)


@kernel(writes="out")
def list_events(hit: Array, ignored: Array, chosen: Array, out: Events) -> None:
    """`out` needs one spare place."""
    count = np.uint64(0)
    out.edges[0] = 0
    for position in range(len(chosen)):
        shift = np.uint32(chosen[position])
        for event in range(len(hit)):
            out.event[count], out.is_hit[count] = event, (hit[event] >> shift) & 1
            count += np.uint64(((hit[event] | ignored[event]) >> shift) & 1)
        out.edges[position + 1] = count


@helper
def _points_reached(recall: float, steps: float) -> float:
    """How many grid points lie at or below `recall`, which is in steps; with no grid, `recall`."""
    nearest = np.rint(recall)
    # As in numpy.linspace, point i is i * (1 / steps), which may lie just above i / steps.
    exact = nearest / steps >= nearest * (1 / steps)
    reached = recall - nearest > (-_ON_GRID if exact else _ON_GRID)
    points = nearest + (1.0 if reached else 0.0)
    return points if steps else recall


@helper
def _step_up(state: Floats, counts: Array, seen: Floats, steps: float) -> None:
    """Pass one hit: the recall that it added is worth the best precision from here on."""
    for lane in range(min(len(counts), LANES)):
        found, count = state[FOUND + lane], np.float64(counts[lane])
        precision = found / (seen[lane] - state[SKIPPED + lane])
        envelope = state[ENVELOPE + lane]
        envelope = precision if (count > 0) & (precision > envelope) else envelope
        envelope = envelope if envelope < 1.0 else 1.0
        reach = _points_reached((found - count) * state[SCALE + lane], steps)
        state[AREA + lane] += envelope * (state[REACHED + lane] - reach)
        state[FOUND + lane], state[ENVELOPE + lane] = found - count, envelope
        state[REACHED + lane] = reach


@helper
def _add(state: Floats, part: int, counts: Array, sign: float) -> None:
    totals = state[part:]
    for lane in range(len(counts)):
        totals[lane] += sign * counts[lane]


@kernel(writes="state values")
def average_precision(
    table: Array,
    group: Array,
    seen: Floats,
    events: Events,
    n_true: Floats,
    steps: float,
    state: Floats,
    values: Floats,
) -> None:
    """The mean over thresholds, in each of up to LANES lanes; not defined where `n_true` is 0.

    Event e counts `table[group[e]]` times, and `seen[e]` weighs the detections up to and with it.
    The recall grid has `steps` + 1 points, or none for 0. Scratch: state (STATE_SIZE,).
    """
    lanes = len(values)
    for lane in range(lanes):
        state[AREA + lane], state[SCALE + lane] = 0.0, max(steps, 1.0) / n_true[lane]
    for threshold in range(len(events.edges) - 1):
        first, stop = events.edges[threshold], events.edges[threshold + 1]
        for lane in range(lanes):
            state[FOUND + lane] = state[SKIPPED + lane] = state[ENVELOPE + lane] = 0.0
        for i in range(first, stop):
            _add(state, FOUND if events.is_hit[i] else SKIPPED, table[group[events.event[i]]], 1.0)
        for lane in range(lanes):
            state[REACHED + lane] = _points_reached(
                state[FOUND + lane] * state[SCALE + lane], steps
            )
        for i in range(stop - 1, first - 1, -1):
            event = events.event[i]
            if events.is_hit[i]:
                _step_up(state, table[group[event]], seen[event], steps)
            else:
                _add(state, SKIPPED, table[group[event]], -1.0)
        for lane in range(lanes):  # the grid's point at recall 0
            state[AREA + lane] += state[ENVELOPE + lane] if steps else 0.0
    for lane in range(lanes):
        values[lane] = min(state[AREA + lane] / ((steps + 1) * (len(events.edges) - 1)), 1.0)

"""Average precision in every lane of a table, walking up from the lowest score."""

from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.types import Array, Floats

FOUND, SKIPPED, ENVELOPE, REACH, SCALE, AREA = range(6)
N_STATES = 6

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
def _reach(recall: float, steps: float) -> float:
    """How many grid points lie at or below `recall`, which is in steps; with no grid, `recall`."""
    if steps == 0:
        return recall
    nearest = np.rint(recall)
    # As in numpy.linspace, point i is i * (1 / steps), which may lie just above i / steps.
    exact = nearest / steps >= min(nearest * (1 / steps), 1.0)
    reached = recall - nearest > (-_ON_GRID if exact else _ON_GRID)
    return nearest + (1.0 if reached else 0.0)  # type: ignore[no-any-return]


@helper
def _step_up(state: Floats, lane: Any, count: float, seen: float, steps: float) -> None:
    """Pass one hit: the recall that it added is worth the best precision from here on."""
    found = state[FOUND, lane]
    precision = min(found / (seen - state[SKIPPED, lane]), 1.0) if count > 0 else 0.0
    envelope = max(state[ENVELOPE, lane], precision)
    reach = _reach((found - count) * state[SCALE, lane], steps)
    state[AREA, lane] += envelope * (state[REACH, lane] - reach)
    state[FOUND, lane], state[ENVELOPE, lane], state[REACH, lane] = found - count, envelope, reach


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
    """The mean over thresholds, in each lane; not defined where `n_true` is 0.

    Event e counts `table[group[e]]` times, and `seen[e]` weighs the detections up to and with it.
    The recall grid has `steps` + 1 points, or none for 0. Scratch: state (N_STATES, lanes).
    """
    lanes = len(values)
    for lane in range(lanes):
        state[AREA, lane], state[SCALE, lane] = 0.0, max(steps, 1.0) / n_true[lane]
    for threshold in range(len(events.edges) - 1):
        first, stop = np.int64(events.edges[threshold]), np.int64(events.edges[threshold + 1])
        for lane in range(lanes):
            state[FOUND, lane] = state[SKIPPED, lane] = state[ENVELOPE, lane] = 0.0
        for i in range(first, stop):
            row, total = group[events.event[i]], FOUND if events.is_hit[i] else SKIPPED
            for lane in range(lanes):
                state[total, lane] += table[row, lane]
        for lane in range(lanes):
            state[REACH, lane] = _reach(state[FOUND, lane] * state[SCALE, lane], steps)
        for i in range(stop - 1, first - 1, -1):
            event = events.event[i]
            row = group[event]
            if events.is_hit[i]:
                for lane in range(lanes):
                    _step_up(state, lane, np.float64(table[row, lane]), seen[event, lane], steps)
            else:
                for lane in range(lanes):
                    state[SKIPPED, lane] -= table[row, lane]
        for lane in range(lanes):  # the grid's point at recall 0
            state[AREA, lane] += state[ENVELOPE, lane] if steps else 0.0
    for lane in range(lanes):
        values[lane] = min(state[AREA, lane] / ((steps + 1) * (len(events.edges) - 1)), 1.0)

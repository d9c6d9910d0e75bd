"""Reading the pixels of masks at the speed of memory: into runs, or straight into counts.

The kernels only ask whether two pixels are equal, so they take any dtype as unsigned integers of
its width, and compare `LANES` pixels at a time into the bits of one number.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.simd import count_ones, differing, load, prefetch, splat
from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.localization.inputs.regions import Regions

LANES = 64

_USUAL_RUNS_PER_ROW = 12
_AHEAD = 2048  # pixels that are asked for early, so that memory works while the kernel does


class ValueRuns(NamedTuple):
    """For each mask, the runs of pixels that hold one value."""

    regions: Regions
    values: Floats  # (runs,)

    @classmethod
    def of(cls, masks: Array, which: Ints, *, with_zeros: bool = False) -> "ValueRuns":
        """The runs of `masks[which]`, which is contiguous and (masks, h, w)."""
        masks, bits = _with_bits(masks)
        starts = np.zeros(len(which) + 1, np.int64)
        height, width = masks.shape[1:]
        room = _USUAL_RUNS_PER_ROW * len(which) * height + LANES
        while room:
            rects, held = np.empty((room, 4), np.int32), np.empty(room, bits.dtype)
            room = _trace_values(bits, width, which, with_zeros, rects, held, starts)
        n_runs = starts[-1]
        runs = cls(Regions(rects[:n_runs], starts), _as_numbers(held[:n_runs], masks))
        if masks.dtype.kind == "f" and not (with_zeros or runs.values.all()):
            return runs._where(runs.values != 0)  # -0.0 has other bits than 0.0
        return runs

    def _where(self, kept: Bools) -> "ValueRuns":
        rects, starts = self.regions
        regions = Regions(rects[kept], np.append(0, np.cumsum(kept))[starts])
        return ValueRuns(regions, self.values[kept])

    def values_of(self, mask: int) -> Floats:
        return self.values[self.regions.starts[mask] : self.regions.starts[mask + 1]]

    def extremes(self) -> tuple[Floats, Floats]:
        """The least and the greatest value of each mask's runs; 0 if it has none."""
        low, high = np.zeros((2, self.regions.n))
        filled = np.diff(self.regions.starts) > 0
        firsts = self.regions.starts[:-1][filled]
        low[filled] = np.minimum.reduceat(self.values, firsts)
        high[filled] = np.maximum.reduceat(self.values, firsts)
        return low, high

    def by_class(self, indexes: Sequence[int]) -> Regions:
        """A region for each mask and, within that, for each of the class `indexes`."""
        rects = np.empty_like(self.regions.rects)
        starts = np.zeros(self.regions.n * len(indexes) + 1, np.int64)
        _sort_by_class(*self.regions, self.values, np.array(indexes, np.float64), rects, starts)
        return Regions(rects[: starts[-1]], starts)


class FilledCounts(NamedTuple):
    """For each mask, its pixels that are not 0, counted without finding their runs."""

    fill: Floats  # the value of the first such pixel, or 0
    filled: Ints
    shared: Ints  # those that lie in the mask's region
    is_uniform: Bools  # whether all of them hold `fill`

    @classmethod
    def of(cls, masks: Array, which: Ints, regions: Regions) -> "FilledCounts":
        masks, bits = _with_bits(masks)
        fills = np.zeros(len(which), bits.dtype)
        counts = np.zeros((3, len(which)), np.int64)
        _count_filled(bits, masks.shape[2], which, *regions, fills, counts)
        return cls(_as_numbers(fills, masks), counts[0], counts[1], counts[0] == counts[2])


def _with_bits(masks: Array) -> tuple[Array, Array]:
    """The masks, and their bits as (masks, pixels)."""
    masks = masks.astype(np.float64) if masks.itemsize > 8 else masks
    return masks, masks.view(f"u{masks.itemsize}").reshape(len(masks), -1)


def _as_numbers(bits: Array, masks: Array) -> Floats:
    values = bits != 0 if masks.dtype == bool else bits.view(masks.dtype)
    with np.errstate(invalid="ignore"):  # a signalling NaN
        numbers: Floats = values.astype(np.float64)
    return numbers


@helper
def _next_changes(pixels: Array, start: int) -> tuple[int, Any]:
    """The next stretch from `start` on in which a pixel differs from the one before, and a bit
    for each that does. The end of the pixels counts as such a change.
    """
    while start + LANES <= len(pixels):
        prefetch(pixels, start + _AHEAD)
        bits = differing(load(pixels, start, LANES), load(pixels, start - 1, LANES))
        if bits:
            return start, bits
        start += LANES
    bits = np.uint64(1) << np.uint64(len(pixels) - start)
    for lane in range(len(pixels) - start):
        bits |= np.uint64(pixels[start + lane] != pixels[start + lane - 1]) << np.uint64(lane)
    return start, bits


@helper
def first_bits(bits: Any, n: int) -> Any:
    return bits if n >= LANES else bits & ((np.uint64(1) << np.uint64(n)) - np.uint64(1))


@helper
def lowest_bit(bits: Any) -> int:
    return count_ones(~bits & (bits - np.uint64(1)))


@kernel(writes="rects values starts")
def _trace_values(
    masks: Array,
    width: int,
    which: Ints,
    with_zeros: bool,
    rects: Ints,
    values: Array,
    starts: Ints,
) -> int:
    """Write the runs of each `masks[which[j]]` from `starts[j]` on, and return 0.

    Once the room is used up, the rest are only counted, and the room that is needed is returned.
    """
    height = masks.shape[1] // width
    n_runs, is_full = 0, False
    for job in range(len(which)):
        pixels = masks[which[job]]
        first, start, y, row_end = 0, 1, 0, width
        while start <= len(pixels):
            start, changes = _next_changes(pixels, start)
            is_full = n_runs + LANES + height > len(rects)
            while changes and not is_full:
                stop, value = start + lowest_bit(changes), pixels[np.uint64(first)]
                changes &= changes - np.uint64(1)
                while first < stop and (value != 0 or with_zeros):
                    while row_end <= first:
                        y, row_end = y + 1, row_end + width
                    end, run, row_start = min(stop, row_end), np.uint64(n_runs), row_end - width
                    rects[run, 0], rects[run, 2] = first - row_start, end - row_start
                    rects[run, 1], rects[run, 3], values[run] = y, y + 1, value
                    n_runs, first = n_runs + 1, end
                first = stop
            n_runs += count_ones(changes)
            start += LANES
        starts[job + 1] = n_runs
    return n_runs + LANES + height * (len(which) + 1) if is_full else 0


@kernel(writes="sorted_rects sorted_starts")
def _sort_by_class(
    rects: Ints,
    starts: Ints,
    values: Floats,
    indexes: Floats,
    sorted_rects: Ints,
    sorted_starts: Ints,
) -> None:
    n_runs = 0
    for mask in range(len(starts) - 1):
        for k in range(len(indexes)):
            for run in range(starts[mask], starts[mask + 1]):
                if values[run] == indexes[k]:
                    for corner in range(4):
                        sorted_rects[n_runs, corner] = rects[run, corner]
                    n_runs += 1
            sorted_starts[mask * len(indexes) + k + 1] = n_runs


@helper
def _count_unlike(pixels: Array, start: int, stop: int, value: Any) -> int:
    """How many pixels from `start` to `stop` differ from `value`."""
    total, copies = 0, splat(value, LANES)
    while start < stop and start + LANES <= len(pixels):
        total += count_ones(first_bits(differing(load(pixels, start, LANES), copies), stop - start))
        start += LANES
    for at in range(start, stop):
        total += pixels[at] != value
    return total


@helper
def _count_on(pixels: Array, start: int, stop: int, fill: Any) -> tuple[int, int, int]:
    """Read whole vectors up to `stop` or just past it: their end, and how many pixels differ
    from 0 and from `fill`.
    """
    zeros, fills = splat(pixels.dtype.type(0), LANES), splat(fill, LANES)
    filled = unlike_fill = 0
    while start < stop:
        prefetch(pixels, start + _AHEAD)
        some = load(pixels, start, LANES)
        filled += count_ones(differing(some, zeros))
        unlike_fill += count_ones(differing(some, fills))
        start += LANES
    return start, filled, unlike_fill


@kernel(writes="fills counts")
def _count_filled(
    masks: Array, width: int, which: Ints, rects: Ints, starts: Ints, fills: Array, counts: Ints
) -> None:
    """`counts` (3, jobs) gets the pixels that are not 0, those of them in the job's rectangles,
    and those that equal `fills[job]`, which gets the first that is not 0.
    """
    zero = masks.dtype.type(0)
    zeros = splat(zero, LANES)
    for job in range(len(which)):
        pixels = masks[which[job]]
        whole = len(pixels) - len(pixels) % LANES
        first = 0
        while first < whole and not differing(load(pixels, first, LANES), zeros):
            prefetch(pixels, first + _AHEAD)
            first += LANES
        at = first
        while at < len(pixels) and pixels[at] == 0:
            at += 1
        if at == len(pixels):
            continue
        fills[job] = fill = pixels[at]
        filled = _count_unlike(pixels, whole, len(pixels), zero)
        unlike_fill = _count_unlike(pixels, whole, len(pixels), fill)
        shared, done = 0, first
        # The whole mask is counted just ahead of the rectangles, which then find it in the cache.
        for r in range(starts[job], starts[job + 1]):
            for y in range(rects[r, 1], rects[r, 3]):
                begin, end = y * width + rects[r, 0], y * width + rects[r, 2]
                done, more, unlike = _count_on(pixels, done, min(end, whole), fill)
                filled, unlike_fill = filled + more, unlike_fill + unlike
                shared += _count_unlike(pixels, begin, end, zero)
        _, more, unlike = _count_on(pixels, done, whole, fill)
        counts[0, job], counts[1, job] = filled + more, shared
        counts[2, job] = len(pixels) - first - unlike_fill - unlike

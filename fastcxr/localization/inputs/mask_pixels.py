"""Reading the pixels of masks at the speed of memory: into runs, or straight into counts.

The kernels only ask whether two pixels are equal, so they take any dtype as unsigned integers of
its width, and compare `LANES` pixels at a time into the bits of one number.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.simd import array_at, count_ones, differing, load, lowest_bit, prefetch, splat
from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.localization.inputs.loaded_maps import KernelMaps, LoadedMaps
from fastcxr.localization.inputs.regions import Regions, are_consecutive

LANES = 64

_USUAL_RUNS_PER_ROW = 12
_SAMPLED_ROWS = 16
_PIXELS_PER_CHANGE = 64  # a run of two changes takes 128 bits
_FEW_CHANGES = 6  # in a row, as in a few organs
_UNPACKED_AT_ONCE = 1 << 16  # pixels
_AHEAD = 1024  # pixels that are asked for early, so that memory works while the kernel does


class ValueRuns(NamedTuple):
    """For each mask, the runs of pixels that hold one value."""

    regions: Regions
    values: Floats  # (runs,)

    @classmethod
    def of(cls, masks: LoadedMaps, *, with_zeros: bool = False) -> "ValueRuns":
        masks, bits = _with_bits(masks)
        starts = np.zeros(len(masks) + 1, np.int64)
        height, width = masks.shape
        room = _USUAL_RUNS_PER_ROW * len(masks) * height + LANES
        while room:
            rects, held = np.empty((room, 4), np.int32), np.empty(room, bits.like.dtype)
            room = _trace_values(bits, width, with_zeros, rects, held, starts)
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
        runs, run_starts = self.regions
        _sort_by_class(runs, run_starts, self.values, np.array(indexes, np.float64), rects, starts)
        return Regions(rects[: starts[-1]], starts)


class PackedRegions(Regions):
    """Regions of equally large images, with a bit for each pixel, as suits speckled masks.

    Pixels are counted against the bits. The runs are traced only if something asks for them.
    """

    def __init__(self, words: Array, areas: Floats, size: tuple[int, ...]) -> None:
        self.words = words  # (regions, words) uint64, in reading order, and one more that is 0
        self._areas = areas
        self._size = size

    @classmethod
    def of_parts(cls, parts: Sequence["PackedRegions"]) -> "PackedRegions":
        words, areas = zip(*((part.words, part._areas) for part in parts), strict=True)
        return cls(np.concatenate(words), np.concatenate(areas), parts[0]._size)

    @functools.cached_property
    def _traced(self) -> Regions:
        def trace(words: Array) -> Regions:
            bits = words.astype("<u8", copy=False).view(np.uint8)
            pixels = np.unpackbits(bits, axis=1, count=n_pixels, bitorder="little")
            return ValueRuns.of(LoadedMaps.of_stack(pixels.reshape(-1, *self._size))).regions

        n_pixels = math.prod(self._size)
        step = 1 + _UNPACKED_AT_ONCE // n_pixels
        return Regions.chain([trace(self.words[at : at + step]) for at in range(0, self.n, step)])

    @property
    def rects(self) -> Array:  # type: ignore[override]
        return self._traced.rects

    @property
    def starts(self) -> Ints:  # type: ignore[override]
        return self._traced.starts

    @property
    def n(self) -> int:
        return len(self.words)

    def take(self, regions: Ints) -> Regions:
        if are_consecutive(regions):
            return self.part(slice(regions[0], regions[-1] + 1))
        return PackedRegions(self.words[regions], self._areas[regions], self._size)

    def part(self, regions: slice) -> Regions:
        return PackedRegions(self.words[regions], self._areas[regions], self._size)

    def areas(self) -> Floats:
        return self._areas.copy()


def is_speckled(mask: Array) -> bool:
    """Whether some rows of a mask have so many runs that its bits would take less room."""
    rows = mask[:: 1 + len(mask) // _SAMPLED_ROWS]
    changes = np.count_nonzero(rows[:, 1:] != rows[:, :-1])
    return bool(changes > max(rows.size // _PIXELS_PER_CHANGE, _FEW_CHANGES * len(rows)))


class KernelRegions(NamedTuple):
    """Each job's region, as rectangles or else as bits. The other of the two is empty."""

    rects: Array
    starts: Ints
    words: Array

    @classmethod
    def of(cls, regions: Regions) -> "KernelRegions":
        if isinstance(regions, PackedRegions):
            rects, starts = Regions.empty(regions.n)
            return cls(rects, starts, regions.words)
        return cls(regions.rects, regions.starts, np.empty((regions.n, 0), np.uint64))


class FilledCounts(NamedTuple):
    """For each mask, its pixels that are not 0, counted without finding their runs."""

    fill: Floats  # the value of the first such pixel, or 0
    filled: Ints
    shared: Ints  # those that lie in the mask's region
    is_uniform: Bools  # whether all of them hold `fill`
    words: Array  # a bit for each pixel, as in `PackedRegions`; if not `kept`, only scratch

    @classmethod
    def of(cls, masks: LoadedMaps, regions: Regions, *, kept: bool = False) -> "FilledCounts":
        masks, bits = _with_bits(masks)
        fills = np.zeros(len(masks), bits.like.dtype)
        counts = np.zeros((3, len(masks)), np.int64)
        n_words = len(bits.like) // LANES + 2
        words = np.empty((len(masks) if kept else 1, n_words), np.uint64)
        scratch = words, np.empty(n_words, np.uint32)
        _count_filled(bits, masks.shape[1], KernelRegions.of(regions), *scratch, fills, counts)
        return cls(_as_numbers(fills, masks), counts[0], counts[1], counts[2] == 0, words)


def _with_bits(masks: LoadedMaps) -> tuple[LoadedMaps, KernelMaps]:
    """The masks, and each one's bits as a flat array."""
    masks = masks.astype(np.float64) if masks.dtype.itemsize > 8 else masks
    return masks, masks.for_kernel(f"u{masks.dtype.itemsize}", flat=True)


def _as_numbers(bits: Array, masks: LoadedMaps) -> Floats:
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


@kernel(writes="rects values starts")
def _trace_values(
    masks: KernelMaps,
    width: int,
    with_zeros: bool,
    rects: Ints,
    values: Array,
    starts: Ints,
) -> int:
    """Write the runs of each mask j from `starts[j]` on, and return 0.

    Once the room is used up, the rest are only counted, and the room that is needed is returned.
    """
    height = len(masks.like) // width
    n_runs, is_full = 0, False
    for job in range(len(masks.addresses)):
        pixels = array_at(masks.addresses[job], masks.like)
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
    return n_runs + LANES + height * len(starts) if is_full else 0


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
def _pack(pixels: Array, words: Array, before: Array) -> tuple[Any, int, bool]:
    """Set a bit for each pixel that is not 0, and count those `before` each word.

    Returns the first such pixel, how many there are, and whether any differs from the first.
    """
    fill = pixels.dtype.type(0)
    zeros, whole = splat(fill, LANES), len(pixels) // LANES
    first = 0
    while first < whole and not differing(load(pixels, first * LANES, LANES), zeros):
        prefetch(pixels, first * LANES + _AHEAD)
        words[np.uint64(first)] = before[np.uint64(first)] = 0
        first += 1
    at = first * LANES
    while at < len(pixels) and fill == 0:
        fill, at = pixels[at], at + 1
    fills, filled, unlike = splat(fill, LANES), 0, np.uint64(0)
    for word in range(first, whole):
        prefetch(pixels, word * LANES + _AHEAD)
        some = load(pixels, word * LANES, LANES)
        bits = differing(some, zeros)
        words[np.uint64(word)], before[np.uint64(word)] = bits, filled
        filled += count_ones(bits)
        unlike |= bits & differing(some, fills)
    bits = np.uint64(0)
    for lane in range(len(pixels) % LANES):
        value = pixels[whole * LANES + lane]
        bits |= np.uint64(value != 0) << np.uint64(lane)
        unlike |= np.uint64(value != 0 and value != fill)
    words[whole], words[whole + 1], before[whole] = bits, 0, filled
    return fill, filled + count_ones(bits), bool(unlike)


@helper
def _filled_before(words: Array, before: Array, pixel: int) -> int:
    word = np.uint64(pixel) // np.uint64(LANES)
    return int(before[word]) + count_ones(first_bits(words[word], pixel & (LANES - 1)))


@kernel(writes="words before fills counts")
def _count_filled(
    masks: KernelMaps,
    width: int,
    regions: KernelRegions,
    words: Array,
    before: Array,
    fills: Array,
    counts: Ints,
) -> None:
    """`counts` (3, jobs) gets the pixels that are not 0, those of them in the job's region, and
    whether any differs from the first, which `fills` gets.

    `words` gets each job's bits, or has one row for all to use. `before` is scratch.
    """
    rects, starts, true_words = regions
    for job in range(len(fills)):
        bits, shared = words[job % len(words)], 0
        pixels = array_at(masks.addresses[job], masks.like)
        fills[job], counts[0, job], counts[2, job] = _pack(pixels, bits, before)
        for rect in range(starts[job], starts[job + 1]):
            r = np.uint64(rect)
            for y in range(rects[r, 1], rects[r, 3]):
                shared += _filled_before(bits, before, y * width + rects[r, 2])
                shared -= _filled_before(bits, before, y * width + rects[r, 0])
        for word in range(true_words.shape[1]):
            shared += count_ones(bits[word] & true_words[job, word])
        counts[1, job] = shared

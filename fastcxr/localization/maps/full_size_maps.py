"""Maps that have a value for every pixel.

The kernels take floats as their bits, read as signed integers. Flipping the magnitude of the
negative ones gives keys that sort as the floats do, with NaN and the infinities at the ends.
So one integer loop serves every dtype, float16 included, and it vectorises where a float
maximum would not. `flip` is the mask of the magnitude, and 0 for integer maps.
"""

from typing import Any

import numpy as np

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.simd import array_at, convert, count_ones, differing, load, splat, store
from fastcxr._runtime.types import Array, Floats, Ints
from fastcxr.localization.inputs.loaded_maps import KernelMaps, LoadedMaps
from fastcxr.localization.inputs.mask_pixels import LANES as WORD
from fastcxr.localization.inputs.mask_pixels import KernelRegions, PackedRegions
from fastcxr.localization.inputs.regions import Regions, collect_runs, sort_key, trace_runs
from fastcxr.localization.maps.pixels import Extremes, MapPixels, middle_values

LANES = 16


class FullSizePixels(MapPixels):
    """Maps that have a value for each pixel of their images."""

    def __init__(self, maps: LoadedMaps, sizes: Ints) -> None:
        if maps.dtype.itemsize >= 8 and maps.dtype not in (np.float64, np.int64):
            maps = maps.astype(np.float64)
        self.sizes = sizes
        self.maps = maps
        # Booleans are read as their bytes, in which True may be any but 0.
        self._dtype = np.dtype(np.uint8) if maps.dtype == bool else maps.dtype
        self._floating = maps.dtype.kind == "f"
        width = maps.dtype.itemsize
        self._bits = np.dtype(f"i{width}") if self._floating else self._dtype
        self._flip = self._bits.type(2 ** (8 * width - 1) - 1 if self._floating else 0)
        # Counting in the keys' own width keeps the most lanes in a vector.
        self._counter = np.empty(0, f"u{max(2, width)}" if width < 8 else np.int64)
        self._spreads: Ints | None = None  # (jobs, h, 2): bounds on the keys of each row

    def _keys(self, cuts: Floats) -> Ints:
        """The key of the greatest value of the maps' dtype that is not above each cut."""
        if not self._floating:
            return np.array(np.floor(cuts.clip(-(2.0**62), 2.0**62)), np.int64, order="C")
        with np.errstate(over="ignore", under="ignore"):
            nearest = (cuts + 0.0).astype(self.maps.dtype, order="C")  # -0.0 + 0.0 is 0.0
        keys: Ints = self._flipped(nearest.view(self._bits)).astype(np.int64)
        keys -= nearest > cuts
        return keys

    def _flipped(self, bits: Array) -> Array:
        return np.where(bits < 0, bits ^ self._flip, bits)

    def survey(self, cuts: Floats, regions: Regions) -> tuple[Extremes, Ints]:
        if isinstance(regions, PackedRegions):
            return super().survey(cuts, regions)
        jobs, n_cuts = cuts.shape
        spreads = np.empty((jobs, self.maps.shape[0], 2), np.int64)
        found = np.empty((jobs, 4), np.int64)
        counts = np.zeros((jobs, 2, n_cuts), np.int64)
        maps = self.maps.for_kernel(self._bits)
        keys = self._keys(cuts) if n_cuts else counts[:, 0]
        rects, starts = regions
        _survey(maps, self._flip, keys, rects, starts, self._counter, spreads, found, counts)
        self._spreads = spreads
        ends = self._flipped(found[:, :2].astype(self._bits)).view(self._dtype)
        with np.errstate(invalid="ignore"):  # a signalling NaN
            low, high = ends.T.astype(np.float64, order="C")
        return Extremes(low, high, found[:, 2:]), counts

    def extremes(self) -> Extremes:
        return self.survey(np.empty((len(self.maps), 0)), self.no_regions())[0]

    def count(self, cuts: Floats, regions: Regions) -> Ints:
        if self._spreads is None:
            return self.survey(cuts, regions)[1]
        counts = np.zeros((len(cuts), 2, cuts.shape[1]), np.int64)
        scratch = self._counter, np.zeros(self.maps.shape[1] + WORD, np.uint8)
        maps, true = self.maps.for_kernel(self._bits), KernelRegions.of(regions)
        _count_surveyed(maps, self._flip, self._keys(cuts), self._spreads, true, *scratch, counts)
        return counts

    def histograms(self, extremes: Extremes, bins: int, regions: Regions) -> Ints:
        counts = np.zeros((len(self.maps), 2, 4, bins + 2), np.int64)
        levels = np.empty(self.maps.shape[1], np.uint16)
        for job, (low, high) in enumerate(zip(extremes.low, extremes.high, strict=True)):
            image = self.maps[job].view(self._dtype)
            image = image.astype(np.float32) if image.dtype == np.float16 else image
            span = float(high - low) or 1.0
            _bin_pixels(image, low, span, regions.one(job), levels, counts[job])
        totals: Ints = counts.sum(axis=2)
        return totals

    def moments(self, regions: Regions) -> Floats:
        is_half = self.maps.dtype == np.float16  # which kernels cannot compute with
        maps = self.maps.astype(np.float32) if is_half else self.maps
        numbers = maps.for_kernel(None if is_half else self._dtype)
        lanes = np.zeros((len(maps), 2, 2, LANES))
        _sum_moments(numbers, middle_values(maps), regions.rects, regions.starts, lanes)
        sums: Floats = lanes.sum(axis=3)
        return sums

    def cuts_for_area(self, pixels: Ints, extremes: Extremes) -> Floats:
        cuts = np.empty(pixels.shape)
        for job in range(len(cuts)):
            image = self.maps[job]
            # NumPy partitions with vectors from 32 bits up, and then one rank at a time.
            values = image.astype(np.promote_types(image.dtype, np.float32)).ravel()
            for k, wanted in enumerate(pixels[job]):
                rank = max(len(values) - 1 - wanted, 0)
                values.partition(rank)
                cuts[job, k] = values[rank]
        return cuts

    def runs(self, job: int, cut: float) -> Ints:
        image = self.maps[job].view(self._bits)
        key = int(self._keys(np.array([cut]))[0])
        return collect_runs(lambda runs: trace_runs(image, self._flip, key, runs))

    def values(self, job: int) -> Floats:
        return np.array(self.maps[job], np.float64)


@helper
def _count_above_cut(bits: Array, flip: Any, cut: Any, counter: Array) -> Any:
    total = counter.dtype.type(0)
    if cut >= 0:  # which no negative key is above, flipped or not
        for x in range(len(bits)):
            total = counter.dtype.type(total + (bits[x] > cut))
    else:
        for x in range(len(bits)):
            total = counter.dtype.type(total + (sort_key(bits[x], flip, bits) > cut))
    return total


@helper
def _read_two_rows(
    upper: Array, lower: Array, flip: Any, cut: Any, counter: Array
) -> tuple[Any, ...]:
    """The least key of two rows, the greatest of each, and how many in all are above `cut`."""
    least = upper_most = sort_key(upper[0], flip, upper)
    lower_most, total = sort_key(lower[0], flip, upper), counter.dtype.type(0)
    for x in range(len(upper)):
        one, other = sort_key(upper[x], flip, upper), sort_key(lower[x], flip, upper)
        least = min(least, min(one, other))
        upper_most, lower_most = max(upper_most, one), max(lower_most, other)
        total = counter.dtype.type(counter.dtype.type(total + (one > cut)) + (other > cut))
    return least, upper_most, lower_most, total


@helper
def _count_row(
    row: Array,
    y: int,
    flip: Any,
    least: Any,
    most: Any,
    cuts: Ints,
    rects: Ints,
    n_known: int,
    counter: Array,
    counts: Ints,
) -> None:
    """Count a row. Where one of the first `n_known` cuts splits it, the total is already known."""
    for k in range(len(cuts)):
        if cuts[k] >= most:
            continue
        whole, cut = cuts[k] < least, row.dtype.type(cuts[k])  # it fits unless `whole`
        if whole or k >= n_known:
            counts[0, k] += len(row) if whole else _count_above_cut(row, flip, cut, counter)
        r = 0
        while r < len(rects) and rects[r, 1] <= y:
            part = row[rects[r, 0] : rects[r, 2]]
            counts[1, k] += len(part) if whole else _count_above_cut(part, flip, cut, counter)
            r += 1


@helper
def _ended_above(rects: Ints, y: int) -> int:
    """How many of the first rectangles end above row y."""
    passed = 0
    while passed < len(rects) and rects[passed, 3] <= y:
        passed += 1
    return passed


@kernel(writes="spreads found counts")
def _survey(
    maps: KernelMaps,
    flip: Any,
    cuts: Ints,
    rects: Ints,
    starts: Ints,
    counter: Array,
    spreads: Ints,
    found: Ints,
    counts: Ints,
) -> None:
    """Read each job's map once.

    `found` (jobs, 4) gets the least and greatest key and the x and y of the first greatest.
    `counts` (jobs, 2, cuts) gains the keys above each cut: all of them, and those within
    `rects[starts[j]:starts[j + 1]]`. `spreads` (jobs, h, 2) gets a key that none in the row is
    below, and the row's greatest. Only the dtype of `counter` matters.

    A map's upper and lower half are read side by side: memory delivers two distant streams
    faster than one, which pays for the arithmetic.
    """
    height, width = maps.like.shape
    half = height // 2
    for job in range(len(maps.addresses)):
        image, job_cuts, out = array_at(maps.addresses[job], maps.like), cuts[job], counts[job]
        upper_rects = lower_rects = rects[starts[job] : starts[job + 1]]
        low = high = sort_key(image[0, 0], flip, image)
        peak_y, first_cut = 0, image.dtype.type(job_cuts[0] if len(job_cuts) else 0)
        for y in range(half, height):
            top = y - half if y < 2 * half else y  # an odd last row is read twice
            least, upper, lower, above = _read_two_rows(
                image[top], image[y], flip, first_cut, counter
            )
            spreads[job, top, 0], spreads[job, top, 1] = least, upper
            spreads[job, y, 0], spreads[job, y, 1] = least, lower
            low = min(low, least)
            if upper > high or (upper == high and top < peak_y):
                high, peak_y = upper, top
            if lower > high:
                high, peak_y = lower, y
            if len(job_cuts) and least <= job_cuts[0] < max(upper, lower):
                out[0, 0] += above if top < y else above // 2
            if top < y:
                upper_rects = upper_rects[_ended_above(upper_rects, top) :]
                _count_row(
                    image[top], top, flip, least, upper, job_cuts, upper_rects, 1, counter, out
                )
            lower_rects = lower_rects[_ended_above(lower_rects, y) :]
            _count_row(image[y], y, flip, least, lower, job_cuts, lower_rects, 1, counter, out)
        peak_x = 0
        while peak_x < width - 1 and sort_key(image[peak_y, peak_x], flip, image) != high:
            peak_x += 1
        found[job, 0], found[job, 1], found[job, 2], found[job, 3] = low, high, peak_x, peak_y


@helper
def _count_row_in_bits(
    row: Array,
    start: int,
    flip: Any,
    least: int,
    most: int,
    cuts: Ints,
    words: Array,
    flags: Array,
    counts: Ints,
) -> None:
    """The same for a packed region, in which the row begins at the bit `start`."""
    zeros, shift = splat(np.uint8(0), WORD), np.uint64(start % WORD)
    for k in range(len(cuts)):
        if cuts[k] >= most:
            continue
        whole, cut = cuts[k] < least, row.dtype.type(cuts[k])  # it fits unless `whole`
        for x in range(len(row)):
            flags[x] = (sort_key(row[x], flip, row) > cut) | whole
        total = shared = 0
        for x in range(0, len(row), WORD):
            word = np.uint64((start + x) // WORD)
            later = words[word + np.uint64(1)] << np.uint64(1) << (np.uint64(WORD - 1) - shift)
            above = differing(load(flags, x, WORD), zeros)
            total += count_ones(above)
            shared += count_ones(above & (words[word] >> shift | later))
        counts[0, k] += total
        counts[1, k] += shared


@kernel(writes="flags counts")
def _count_surveyed(
    maps: KernelMaps,
    flip: Any,
    cuts: Ints,
    spreads: Ints,
    regions: KernelRegions,
    counter: Array,
    flags: Array,
    counts: Ints,
) -> None:
    """Count as `_survey` does, and pass over the rows that its `spreads` settle.

    The last map goes first, as it is still in the cache. `flags` is scratch, (w + WORD,) zeros.
    """
    for job in range(len(cuts) - 1, -1, -1):
        image, out = array_at(maps.addresses[job], maps.like), counts[job]
        rects = regions.rects[regions.starts[job] : regions.starts[job + 1]]
        words = regions.words[job]
        for y in range(len(image)):
            row, least, most = image[y], spreads[job, y, 0], spreads[job, y, 1]
            if len(words):
                _count_row_in_bits(
                    row, y * len(row), flip, least, most, cuts[job], words, flags, out
                )
            else:
                rects = rects[_ended_above(rects, y) :]
                _count_row(row, y, flip, least, most, cuts[job], rects, 0, counter, out)


@kernel(writes="levels histograms")
def _bin_pixels(
    image: Array, low: float, span: float, rects: Ints, levels: Array, histograms: Ints
) -> None:
    """Count a map's pixels as `MapPixels.histograms` says: all of them, and those in `rects`.

    `histograms` is (2, 4, bins + 2). Four take turns, so that equal neighbours do not wait for
    one counter.
    """
    bins = histograms.shape[2] - 2
    for y in range(len(image)):
        row = image[y]  # iterating would lose the contiguity that vectors need
        for x in range(len(row)):
            value = np.float64(row[x])
            levels[x] = np.int32((value - low) / span * bins) + np.int32(value > low)
        _count_levels(levels, histograms[0])
        rects, r = rects[_ended_above(rects, y) :], 0
        while r < len(rects) and rects[r, 1] <= y:
            _count_levels(levels[rects[r, 0] : rects[r, 2]], histograms[1])
            r += 1


@helper
def _count_levels(levels: Array, histogram: Ints) -> None:
    for x in range(len(levels)):
        histogram[x & 3, levels[x]] += 1


@kernel(writes="sums")
def _sum_moments(
    maps: KernelMaps, origins: Floats, rects: Ints, starts: Ints, sums: Floats
) -> None:
    """Add up each job's pixels, less its `origins`, and their squares.

    `sums` (jobs, 2, 2, LANES) gains the two for the whole map, and for the job's rectangles, to be
    summed over the lanes.
    """
    height, width = maps.like.shape
    for job in range(len(maps.addresses)):
        image, origin = array_at(maps.addresses[job], maps.like), origins[job]
        _add_block(image, 0, 0, width, height, origin, sums[job, 0])
        for r in range(starts[job], starts[job + 1]):
            left, top, right, bottom = rects[r, 0], rects[r, 1], rects[r, 2], rects[r, 3]
            _add_block(image, left, top, right, bottom, origin, sums[job, 1])


@helper
def _add_block(
    image: Array, left: int, top: int, right: int, bottom: int, origin: float, sums: Floats
) -> None:
    """Its upper and lower half are read side by side, as in `_survey`."""
    width, half, end = image.shape[1], (bottom - top) // 2, right - (right - left) % LANES
    plain, squares, shift = load(sums, 0, LANES), load(sums, LANES, LANES), splat(origin, LANES)
    for y in range(top, top + half):
        for x in range(y * width + left, y * width + end, LANES):
            upper = convert(load(image, x, LANES), np.float64) - shift
            lower = convert(load(image, x + half * width, LANES), np.float64) - shift
            plain += upper + lower
            squares += upper * upper + lower * lower
    for x in range(left, end if (bottom - top) % 2 else left, LANES):
        last = convert(load(image, (bottom - 1) * width + x, LANES), np.float64) - shift
        plain += last
        squares += last * last
    store(sums, 0, plain)
    store(sums, LANES, squares)
    for y in range(top, bottom):
        for x in range(end, right):
            value = image[y, x] - origin
            sums[0, x - end] += value
            sums[1, x - end] += value * value

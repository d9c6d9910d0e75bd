"""Kernels on maps that have a value for every pixel.

Floats arrive as their bits, read as signed integers. Flipping the magnitude of the negative ones
gives keys that sort as the floats do, with NaN and the infinities at the ends. So one integer
loop serves every dtype, float16 included, and it vectorises where a float maximum would not.
`flip` is the mask of the magnitude, and 0 for integer maps.
"""

from typing import Any

import numpy as np

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.simd import convert, load, splat, store
from fastcxr._runtime.types import Array, Floats, Ints

LANES = 16


@helper
def _key(bits: Any, flip: Any, like: Array) -> Any:
    return like.dtype.type(bits ^ flip) if bits < 0 else bits


@helper
def _count(bits: Array, flip: Any, cut: Any, counter: Array) -> Any:
    total = counter.dtype.type(0)
    if cut >= 0:  # which no negative key is above, flipped or not
        for x in range(len(bits)):
            total = counter.dtype.type(total + (bits[x] > cut))
    else:
        for x in range(len(bits)):
            total = counter.dtype.type(total + (_key(bits[x], flip, bits) > cut))
    return total


@helper
def _read(upper: Array, lower: Array, flip: Any, cut: Any, counter: Array) -> tuple[Any, ...]:
    """The least key of two rows, the greatest of each, and how many in all are above `cut`."""
    least = upper_most = _key(upper[0], flip, upper)
    lower_most, total = _key(lower[0], flip, upper), counter.dtype.type(0)
    for x in range(len(upper)):
        one, other = _key(upper[x], flip, upper), _key(lower[x], flip, upper)
        least = min(least, min(one, other))
        upper_most, lower_most = max(upper_most, one), max(lower_most, other)
        total = counter.dtype.type(counter.dtype.type(total + (one > cut)) + (other > cut))
    return least, upper_most, lower_most, total


@helper
def _tally(
    row: Array,
    y: int,
    flip: Any,
    least: Any,
    most: Any,
    cuts: Ints,
    rects: Ints,
    counter: Array,
    counts: Ints,
) -> None:
    """Count a row that is now in the cache. `_read` has done the first cut, if that splits it."""
    for k in range(len(cuts)):
        if cuts[k] >= most:
            continue
        whole, cut = cuts[k] < least, row.dtype.type(cuts[k])  # it fits unless `whole`
        if whole or k > 0:
            counts[0, k] += len(row) if whole else _count(row, flip, cut, counter)
        r = 0
        while r < len(rects) and rects[r, 1] <= y:
            part = row[rects[r, 0] : rects[r, 2]]
            counts[1, k] += len(part) if whole else _count(part, flip, cut, counter)
            r += 1


@helper
def _passed(rects: Ints, y: int) -> int:
    """How many of the first rectangles end above row y."""
    passed = 0
    while passed < len(rects) and rects[passed, 3] <= y:
        passed += 1
    return passed


@kernel(writes="found counts")
def scan(
    maps: Array,
    flip: Any,
    which: Ints,
    cuts: Ints,
    rects: Ints,
    starts: Ints,
    counter: Array,
    found: Ints,
    counts: Ints,
) -> None:
    """Read `maps[which[j]]` once for each job j.

    `found` (jobs, 4) gets the least and greatest key and the x and y of the first greatest.
    `counts` (jobs, 2, cuts) gains the keys above each cut: all of them, and those within
    `rects[starts[j]:starts[j + 1]]`. Only the dtype of `counter` matters: counting in the keys'
    own width keeps the most lanes in a vector.

    A map's upper and lower half are read side by side: memory delivers two distant streams
    faster than one, which pays for the arithmetic.
    """
    height, width = maps.shape[1:]
    half = height // 2
    for job in range(len(which)):
        image, job_cuts, out = maps[which[job]], cuts[job], counts[job]
        upper_rects = lower_rects = rects[starts[job] : starts[job + 1]]
        low = high = _key(image[0, 0], flip, maps)
        peak_y, first_cut = 0, maps.dtype.type(job_cuts[0] if len(job_cuts) else 0)
        for y in range(half, height):
            top = y - half if y < 2 * half else y  # an odd last row is read twice
            least, upper, lower, above = _read(image[top], image[y], flip, first_cut, counter)
            low = min(low, least)
            if upper > high or (upper == high and top < peak_y):
                high, peak_y = upper, top
            if lower > high:
                high, peak_y = lower, y
            if len(job_cuts) and least <= job_cuts[0] < max(upper, lower):
                out[0, 0] += above if top < y else above // 2
            if top < y:
                upper_rects = upper_rects[_passed(upper_rects, top) :]
                _tally(image[top], top, flip, least, upper, job_cuts, upper_rects, counter, out)
            lower_rects = lower_rects[_passed(lower_rects, y) :]
            _tally(image[y], y, flip, least, lower, job_cuts, lower_rects, counter, out)
        peak_x = 0
        while peak_x < width - 1 and _key(image[peak_y, peak_x], flip, maps) != high:
            peak_x += 1
        found[job, 0], found[job, 1], found[job, 2], found[job, 3] = low, high, peak_x, peak_y


@kernel(writes="runs")
def trace(image: Array, flip: Any, cut: int, runs: Ints) -> int:
    """Write the runs of keys above `cut` while there is room, and return how many there are."""
    height, width = image.shape
    n_runs = 0
    for y in range(height):
        row, x = image[y], np.uint64(0)
        while x < width:
            while x < width and _key(row[x], flip, image) <= cut:
                x += np.uint64(1)
            start = x
            while x < width and _key(row[x], flip, image) > cut:
                x += np.uint64(1)
            if start < x:
                if n_runs < len(runs):
                    runs[n_runs, 0], runs[n_runs, 1] = start, y
                    runs[n_runs, 2], runs[n_runs, 3] = x, y + 1
                n_runs += 1
    return n_runs


@kernel(writes="levels histograms")
def bin_pixels(
    image: Array, low: float, span: float, rects: Ints, levels: Array, histograms: Ints
) -> None:
    """Count a map's pixels as `Surface.histograms` says: all of them, and those in `rects`.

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
        rects, r = rects[_passed(rects, y) :], 0
        while r < len(rects) and rects[r, 1] <= y:
            _count_levels(levels[rects[r, 0] : rects[r, 2]], histograms[1])
            r += 1


@helper
def _count_levels(levels: Array, histogram: Ints) -> None:
    for x in range(len(levels)):
        histogram[x & 3, levels[x]] += 1


@kernel(writes="sums")
def moments(
    maps: Array, which: Ints, origins: Floats, rects: Ints, starts: Ints, sums: Floats
) -> None:
    """Add up each job's pixels, less its `origins`, and their squares.

    `sums` (jobs, 2, 2, LANES) gains the two for the whole map, and for the job's rectangles, to be
    summed over the lanes.
    """
    height, width = maps.shape[1:]
    for job in range(len(which)):
        image, origin = maps[which[job]], origins[job]
        _add_block(image, 0, 0, width, height, origin, sums[job, 0])
        for r in range(starts[job], starts[job + 1]):
            left, top, right, bottom = rects[r, 0], rects[r, 1], rects[r, 2], rects[r, 3]
            _add_block(image, left, top, right, bottom, origin, sums[job, 1])


@helper
def _add_block(
    image: Array, left: int, top: int, right: int, bottom: int, origin: float, sums: Floats
) -> None:
    """Its upper and lower half are read side by side, as in `scan`."""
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

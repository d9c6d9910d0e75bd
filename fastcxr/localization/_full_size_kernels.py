"""Kernels on maps that have a value for every pixel.

Floats arrive as their bits, read as signed integers. Flipping the magnitude of the negative ones
gives keys that sort as the floats do, with NaN and the infinities at the ends. So one integer
loop serves every dtype, float16 included, and it vectorises where a float maximum would not.
`flip` is the mask of the magnitude, and 0 for integer maps.
"""

from typing import Any

import numpy as np

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.types import Array, Ints


@helper
def _key(bits: Any, flip: Any, like: Array) -> Any:
    return like.dtype.type(bits ^ flip) if bits < 0 else bits


@helper
def _count(keys: Array, cut: Any, counter: Array) -> Any:
    total = counter.dtype.type(0)
    for x in range(len(keys)):
        total = counter.dtype.type(total + (keys[x] > cut))
    return total


@kernel(writes="keys found counts")
def scan(
    maps: Array,
    flip: Any,
    which: Ints,
    cuts: Ints,
    rects: Ints,
    starts: Ints,
    keys: Array,
    counter: Array,
    found: Ints,
    counts: Ints,
) -> None:
    """Read `maps[which[j]]` once for each job j.

    `found` (jobs, 4) gets the least and greatest key and the x and y of the first greatest.
    `counts` (jobs, 2, cuts) gains the keys above each cut: all of them, and those within
    `rects[starts[j]:starts[j + 1]]`. `keys` is scratch for one row. Only the dtype of `counter`
    matters: counting in the keys' own width keeps the most lanes in a vector.
    """
    height, width = maps.shape[1:]
    narrow = keys.dtype.type
    for job in range(len(which)):
        image, current = maps[which[job]], starts[job]
        low = high = _key(image[0, 0], flip, keys)
        peak_y = 0
        for y in range(height):
            row = image[y]
            least = most = _key(row[0], flip, keys)
            for x in range(width):
                key = _key(row[x], flip, keys)
                keys[x], least, most = key, min(least, key), max(most, key)
            low = min(low, least)
            if most > high:
                high, peak_y = most, y
            while current < starts[job + 1] and rects[current, 3] <= y:
                current += 1
            for k in range(cuts.shape[1]):
                cut = cuts[job, k]
                if cut >= most:
                    continue
                whole = cut < least  # otherwise the cut fits the keys' type
                counts[job, 0, k] += width if whole else _count(keys, narrow(cut), counter)
                r = current
                while r < starts[job + 1] and rects[r, 1] <= y:
                    part = keys[rects[r, 0] : rects[r, 2]]
                    counts[job, 1, k] += len(part) if whole else _count(part, narrow(cut), counter)
                    r += 1
        peak_x = 0
        while peak_x < width - 1 and _key(image[peak_y, peak_x], flip, keys) != high:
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


@kernel(writes="levels histogram")
def grey_levels(image: Array, low: float, high: float, levels: Array, histogram: Ints) -> None:
    """Count the values of a map that is min-max scaled and truncated to 0 to 255.

    `histogram` is (4, 256), so that equal neighbours do not wait for one counter.
    """
    for row in image:
        for x in range(len(row)):
            levels[x] = np.int32((np.float64(row[x]) - low) / (high - low) * 255)
        for x in range(len(row)):
            histogram[x & 3, levels[x]] += 1

"""The edges of regions, and the distance from each pixel of one edge to another edge.

An edge is an array (pixels, 2) of rows and columns, in reading order. No image is ever built.
"""

import math

import numpy as np

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.types import Floats, Ints

_USUAL_EDGE = 16_384  # pixels; two lungs have half as many
_FAR = 1e9  # rows to the edge, in a column that has none
_MOST_GROWTH = 4  # of the search window, in one step


def edge_distances(first: Ints, second: Ints, spacing: Floats) -> tuple[Floats, Floats]:
    """From each edge pixel of one region to the other's edge, and back, in rising order.

    The regions are rectangles in bands, and `spacing` is (row, column). If either region is
    empty, so is the result.
    """
    edges = edge_of(first), edge_of(second)
    if not all(map(len, edges)):
        return np.empty(0), np.empty(0)
    width = int(max(edge[:, 1].max() for edge in edges)) + 1
    pixel_height, pixel_width = spacing.tolist()
    across = (np.arange(-width, width) * pixel_width) ** 2

    def directed(source: Ints, target: Ints) -> Floats:
        distances = np.empty(len(source))
        nearest_rows = np.empty((2, width))
        next_row = np.empty(len(target))
        _nearest(
            source, target, pixel_height, pixel_width, across, nearest_rows, next_row, distances
        )
        distances.sort()
        return distances

    return directed(*edges), directed(*edges[::-1])


def edge_of(rects: Ints) -> Ints:
    """The pixels of a region that have a 4-neighbour outside it."""
    rects = np.ascontiguousarray(rects, np.int32)
    edge = np.empty((_USUAL_EDGE + 2 * len(rects), 2), np.int32)
    if (count := _trace_edge(rects, edge)) > len(edge):
        edge = np.empty((count, 2), np.int32)
        _trace_edge(rects, edge)
    return edge[:count]


@helper
def _band_end(rects: Ints, first: int) -> int:
    end = first
    while end < len(rects) and rects[end, 1] == rects[first, 1]:
        end += 1
    return end


@helper
def _covered_until(rects: Ints, run: int, end: int, x: int) -> tuple[int, int]:
    """The first of the runs that ends beyond x, and its end if it holds x, or else x."""
    while run < end and rects[run, 2] <= x:
        run += 1
    return run, rects[run, 2] if run < end and rects[run, 0] <= x else x


@kernel(writes="edge")
def _trace_edge(rects: Ints, edge: Ints) -> int:
    """Write the edge's pixels while there is room, and return how many there are."""
    count = previous = first = 0
    end = _band_end(rects, first)
    while first < len(rects):
        next_end = _band_end(rects, end)
        top, bottom = rects[first, 1], rects[first, 3]
        for y in range(top, bottom):
            # The runs of the rows above and below: this band's, a touching band's, or none.
            above, above_end = first, end
            if y == top:
                above, above_end = previous if rects[previous, 3] == top else first, first
            below, below_end = first, end
            if y == bottom - 1:
                touches = end < len(rects) and rects[end, 1] == bottom
                below, below_end = end, next_end if touches else end
            for run in range(first, end):
                x, right = rects[run, 0], rects[run, 2]
                # The ends of a run are on the edge, unless another run carries on from there.
                inner_start = x + (run == first or rects[run - 1, 2] < x)
                inner_end = right - (run + 1 == end or rects[run + 1, 0] > right)
                while x < right:
                    if inner_start <= x < inner_end:
                        above, until_above = _covered_until(rects, above, above_end, x)
                        below, until_below = _covered_until(rects, below, below_end, x)
                        inside_until = min(inner_end, until_above, until_below)
                        if inside_until > x:
                            x = inside_until
                            continue
                    if count < len(edge):
                        edge[count, 0], edge[count, 1] = y, x
                    count += 1
                    x += 1
        previous, first, end = first, end, next_end
    return count


@helper
def _least_square(above: Floats, below: Floats, across: Floats, y: float, height: float) -> float:
    """The least squared distance to the nearest edge pixel of each of some columns."""
    least = np.float64(np.inf).view(np.int64)
    for column in range(len(across)):
        up, down = y - above[column], below[column] - y
        gap = (up if up < down else down) * height
        # Positive floats sort as their bits do, and only a minimum of integers is vectorised.
        least = min(least, np.float64(gap * gap + across[column]).view(np.int64))
    return float(np.int64(least).view(np.float64))


@kernel(writes="nearest_rows next_row distances")
def _nearest(
    source: Ints,
    target: Ints,
    pixel_height: float,
    pixel_width: float,
    across: Floats,
    nearest_rows: Floats,
    next_row: Floats,
    distances: Floats,
) -> None:
    """The distance from each pixel of `source` to the nearest of `target`.

    Going down the image, `nearest_rows` holds for each column the target's nearest row above and
    below. A pixel then searches only the columns that are nearer than its best distance so far.
    `across[width + n]` is the square of the distance across n columns.
    """
    above, below = nearest_rows[0], nearest_rows[1]
    width = len(above)
    for x in range(width):
        above[x], below[x] = -_FAR, _FAR
    leftmost, rightmost = width, 0
    for pixel in range(len(target) - 1, -1, -1):
        x = target[pixel, 1]
        next_row[pixel] = below[x]
        below[x] = target[pixel, 0]
        leftmost, rightmost = min(leftmost, x), max(rightmost, x)
    passed, reach = 0, 1
    for pixel in range(len(source)):
        y, x = source[pixel, 0], source[pixel, 1]
        while passed < len(target) and target[passed, 0] <= y:
            above[target[passed, 1]] = target[passed, 0]
            below[target[passed, 1]] = next_row[passed]
            passed += 1
        reach = max(reach, leftmost - x, x - rightmost)
        while True:
            start, stop = max(x - reach, leftmost), min(x + reach, rightmost) + 1
            squares = across[width + start - x : width + stop - x]
            least = _least_square(
                above[start:stop], below[start:stop], squares, float(y), pixel_height
            )
            distances[pixel] = math.sqrt(least)
            needed = int(min(distances[pixel] / pixel_width, width))
            if needed <= reach:
                break
            reach = min(needed, _MOST_GROWTH * reach)
        reach = needed + 1  # which is enough for a neighbour

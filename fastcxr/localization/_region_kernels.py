"""Kernels on regions. A region is a list of disjoint rectangles (x0, y0, x1, y1) in bands.

The rectangles of a band share y0 and y1 and go from left to right, and bands go down the image.
A run is a rectangle one pixel high.
"""

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.types import Array, Floats, Ints


@kernel(writes="areas")
def shared_areas(
    rects: Array, spans: Ints, other_rects: Array, other_spans: Ints, areas: Floats
) -> None:
    """areas[i] = what rects[spans[i, 0]:spans[i, 1]] shares with the other region i."""
    for pair in range(len(areas)):
        current, stop, total = other_spans[pair, 0], other_spans[pair, 1], 0.0
        for r in range(spans[pair, 0], spans[pair, 1]):
            while current < stop and other_rects[current, 3] <= rects[r, 1]:
                current += 1
            o = current
            while o < stop and other_rects[o, 1] < rects[r, 3]:
                width = min(rects[r, 2], other_rects[o, 2]) - max(rects[r, 0], other_rects[o, 0])
                height = min(rects[r, 3], other_rects[o, 3]) - max(rects[r, 1], other_rects[o, 1])
                total += max(width, 0) * height
                o += 1
        areas[pair] = total


@helper
def _root(parent: Ints, run: int) -> int:
    while parent[run] != run:
        parent[run] = parent[parent[run]]
        run = parent[run]
    return run


@kernel(writes="component boxes areas")
def connect(runs: Ints, diagonal: int, component: Ints, boxes: Ints, areas: Ints) -> int:
    """Number the connected components in reading order, and return how many there are.

    Each run gets its `component`, and each component its box and area. `diagonal` is 1 where
    pixels that meet at a corner are connected, and otherwise 0.
    """
    above = 0
    for run in range(len(runs)):
        component[run] = run
        x0, y, x1 = runs[run, 0], runs[run, 1], runs[run, 2]
        while runs[above, 3] < y or (runs[above, 3] == y and runs[above, 2] + diagonal <= x0):
            above += 1
        other = above
        while runs[other, 3] == y and runs[other, 0] < x1 + diagonal:
            first, second = _root(component, other), _root(component, run)
            component[max(first, second)] = min(first, second)
            other += 1
    count = 0
    for run in range(len(runs)):
        if component[run] == run:
            own = count
            boxes[own, 0], boxes[own, 1], boxes[own, 2] = runs[run, 0], runs[run, 1], runs[run, 2]
            areas[own] = 0
            count += 1
        else:
            own = component[component[run]]  # a parent comes earlier, and has its number
        component[run] = own
        boxes[own, 0] = min(boxes[own, 0], runs[run, 0])
        boxes[own, 2] = max(boxes[own, 2], runs[run, 2])
        boxes[own, 3] = runs[run, 3]
        areas[own] += runs[run, 2] - runs[run, 0]
    return count

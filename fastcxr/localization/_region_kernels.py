"""Kernels on regions. A region is a list of disjoint rectangles (x0, y0, x1, y1) in bands.

The rectangles of a band share y0 and y1 and go from left to right, and bands go down the image.
A run is a rectangle one pixel high.
"""

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.types import Array, Floats, Ints


@helper
def _shared(rects: Array, r: int, others: Array, o: int) -> float:
    """The area that two rectangles share; with itself, a rectangle's own."""
    width = min(rects[r, 2], others[o, 2]) - max(rects[r, 0], others[o, 0])
    height = min(rects[r, 3], others[o, 3]) - max(rects[r, 1], others[o, 1])
    return float(max(width, 0) * max(height, 0))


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
                total += _shared(rects, r, other_rects, o)
                o += 1
        areas[pair] = total


@kernel(writes="for_rows for_boxes best_of_rows best_of_boxes")
def best_pairs(
    rows: Ints,
    rects: Array,
    starts: Ints,
    true_area: Floats,
    spans: Ints,
    boxes: Array,
    for_rows: Ints,
    for_boxes: Ints,
    best_of_rows: Floats,
    best_of_boxes: Floats,
) -> None:
    """Hold each of `rows` against `boxes[spans[row, 0]:spans[row, 1]]`, and keep only the best.

    `for_rows` (rows, 2) gets each row's best box by IoU (on a tie, the larger) and by IoBB, and
    `for_boxes` (boxes, 2) each box's best row. The other two hold those ratios, and start at -1.
    """
    for row in rows:
        chosen_area = 0.0
        for b in range(spans[row, 0], spans[row, 1]):
            shared = 0.0
            for r in range(starts[row], starts[row + 1]):
                shared += _shared(rects, r, boxes, b)
            area = _shared(boxes, b, boxes, b)
            iou = shared / (area + true_area[row] - shared) if shared > 0 else 0.0
            iobb = shared / area if shared > 0 else 0.0
            if iou > best_of_rows[row, 0] or (iou == best_of_rows[row, 0] and area > chosen_area):
                for_rows[row, 0], best_of_rows[row, 0], chosen_area = b, iou, area
            if iobb > best_of_rows[row, 1]:
                for_rows[row, 1], best_of_rows[row, 1] = b, iobb
            if iou > best_of_boxes[b, 0]:
                for_boxes[b, 0], best_of_boxes[b, 0] = row, iou
            if iobb > best_of_boxes[b, 1]:
                for_boxes[b, 1], best_of_boxes[b, 1] = row, iobb


@kernel()
def best_iou(boxes: Array, others: Array) -> float:
    """The greatest IoU of any of `boxes` with any of `others`."""
    best = 0.0
    for b in range(len(boxes)):
        for o in range(len(others)):
            shared = _shared(boxes, b, others, o)
            if shared > 0:
                both = _shared(boxes, b, boxes, b) + _shared(others, o, others, o)
                best = max(best, shared / (both - shared))
    return best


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
            number = count
            boxes[number, 0], boxes[number, 1], boxes[number, 2] = (
                runs[run, 0],
                runs[run, 1],
                runs[run, 2],
            )
            areas[number] = 0
            count += 1
        else:
            number = component[component[run]]  # a parent comes earlier, and has its number
        component[run] = number
        boxes[number, 0] = min(boxes[number, 0], runs[run, 0])
        boxes[number, 2] = max(boxes[number, 2], runs[run, 2])
        boxes[number, 3] = runs[run, 3]
        areas[number] += runs[run, 2] - runs[run, 0]
    return count

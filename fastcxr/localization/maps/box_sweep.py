"""The boxes of a map's connected components at many cuts, each held against some true boxes.

A small map is traced at each cut, which its cells make cheap. Any other is flooded once, from
its highest pixels down, so that the components of one cut grow into those of the next.
Pixels that meet at a corner are connected.
"""

import numpy as np

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.types import Array, Floats, Ints
from fastcxr.localization.inputs.regions import box_areas, connect_runs, root_of, shared_area
from fastcxr.localization.maps.pixels import MapPixels, cuts_below
from fastcxr.localization.maps.small_maps import EnlargedPixels

# The columns of a flooded component, after the four corners of its box.
AREA, FIRST_PIXEL = 4, 5

_CUTS_AT_ONCE = 32


def best_ious(
    map_pixels: MapPixels,
    job: int,
    cuts: Floats,
    true_boxes: Floats,
    only_largest: bool,
    least_iou: float,
) -> Floats:
    """At each of up to 255 rising cuts, the best IoU of a component's box with a true box.

    Of equally large components, the largest is the first in reading order. An IoU below
    `least_iou` may be given as 0.
    """
    best = np.zeros(len(cuts))
    # The largest component only grows as the cut falls. Past this area, its box can never hit.
    too_large = np.inf
    if only_largest and least_iou > 0:
        too_large = float(box_areas(true_boxes).max(initial=0) / least_iou) + 1
    if isinstance(map_pixels, EnlargedPixels) and map_pixels.has_large_cells:
        step = _CUTS_AT_ONCE if only_largest else len(cuts)
        for stop in range(len(cuts), 0, -step):
            some = slice(max(stop - step, 0), stop)
            (rects, starts), areas = map_pixels.sketches(job, cuts[some])
            scratch = np.empty(len(rects), np.int64), np.empty_like(rects)
            traced = rects, starts, areas
            if _connect_each(*traced, true_boxes, only_largest, *scratch, best[some]) > too_large:
                break
        return best
    values = map_pixels.values(job)
    # A border that is never flooded gives every pixel eight neighbours.
    levels = np.zeros((values.shape[0] + 2, values.shape[1] + 2), np.uint8)
    _find_levels(values, cuts, levels)
    order = np.argsort(~levels.ravel(), kind="stable")
    most = levels.size // 4 + 1  # no two components begin side by side
    owner = np.zeros(levels.size, np.int32)
    parent, alive = np.empty((2, most), np.int32)
    components = np.empty((most, 6), np.int64)
    _flood(
        levels, order, true_boxes, only_largest, too_large, owner, parent, alive, components, best
    )
    return best


@helper
def _best_iou(boxes: Array, box: int, others: Floats) -> float:
    best = 0.0
    for other in range(len(others)):
        shared = shared_area(boxes, box, others, other)
        if shared > 0:
            both = shared_area(boxes, box, boxes, box) + shared_area(others, other, others, other)
            best = max(best, shared / (both - shared))
    return best


@kernel(writes="areas of_rect boxes best")
def _connect_each(
    rects: Ints,
    starts: Ints,
    areas: Ints,
    true_boxes: Floats,
    only_largest: bool,
    of_rect: Ints,
    boxes: Ints,
    best: Floats,
) -> int:
    """Returns the area of the largest component at the lowest cut, if only that counts."""
    largest = 0
    for k in range(len(best) - 1, -1, -1):
        of_cut = areas[starts[k] : starts[k + 1]]
        largest = 0
        for box in range(connect_runs(rects[starts[k] : starts[k + 1]], 1, of_rect, boxes, of_cut)):
            if not only_largest:
                best[k] = max(best[k], _best_iou(boxes, box, true_boxes))
            elif of_cut[box] > largest:
                largest, best[k] = of_cut[box], _best_iou(boxes, box, true_boxes)
    return largest


@kernel(writes="levels")
def _find_levels(values: Floats, cuts: Floats, levels: Array) -> None:
    """How many of the nearly evenly spaced cuts each pixel is above, inside a border."""
    span = cuts[-1] - cuts[0]
    per_unit = (len(cuts) - 1) / span if span > 0 else 0.0
    for y in range(len(values)):
        for x in range(values.shape[1]):
            guess = (values[y, x] - cuts[0]) * per_unit + 1
            near = int(min(guess, len(cuts))) if guess > 0 else 0
            levels[y + 1, x + 1] = cuts_below(values[y, x], cuts, near)


@helper
def _absorb(
    components: Ints, into: int, x0: int, y0: int, x1: int, y1: int, area: int, first_pixel: int
) -> None:
    grown = components[into]
    grown[0], grown[1] = min(grown[0], x0), min(grown[1], y0)
    grown[2], grown[3] = max(grown[2], x1), max(grown[3], y1)
    grown[AREA] += area
    grown[FIRST_PIXEL] = min(grown[FIRST_PIXEL], first_pixel)


@helper
def _join_neighbours(pixel: int, stride: int, owner: Ints, parent: Ints, components: Ints) -> int:
    """Make one component of those around a pixel, and return it; 0 if there is none."""
    joined = 0
    for middle in (pixel - stride, pixel, pixel + stride):
        for neighbour in (middle - 1, middle, middle + 1):
            found = int(owner[np.uint64(neighbour)])
            if found == 0 or found == joined:
                continue
            found = root_of(parent, found)
            if joined and found != joined:
                joined, lost = min(joined, found), max(joined, found)
                parent[lost] = joined
                part = components[lost]
                x0, y0, x1, y1 = part[0], part[1], part[2], part[3]
                _absorb(components, joined, x0, y0, x1, y1, part[AREA], part[FIRST_PIXEL])
            else:
                joined = found
    return joined


@kernel(writes="owner parent alive components best")
def _flood(
    levels: Array,
    order: Ints,
    true_boxes: Floats,
    only_largest: bool,
    too_large: float,
    owner: Ints,
    parent: Ints,
    alive: Ints,
    components: Ints,
    best: Floats,
) -> None:
    """Add the pixels in `order` of falling level. Components are numbered from 1.

    `owner` has each flooded pixel's component, `parent` what each was joined to, and `alive`
    lists those that were still apart at the last cut. It ends once the largest is `too_large`.
    """
    stride = levels.shape[1]
    done = n_components = n_alive = 0
    for k in range(len(best) - 1, -1, -1):
        while True:
            pixel = order[done]
            y, x = divmod(pixel, stride)
            if levels[y, x] <= k:
                break
            left, top = x - 1, y - 1
            joined = _join_neighbours(pixel, stride, owner, parent, components)
            if joined == 0:
                joined = n_components = n_components + 1
                parent[joined] = alive[n_alive] = joined
                n_alive += 1
                new = components[joined]
                new[0], new[1], new[2], new[3] = left, top, left, top
                new[AREA], new[FIRST_PIXEL] = 0, pixel
            _absorb(components, joined, left, top, left + 1, top + 1, 1, pixel)
            owner[pixel] = joined
            done += 1
        listed, n_alive, largest = n_alive, 0, (0, 0)
        for at in range(listed):
            one = alive[at]
            if parent[one] != one:
                continue
            alive[n_alive] = one
            n_alive += 1
            size = components[one, AREA], -components[one, FIRST_PIXEL]
            if not only_largest:
                best[k] = max(best[k], _best_iou(components, one, true_boxes))
            elif size > largest:
                largest, best[k] = size, _best_iou(components, one, true_boxes)
        if largest[0] > too_large:
            return

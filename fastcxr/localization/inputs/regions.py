"""Sets of pixels as short lists of rectangles. No image is ever built.

A region is a list of disjoint rectangles (x0, y0, x1, y1) in bands. The rectangles of a band share
y0 and y1 and go from left to right, and bands go down the image. A run is a rectangle one pixel
high.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.data.crowding import in_steps

# A few bytes can describe stripes with hundreds of millions of runs; a lung has a few thousand.
MAX_RUNS = 10_000_000

_USUAL_RUNS = 8192
_CELLS_AT_ONCE = 4_000_000


class Regions:
    """Region i is `rects[starts[i]:starts[i + 1]]`: disjoint (x0, y0, x1, y1), in bands."""

    def __init__(self, rects: Array, starts: Ints) -> None:
        self.rects = rects  # int32 for pixels, float64 for continuous boxes
        self.starts = starts

    def __iter__(self) -> Iterator[Array]:
        return iter((self.rects, self.starts))

    @classmethod
    def empty(cls, n: int) -> "Regions":
        return Regions(np.empty((0, 4), np.int32), np.zeros(n + 1, np.int64))

    @classmethod
    def of_boxes(cls, boxes: Array) -> "Regions":
        return cls(np.ascontiguousarray(boxes), np.arange(len(boxes) + 1))

    @classmethod
    def join(cls, parts: Sequence[Array]) -> "Regions":
        rects = np.concatenate([np.empty((0, 4), np.int32), *parts])
        return cls(np.ascontiguousarray(rects), np.cumsum([0, *map(len, parts)]))

    @classmethod
    def chain(cls, parts: Sequence["Regions"]) -> "Regions":
        """The regions of all the parts, in order."""
        rects = np.concatenate([np.empty((0, 4), np.int32), *(part.rects for part in parts)])
        return cls(rects, np.cumsum(np.concatenate([[0], *(np.diff(p.starts) for p in parts)])))

    @property
    def n(self) -> int:
        return len(self.starts) - 1

    @property
    def owner(self) -> Ints:
        """The region of each rectangle."""
        return np.repeat(np.arange(self.n), np.diff(self.starts))

    def one(self, region: int) -> Array:
        return self.rects[self.starts[region] : self.starts[region + 1]]

    def take(self, regions: Ints) -> "Regions":
        if are_consecutive(regions):
            return self.part(slice(regions[0], regions[-1] + 1))
        lengths = self.starts[regions + 1] - self.starts[regions]
        picked = ranges(self.starts[regions], lengths)
        return Regions(self.rects.take(picked, axis=0), np.append(0, np.cumsum(lengths)))

    def part(self, regions: slice) -> "Regions":
        starts = self.starts[regions.start : regions.stop + 1]
        return Regions(self.rects[starts[0] : starts[-1]], starts - starts[0])

    def areas(self) -> Floats:
        areas = np.empty(self.n)
        _sum_areas(self.rects, self.starts, areas)
        return areas

    def shared(self, ours: Ints, other: "Regions", theirs: Ints) -> Floats:
        """The area that region `ours[i]` has in common with the other's region `theirs[i]`."""
        areas = np.empty(len(ours))
        sizes, other_sizes = (side.starts[1:] - side.starts[:-1] for side in (self, other))
        for part in in_steps(sizes.take(ours) + other_sizes.take(theirs)):
            _shared_areas(tuple(self), ours[part], tuple(other), theirs[part], areas[part])
        return areas

    def shared_with_boxes(self, regions: Ints, boxes: Array) -> Floats:
        """(2, boxes): the area that region `regions[i]` has in common with box i, and the box's."""
        areas, boxes = np.empty((2, len(boxes))), np.ascontiguousarray(boxes)
        for part in in_steps((self.starts[1:] - self.starts[:-1]).take(regions)):
            _share_boxes(self.rects, self.starts, regions[part], boxes[part], *areas[:, part])
        return areas

    def near(self, points: Ints, tolerance: float) -> Bools:
        """Whether pixel `points[i]`, as (x, y), is in region i or nearer to it than `tolerance`."""
        owner = self.owner
        pixels = np.ceil(self.rects - 0.5)
        first = pixels[:, :2]
        last = pixels[:, 2:] - 1
        gap = np.maximum(first - points[owner], points[owner] - last).clip(min=0)
        squared = (gap**2).sum(axis=1)
        hit = (first <= last).all(axis=1) & ((squared == 0) | (squared < tolerance**2))
        return np.bincount(owner[hit], minlength=self.n) > 0

    def cut_to(self, windows: Array) -> "Regions":
        """What lies in each region's window (x0, y0, x1, y1)."""
        owner = self.owner
        rects = cut_to(self.rects, windows[owner])
        kept = box_areas(rects) > 0
        return Regions(rects[kept], np.searchsorted(owner[kept], np.arange(self.n + 1)))

    def within(self, windows: Ints) -> "Regions":
        """The same, measured from the window's corner."""
        inside = self.cut_to(windows)
        corner = np.tile(windows[inside.owner, :2], 2).astype(self.rects.dtype)
        return Regions(inside.rects - corner, inside.starts)

    def merged(self, group: Ints, n_groups: int) -> "Regions":
        """The union of each group's regions."""
        order = np.argsort(group, kind="stable")
        edges = np.searchsorted(group[order], np.arange(n_groups + 1))
        ordered = self.take(order)
        piled = Regions(ordered.rects, ordered.starts[edges])
        several = (np.diff(edges) > 1).tolist()
        if not any(several):
            return piled
        return Regions.join(
            [union(piled.one(g)) if several[g] else piled.one(g) for g in range(n_groups)]
        )


@helper
def shared_area(rects: Array, r: int, others: Array, o: int) -> float:
    """The area that two rectangles share; with itself, a rectangle's area."""
    width = min(rects[r, 2], others[o, 2]) - max(rects[r, 0], others[o, 0])
    height = min(rects[r, 3], others[o, 3]) - max(rects[r, 1], others[o, 1])
    return float(max(width, 0) * max(height, 0))


@kernel(writes="areas")
def _sum_areas(rects: Array, starts: Ints, areas: Floats) -> None:
    for region in range(len(areas)):
        of_region, total = rects[starts[region] : starts[region + 1]], 0.0
        for r in range(len(of_region)):
            total += (of_region[r, 2] - of_region[r, 0]) * (of_region[r, 3] - of_region[r, 1])
        areas[region] = total


@kernel(writes="areas")
def _shared_areas(
    regions: tuple[Array, ...], ours: Ints, others: tuple[Array, ...], theirs: Ints, areas: Floats
) -> None:
    """`Regions.shared`, in one pass along the bands of each pair."""
    (rects, starts), (other_rects, other_starts) = regions, others
    for pair in range(len(areas)):
        current, stop, total = other_starts[theirs[pair]], other_starts[theirs[pair] + 1], 0.0
        for r in range(starts[ours[pair]], starts[ours[pair] + 1]):
            left, top, right, bottom = rects[r, 0], rects[r, 1], rects[r, 2], rects[r, 3]
            # What ends above, or ends with this band and lies to the left, meets nothing later.
            while current < stop and (
                other_rects[current, 3] <= top
                or (other_rects[current, 3] <= bottom and other_rects[current, 2] <= left)
            ):
                current += 1
            for o in range(current, stop):
                is_last_band = other_rects[o, 3] >= bottom
                if other_rects[o, 1] >= bottom or (is_last_band and other_rects[o, 0] >= right):
                    break
                total += shared_area(rects, r, other_rects, o)
        areas[pair] = total


@kernel(writes="shared areas")
def _share_boxes(
    rects: Array, starts: Ints, regions: Ints, boxes: Array, shared: Floats, areas: Floats
) -> None:
    for box in range(len(boxes)):
        region, total = np.uint64(regions[box]), 0.0
        for r in range(np.uint64(starts[region]), np.uint64(starts[region + np.uint64(1)])):
            total += shared_area(rects, r, boxes, box)
        shared[box], areas[box] = total, shared_area(boxes, box, boxes, box)


def are_consecutive(positions: Ints) -> bool:
    return bool(len(positions) and (positions[1:] - positions[:-1] == 1).all())


def cut_to(boxes: Array, windows: Array) -> Array:
    corner, end = np.tile(windows[..., :2], 2), np.tile(windows[..., 2:], 2)
    inside: Array = np.minimum(np.maximum(boxes, corner), end).astype(boxes.dtype)
    return inside


def ranges(firsts: Ints, lengths: Ints) -> Ints:
    """range(first, first + length) for each pair, end to end."""
    offsets: Ints = np.repeat(firsts - (np.cumsum(lengths) - lengths), lengths)
    return np.arange(len(offsets)) + offsets


def box_areas(boxes: Array) -> Array:
    areas: Array = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    return areas


def sides_of(boxes: Array) -> Array:
    """(n, 2): the height and width of each box."""
    sides: Array = np.subtract(boxes[:, :1:-1], boxes[:, 1::-1], order="C")
    return sides


def enclosing(rects: Array) -> Array:
    """(1, 4): the box around all the rectangles; (0, 4) if there are none."""
    if not len(rects):
        return rects
    return np.array([[rects[:, 0].min(), rects[:, 1].min(), rects[:, 2].max(), rects[:, 3].max()]])


def collect_runs(trace: Callable[[Ints], int]) -> Ints:
    """The runs from a kernel that writes as many as fit and returns how many there are."""
    runs = np.empty((_USUAL_RUNS, 4), np.int32)
    if (count := trace(runs)) > len(runs):
        runs = np.empty((count, 4), np.int32)
        trace(runs)
    return runs[:count].copy()


def runs_of(mask: Bools) -> Ints:
    pixels = np.ascontiguousarray(mask).view(np.uint8)
    return collect_runs(lambda runs: trace_runs(pixels, np.uint8(0), 0, runs))


@helper
def sort_key(bits: Any, flip: Any, like: Array) -> Any:
    return like.dtype.type(bits ^ flip) if bits < 0 else bits


@kernel(writes="runs")
def trace_runs(image: Array, flip: Any, cut: int, runs: Ints) -> int:
    """Write the runs of keys above `cut` while there is room, and return how many there are."""
    height, width = image.shape
    n_runs = 0
    for y in range(height):
        row, x = image[y], np.uint64(0)
        while x < width:
            while x < width and sort_key(row[x], flip, image) <= cut:
                x += np.uint64(1)
            start = x
            while x < width and sort_key(row[x], flip, image) > cut:
                x += np.uint64(1)
            if start < x:
                if n_runs < len(runs):
                    runs[n_runs, 0], runs[n_runs, 1] = start, y
                    runs[n_runs, 2], runs[n_runs, 3] = x, y + 1
                n_runs += 1
    return n_runs


def painted(rects: Ints, height: int, width: int) -> Bools:
    mask = np.zeros((height, width), bool)
    for x0, y0, x1, y1 in rects.tolist():
        mask[y0:y1, x0:x1] = True
    return mask


def union(rects: Array) -> Array:
    """The region that overlapping rectangles cover, found on the grid of their edges."""
    if not len(rects):
        return rects
    xs, ys = np.unique(rects[:, ::2]), np.unique(rects[:, 1::2])
    cells = np.empty(rects.shape, np.intp)
    cells[:, ::2] = xs.searchsorted(rects[:, ::2])
    cells[:, 1::2] = ys.searchsorted(rects[:, 1::2])
    parts = []
    n_runs = 0
    height = max(1, _CELLS_AT_ONCE // len(xs))
    for top in range(0, len(ys), height):  # in strips, as the whole grid may be huge
        strip = cells[(cells[:, 1] < top + height) & (cells[:, 3] > top)]
        shift = np.array([0, top, 0, top])
        rows = min(height, len(ys) - top)
        parts.append(runs_of(painted((strip - shift).clip(min=0), rows, len(xs))) + shift)
        if (n_runs := n_runs + len(parts[-1])) > MAX_RUNS // 4:
            raise InputError(
                f"The union of {len(rects):,} regions of one image has over {MAX_RUNS // 4:,} "
                "pieces. Keep fewer boxes, such as the 100 of highest score."
            )
    runs = np.concatenate(parts)
    return np.stack([xs[runs[:, 0]], ys[runs[:, 1]], xs[runs[:, 2]], ys[runs[:, 3]]], axis=1)


class Components(NamedTuple):
    of_run: Ints
    boxes: Ints
    areas: Ints


def components(runs: Ints, connectivity: int) -> Components:
    """The connected parts of a region of runs, in reading order."""
    of_run = np.empty(len(runs), np.int64)
    areas = (runs[:, 2] - runs[:, 0]).astype(np.int64)
    boxes = np.empty_like(runs)
    count = _connect(runs, int(connectivity == 8), of_run, boxes, areas)
    return Components(of_run, boxes[:count].copy(), areas[:count])


@helper
def root_of(parent: Ints, run: int) -> int:
    while parent[run] != run:
        parent[run] = parent[parent[run]]
        run = parent[run]
    return run


@kernel(writes="component boxes areas")
def _connect(runs: Ints, diagonal: int, component: Ints, boxes: Ints, areas: Ints) -> int:
    return connect_runs(runs, diagonal, component, boxes, areas)


@helper
def connect_runs(runs: Ints, diagonal: int, component: Ints, boxes: Ints, areas: Ints) -> int:
    """Number the connected components in reading order, and return how many there are.

    Each run gets its `component`, and each component its box and area. `areas` comes with those of
    the runs. `diagonal` is 1 where pixels that meet at a corner are connected, and otherwise 0.
    """
    above = 0
    for run in range(len(runs)):
        component[run] = run
        x0, y, x1 = runs[run, 0], runs[run, 1], runs[run, 2]
        while runs[above, 3] < y or (runs[above, 3] == y and runs[above, 2] + diagonal <= x0):
            above += 1
        other = above
        while runs[other, 3] == y and runs[other, 0] < x1 + diagonal:
            first, second = root_of(component, other), root_of(component, run)
            component[max(first, second)] = min(first, second)
            other += 1
    count = 0
    for run in range(len(runs)):
        area = areas[run]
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
        areas[number] += area
    return count


def runs_between(edges: Ints, width: int) -> Ints:
    """Runs from the positions, as y * (width + 1) + x, where a region begins or ends."""
    pairs = np.sort(edges).reshape(-1, 2)
    y, x = np.divmod(pairs[pairs[:, 0] < pairs[:, 1]], width + 1)
    return np.stack([x[:, 0], y[:, 0], x[:, 1], y[:, 0] + 1], axis=1).astype(np.int32)


def _complement(runs: Ints, height: int, width: int) -> Ints:
    rows = np.arange(height) * (width + 1)
    row_start = rows[runs[:, 1]]
    return runs_between(
        np.concatenate([row_start + runs[:, 0], row_start + runs[:, 2], rows, rows + width]), width
    )


def outlined(runs: Ints, height: int, width: int) -> Ints:
    """What is left of tracing every contour and filling it: no holes, and no lone pixels."""
    background = _complement(runs, height, width)
    of_run, boxes, _ = components(background, 4)
    outside = (boxes == [0, 0, width, height]).any(axis=1)
    filled = _complement(background[outside[of_run]], height, width)
    of_run, _, areas = components(filled, 8)
    kept: Ints = filled[areas[of_run] > 1]
    return kept

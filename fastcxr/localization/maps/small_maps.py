"""Small maps, measured at the size of their images without ever being enlarged.

A map's values are nodes, which cut its image into cells. Cell c of an axis lies between nodes
c - 1 and c, and the two outer cells repeat the edge. In a cell each row of pixels is a straight
line, so it crosses a cut at most once, at a point that can be solved for.

The kernels take `maps` (maps, h, w) as float64, and one job for each true region: job j reads
`maps[which[j]]` and enlarges it by `axes[j]`.
"""

from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.types import Array, Floats, Ints
from fastcxr.localization.inputs.regions import Regions, collect_runs, sides_of
from fastcxr.localization.maps.pixels import (
    HALVINGS,
    STEP_MARGIN,
    Extremes,
    Interpolation,
    MapPixels,
    bin_edges,
    middle_values,
)

# `axes` is (jobs, 2, 5), for y and x. Node i lies at pixel (SLOPE * i + OFFSET) / DIVISOR; REACH
# is 1 where a cell blends two nodes and 0 where it repeats one.
PIXELS, SLOPE, OFFSET, DIVISOR, REACH = range(5)


class EnlargedPixels(MapPixels):
    """Maps of another size than their images, measured as if they had been enlarged."""

    def __init__(
        self,
        maps: Array,
        which: Ints,
        windows: Ints,
        seen: Ints,
        method: Interpolation,
        align_corners: bool,
    ) -> None:
        """Each map is stretched over its window, of which only the `seen` part has pixels."""
        if len(maps) > len(which):
            maps = maps[which]
            which = np.arange(len(which))
        self.sizes = sides_of(seen)
        self.maps = np.ascontiguousarray(maps, np.float64)
        self.which = which
        self._axes = _axes(np.array(maps.shape[1:]), sides_of(windows), method, align_corners)
        padding = (seen - windows)[:, 1::-1]
        self._axes[..., OFFSET] -= padding * self._axes[..., DIVISOR]
        self._axes[..., PIXELS] = self.sizes
        self._ys, self._xs = map(Cells.empty, maps.shape[1:])

    def extremes(self) -> Extremes:
        jobs = len(self.which)
        spread = np.empty((2, self.maps.shape[1]))
        found = Extremes(np.empty(jobs), np.empty(jobs), np.zeros((jobs, 2), np.int64))
        _find_extremes(self.maps, self.which, self._axes, self._ys, self._xs, spread, *found)
        return found

    def count(self, cuts: Floats, regions: Regions, *, many: bool = False) -> Ints:
        counts = np.zeros((len(cuts), 2, cuts.shape[1]), np.int64)
        lines = np.empty((2, self.sizes[:, 0].max() if many else 0))
        scratch = self._ys, self._xs, np.empty(cuts.shape[1] + 1, np.int64), lines
        cuts = np.ascontiguousarray(cuts)
        rects, starts = regions
        _count_above(self.maps, self.which, self._axes, cuts, rects, starts, *scratch, counts)
        return counts

    def histograms(self, extremes: Extremes, bins: int, regions: Regions) -> Ints:
        above = self.count(
            extremes.unscale(np.append(STEP_MARGIN, bin_edges(bins))), regions, many=True
        )
        pixels = np.column_stack([self.sizes.prod(axis=1), regions.areas()]).astype(np.int64)
        return -np.diff(above, prepend=pixels[..., None], append=0)

    def moments(self, regions: Regions) -> Floats:
        maps = self.maps
        which = self.which
        sums = np.zeros((len(self.which), 2, 2))
        scratch = self._ys, self._xs, np.empty((3, maps.shape[2]))
        origins = middle_values(maps, which)
        rects, starts = regions
        _sum_enlarged_moments(maps, which, self._axes, origins, rects, starts, *scratch, sums)
        return sums

    def cuts_for_area(self, pixels: Ints, extremes: Extremes) -> Floats:
        cuts = np.empty(pixels.shape)
        no_regions = self.no_regions()
        for k, wanted in enumerate(pixels.T):
            # The margin keeps rounding from lifting the greatest pixel above the last cut.
            under = extremes.low
            over = 2 * extremes.high - extremes.low
            searching = under < over
            for _ in range(HALVINGS):
                middle = np.where(searching, under + (over - under) / 2, np.inf)
                above = self.count(middle[:, None], no_regions)[:, 0, 0]
                searching &= (under < middle) & (middle < over)
                under = np.where(searching & (above > wanted), middle, under)
                over = np.where(searching & (above <= wanted), middle, over)
                searching &= above != wanted
                if not searching.any():
                    break
            cuts[:, k] = over
        return np.maximum.accumulate(cuts, axis=1)

    def runs(self, job: int, cut: float) -> Ints:
        nodes = self.maps[self.which[job]]
        axes = self._axes[job]
        scratch = self._ys, self._xs, np.empty(nodes.shape[1] + 1, np.int64)
        return collect_runs(lambda runs: _trace_enlarged(nodes, axes, float(cut), *scratch, runs))

    def values(self, job: int) -> Floats:
        image = np.empty(self.sizes[job])
        _paint(self.maps[self.which[job]], self._axes[job], self._ys, self._xs, image)
        return image


def _axes(nodes: Ints, pixels: Ints, method: Interpolation, align_corners: bool) -> Ints:
    """Where the nodes lie, as exact fractions. A nearest node lies at the first pixel it fills."""
    parts: tuple[Any, ...]
    if method != "bilinear":
        parts = 2 * pixels, -nodes if method == "nearest-exact" else 0, 2 * nodes, 0
    elif align_corners:
        spans = (nodes > 1) & (pixels > 1)
        parts = pixels - spans, 0, nodes - spans, spans
    else:
        parts = 2 * pixels, pixels - nodes, 2 * nodes, 1
    axes = np.empty((*pixels.shape, 5), np.int64)
    for column, part in enumerate((pixels, *parts)):
        axes[..., column] = part
    return axes


class Cells(NamedTuple):
    """Scratch space for the cells along one axis of n nodes."""

    first: Ints  # (n + 2,) the first pixel of each cell, then the end
    near: Ints  # (n + 1,) the node before the cell
    far: Ints  # the node after it
    origin: Floats  # where the near node lies, in pixels

    @classmethod
    def empty(cls, nodes: int) -> "Cells":
        near, far = np.empty((2, nodes + 1), np.uint64)
        return cls(np.empty(nodes + 2, np.int64), near, far, np.empty(nodes + 1))


@helper
def _locate_cells(axis: Ints, cells: Cells) -> float:
    """Fill `cells`, and return the pixels from one node to the next."""
    nodes = len(cells.near) - 1
    for cell in range(nodes + 1):
        origin = (axis[SLOPE] * (cell - 1) + axis[OFFSET]) / axis[DIVISOR]
        cells.origin[cell] = origin
        cells.first[cell] = min(max(int(np.ceil(origin)), 0), axis[PIXELS])
        cells.near[cell] = max(cell - 1, 0)
        cells.far[cell] = min(max(cell - 1 + axis[REACH], 0), nodes - 1)
    cells.first[0], cells.first[nodes + 1] = 0, axis[PIXELS]
    return float(axis[SLOPE] / axis[DIVISOR])


@helper
def _blend(near: float, far: float, fraction: float) -> float:
    return near + (far - near) * fraction  # exact where the two are equal


@helper
def _corners_of(nodes: Floats, ys: Cells, band: int, xs: Cells, cell: int) -> tuple[float, ...]:
    """Top left, top right, bottom left, bottom right."""
    top, bottom, left, right = ys.near[band], ys.far[band], xs.near[cell], xs.far[cell]
    return nodes[top, left], nodes[top, right], nodes[bottom, left], nodes[bottom, right]


@helper
def _cell_of(cells: Cells, pixel: int) -> int:
    low, high = 0, len(cells.near)
    while high - low > 1:
        middle = (low + high) // 2
        if cells.first[middle] <= pixel:
            low = middle
        else:
            high = middle
    return low


@helper
def _target_of(axes: Ints, rects: Ints, r: int, first: int, totals: Array) -> tuple[Any, ...]:
    """Where to add, and the corners: of rectangle r, or before the `first` of the whole image."""
    if r < first:
        return totals[0], np.int64(0), np.int64(0), axes[1, PIXELS], axes[0, PIXELS]
    left, top, right, bottom = rects[r, 0], rects[r, 1], rects[r, 2], rects[r, 3]
    return totals[1], np.int64(left), np.int64(top), np.int64(right), np.int64(bottom)


@helper
def _above_zero(left: float, right: float, origin: float, step: float, x0: int, x1: int) -> int:
    """How many pixels from x0 to x1 are above 0, on the line from `left` to `right`."""
    crossing = origin + step * left / (left - right)
    rising = right > left
    # Arithmetic on the floats: a choice between integers would be converted lane by lane.
    length = np.ceil(-crossing if rising else crossing) + (x1 - 1.0 if rising else 0.0 - x0)
    length = length if length > 0 else 0.0  # also for the NaN of a line that is 0 throughout
    return np.int32(length if length < x1 - x0 else float(x1 - x0))  # type: ignore[return-value]


@kernel(writes="ys xs spread low high peak")
def _find_extremes(
    maps: Floats,
    which: Ints,
    axes: Ints,
    ys: Cells,
    xs: Cells,
    spread: Floats,
    low: Floats,
    high: Floats,
    peak: Ints,
) -> None:
    """The least and greatest pixel of each job, and the (x, y) of its first greatest one.

    A map that is not finite gives NaN. `spread` is scratch, (2, h).
    """
    for job in range(len(which)):
        nodes = maps[which[job]]
        lowest_row, highest_row, total = 0, 0, 0.0
        for i in range(len(nodes)):
            least, most, nan_probe = np.inf, -np.inf, 0.0
            for value in nodes[i]:
                least, most, nan_probe = (
                    min(least, value),
                    max(most, value),
                    nan_probe + value * 0.0,
                )
            spread[0, i], spread[1, i], total = least, most, total + nan_probe
            lowest_row = i if least < spread[0, lowest_row] else lowest_row
            highest_row = i if most > spread[1, highest_row] else highest_row
        if total != 0:
            low[job] = high[job] = np.nan
            continue
        per_y, per_x = 1 / _locate_cells(axes[job, 0], ys), 1 / _locate_cells(axes[job, 1], xs)
        least, most, peak_x, peak_y = np.inf, -np.inf, 0, 0
        # The bands at the extreme nodes go first, so that most of the others can be passed over.
        likely = (lowest_row, lowest_row + 1, highest_row, highest_row + 1)
        for turn in range(-4, len(ys.near)):
            band = likely[turn + 4] if turn < 0 else turn
            top, bottom = ys.near[band], ys.far[band]
            if (
                (turn >= 0 and band in likely)
                or ys.first[band] == ys.first[band + 1]
                or (
                    min(spread[0, top], spread[0, bottom]) >= least
                    and max(spread[1, top], spread[1, bottom]) < most
                )
            ):
                continue
            # A bilinear patch has its extremes at its corner pixels.
            for y in (ys.first[band], ys.first[band + 1] - 1):
                down = (y - ys.origin[band]) * per_y
                for cell in range(len(xs.near)):
                    a, b, c, d = _corners_of(nodes, ys, band, xs, cell)
                    left, right = _blend(a, c, down), _blend(b, d, down)
                    if min(left, right) >= least and max(left, right) < most:
                        continue
                    if xs.first[cell] < xs.first[cell + 1]:
                        for x in (xs.first[cell], xs.first[cell + 1] - 1):
                            value = _blend(left, right, (x - xs.origin[cell]) * per_x)
                            least = min(least, value)
                            if value > most or (value == most and y < peak_y):
                                most, peak_x, peak_y = value, x, y
        low[job], high[job], peak[job, 0], peak[job, 1] = least, most, peak_x, peak_y


@helper
def _prepare_lines(
    corners: tuple[float, ...],
    down: float,
    per_y: float,
    across: float,
    per_x: float,
    width: int,
    rows: int,
    lines: Floats,
) -> None:
    """For each of a cell's rows: its highest pixel, and the pixels per unit that it falls.

    `down` and `across` place the first pixel in the cell.
    """
    a, b, c, d = corners
    highest, spacing = lines[0], lines[1]
    for row in range(rows):
        share = down + np.int32(row) * per_y
        left, right = _blend(a, c, share), _blend(b, d, share)
        highest[row] = _blend(left, right, across + (width - 1) * per_x if right > left else across)
        spacing[row] = 1 / (abs(right - left) * per_x)


@helper
def _above_cut(lines: Floats, rows: int, cut: float, width: int) -> Any:
    highest, spacing, total = lines[0], lines[1], np.int32(0)
    for row in range(rows):
        length = np.ceil((highest[row] - cut) * spacing[row])
        length = length if length > 0 else 0.0  # also for the NaN of a level line at the cut
        total = np.int32(total + np.int32(length if length < width else float(width)))
    return total


@kernel(writes="ys xs cleared lines counts")
def _count_above(
    maps: Floats,
    which: Ints,
    axes: Ints,
    cuts: Floats,
    rects: Ints,
    starts: Ints,
    ys: Cells,
    xs: Cells,
    cleared: Ints,
    lines: Floats,
    counts: Ints,
) -> None:
    """Add up the pixels above each of a job's rising `cuts`, in one pass over its cells.

    `counts` (jobs, 2, cuts) gets those of the whole image, and those within the job's rectangles,
    `rects[starts[j]:starts[j + 1]]`. `cleared` is scratch, (cuts + 1,). So is `lines`, (2, pixel
    rows), which saves a division for each row and cut; for few cuts, it is left empty.
    """
    n_cuts = cuts.shape[1]
    for job in range(len(which)):
        nodes, job_cuts = maps[which[job]], cuts[job]
        per_y, step_x = 1 / _locate_cells(axes[job, 0], ys), _locate_cells(axes[job, 1], xs)
        for r in range(starts[job] - 1, starts[job + 1]):
            out, left, top, right, bottom = _target_of(
                axes[job], rects, r, starts[job], counts[job]
            )
            for k in range(n_cuts + 1):
                cleared[k] = 0  # pixels of the cells that lie wholly above exactly k cuts
            first_cell, last_cell, below = _cell_of(xs, left), _cell_of(xs, right - 1), 0
            for band in range(_cell_of(ys, top), _cell_of(ys, bottom - 1) + 1):
                y0, y1 = max(ys.first[band], top), min(ys.first[band + 1], bottom)
                origin_y = ys.origin[band]
                for cell in range(first_cell, last_cell + 1):
                    a, b, c, d = _corners_of(nodes, ys, band, xs, cell)
                    most = max(max(a, b), max(c, d))
                    if most <= job_cuts[0]:
                        continue
                    least = min(min(a, b), min(c, d))
                    while below < n_cuts and job_cuts[below] < least:
                        below += 1
                    while below > 0 and job_cuts[below - 1] >= least:
                        below -= 1
                    x0, x1 = max(xs.first[cell], left), min(xs.first[cell + 1], right)
                    cleared[below] += (y1 - y0) * (x1 - x0)
                    k, origin_x = below, xs.origin[cell]
                    if lines.size and k < n_cuts and job_cuts[k] < most:
                        down, across = (y0 - origin_y) * per_y, (x0 - origin_x) / step_x
                        _prepare_lines(
                            (a, b, c, d), down, per_y, across, 1 / step_x, x1 - x0, y1 - y0, lines
                        )
                        while k < n_cuts and job_cuts[k] < most:
                            out[k] += _above_cut(lines, y1 - y0, job_cuts[k], x1 - x0)
                            k += 1
                    while k < n_cuts and job_cuts[k] < most:
                        cut, total = job_cuts[k], np.int32(0)
                        for row in range(y1 - y0):
                            down = (np.int32(y0 + row) - origin_y) * per_y
                            start = _blend(a - cut, c - cut, down)
                            end = _blend(b - cut, d - cut, down)
                            length = _above_zero(start, end, origin_x, step_x, x0, x1)
                            total = np.int32(total + length)
                        out[k] += total
                        k += 1
            whole = 0
            for k in range(n_cuts - 1, -1, -1):
                whole += cleared[k + 1]
                out[k] += whole


@kernel(writes="ys xs active runs")
def _trace_enlarged(
    nodes: Floats, axes: Ints, cut: float, ys: Cells, xs: Cells, active: Ints, runs: Array
) -> int:
    """Write the runs of pixels above `cut` while there is room, and return how many there are."""
    per_y, step_x = 1 / _locate_cells(axes[0], ys), _locate_cells(axes[1], xs)
    n_runs = 0
    for band in range(len(ys.near)):
        n_active = 0
        for cell in range(len(xs.near)):
            a, b, c, d = _corners_of(nodes, ys, band, xs, cell)
            if max(max(a, b), max(c, d)) > cut:
                active[n_active] = cell
                n_active += 1
        for y in range(ys.first[band], ys.first[band + 1]):
            down, run_end = (y - ys.origin[band]) * per_y, -1
            for cell in active[:n_active]:
                a, b, c, d = _corners_of(nodes, ys, band, xs, cell)
                x0, x1 = xs.first[cell], xs.first[cell + 1]
                if min(min(a, b), min(c, d)) <= cut:
                    start, end = _blend(a - cut, c - cut, down), _blend(b - cut, d - cut, down)
                    length = _above_zero(start, end, xs.origin[cell], step_x, x0, x1)
                    x0, x1 = (x1 - length, x1) if end > start else (x0, x0 + length)
                if x0 < x1:
                    if x0 != run_end:
                        if n_runs < len(runs):
                            runs[n_runs, 0], runs[n_runs, 1], runs[n_runs, 3] = x0, y, y + 1
                        n_runs += 1
                    if n_runs <= len(runs):
                        runs[n_runs - 1, 2] = x1
                    run_end = x1
    return n_runs


@kernel(writes="ys xs image")
def _paint(nodes: Floats, axes: Ints, ys: Cells, xs: Cells, image: Floats) -> None:
    """Build the enlarged map after all, for a picture."""
    per_y, per_x = 1 / _locate_cells(axes[0], ys), 1 / _locate_cells(axes[1], xs)
    for band in range(len(ys.near)):
        for y in range(ys.first[band], ys.first[band + 1]):
            down = (y - ys.origin[band]) * per_y
            for cell in range(len(xs.near)):
                a, b, c, d = _corners_of(nodes, ys, band, xs, cell)
                left, right = _blend(a, c, down), _blend(b, d, down)
                for x in range(xs.first[cell], xs.first[cell + 1]):
                    image[y, x] = _blend(left, right, (x - xs.origin[cell]) * per_x)


@helper
def _powers(cells: Cells, cell: int, start: int, stop: int, per_pixel: float) -> tuple[float, ...]:
    """Over a cell's pixels from `start` to `stop`: the sums of 1, u and u * u.

    u is the fraction of the way from the near node to the far one.
    """
    first, end = max(cells.first[cell], start), min(cells.first[cell + 1], stop)
    n, middle = float(end - first), ((first + end - 1) / 2 - cells.origin[cell]) * per_pixel
    return n, n * middle, n * (middle * middle + per_pixel * per_pixel * (n * n - 1) / 12)


@kernel(writes="ys xs columns sums")
def _sum_enlarged_moments(
    maps: Floats,
    which: Ints,
    axes: Ints,
    origins: Floats,
    rects: Ints,
    starts: Ints,
    ys: Cells,
    xs: Cells,
    columns: Floats,
    sums: Floats,
) -> None:
    """Add up each job's pixels, less its `origins`, and their squares, in closed form.

    `sums` (jobs, 2, 2) gains the two for the whole image, and for the job's rectangles. First the
    rows are summed down each column of nodes: `columns` (3, w) is scratch for their values,
    their squares, and their products with the next column's. Then the cells are summed across.
    """
    plain, squares, products = columns[0], columns[1], columns[2]
    for job in range(len(which)):
        nodes, origin = maps[which[job]], origins[job]
        per_y, per_x = 1 / _locate_cells(axes[job, 0], ys), 1 / _locate_cells(axes[job, 1], xs)
        for r in range(starts[job] - 1, starts[job + 1]):
            out, left, top, right, bottom = _target_of(axes[job], rects, r, starts[job], sums[job])
            first_cell, last_cell = _cell_of(xs, left), _cell_of(xs, right - 1)
            start, stop = np.uint64(xs.near[first_cell]), np.uint64(xs.far[last_cell])
            for j in range(start, stop + np.uint64(1)):
                plain[j] = squares[j] = products[j] = 0.0
            for band in range(_cell_of(ys, top), _cell_of(ys, bottom - 1) + 1):
                n, v, vv = _powers(ys, band, top, bottom, per_y)
                upper, lower = nodes[ys.near[band]], nodes[ys.far[band]]
                for j in range(start, stop + np.uint64(1)):
                    at, slope = upper[j] - origin, lower[j] - upper[j]
                    plain[j] += n * at + v * slope
                    squares[j] += at * (n * at + 2 * v * slope) + vv * slope * slope
                for j in range(start, stop):
                    k = j + np.uint64(1)
                    at, slope = upper[j] - origin, lower[j] - upper[j]
                    next_at, next_slope = upper[k] - origin, lower[k] - upper[k]
                    products[j] += next_at * (n * at + v * slope)
                    products[j] += next_slope * (v * at + vv * slope)
            for cell in range(first_cell, last_cell + 1):
                n, u, uu = _powers(xs, cell, left, right, per_x)
                near, far = xs.near[cell], xs.far[cell]
                mixed = squares[near] if near == far else products[near]
                out[0] += n * plain[near] + u * (plain[far] - plain[near])
                out[1] += n * squares[near] + 2 * u * (mixed - squares[near])
                out[1] += uu * (squares[near] - 2 * mixed + squares[far])

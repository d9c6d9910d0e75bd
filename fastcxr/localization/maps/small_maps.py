"""Small maps, measured at the size of their images without ever being enlarged.

A map's values are nodes, which cut its image into cells. Cell c of an axis lies between nodes
c - 1 and c, and the two outer cells repeat the edge. In a cell each row of pixels is a straight
line, so it crosses a cut at most once, at a point that can be solved for.

The kernels take `maps` as float32 or float64, and one job for each true region:
job j reads map j and enlarges it by `axes[j]`.
"""

from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.simd import array_at, count_ones, differing, load, lowest_bit
from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.localization.inputs.loaded_maps import KernelMaps, LoadedMaps
from fastcxr.localization.inputs.mask_pixels import LANES, first_bits
from fastcxr.localization.inputs.regions import Regions, sides_of, sort_key
from fastcxr.localization.maps.full_size_maps import FullSizePixels
from fastcxr.localization.maps.pixels import (
    HALVINGS,
    STEP_MARGIN,
    Extremes,
    Interpolation,
    MapPixels,
    bin_edges,
    cuts_below,
    middle_values,
)

# `axes` is (jobs, 2, 5), for y and x. Node i lies at pixel (SLOPE * i + OFFSET) / DIVISOR; REACH
# is 1 where a cell blends two nodes and 0 where it repeats one.
PIXELS, SLOPE, OFFSET, DIVISOR, REACH = range(5)

# In smaller cells than this many pixels, solving for hundreds of cuts costs more than painting.
_LARGE_CELL = 100
_FEW_CUTS = 16
_USUAL_RECTS = 4096
_ROWS_PER_VISIT = 24  # visiting one cell costs as much as solving this many rows among many


class EnlargedPixels(MapPixels):
    """Maps of another size than their images, measured as if they had been enlarged."""

    def __init__(
        self,
        maps: LoadedMaps,
        windows: Ints,
        seen: Ints,
        method: Interpolation,
        align_corners: bool,
    ) -> None:
        """Each map is stretched over its window, of which only the `seen` part has pixels."""
        if maps.dtype not in (np.float32, np.float64):
            maps = maps.astype(np.float32 if maps.dtype.itemsize <= 2 else np.float64)
        self.sizes = sides_of(seen)
        self.maps = maps
        self._axes = _axes(np.array(maps.shape), sides_of(windows), method, align_corners)
        padding = (seen - windows)[:, 1::-1]
        self._axes[..., OFFSET] -= padding * self._axes[..., DIVISOR]
        self._axes[..., PIXELS] = self.sizes
        self._ys, self._xs = map(Cells.empty, maps.shape)

    @property
    def has_large_cells(self) -> bool:
        return bool(self.sizes.prod(axis=1).min() >= _LARGE_CELL * self.maps[0].size)

    def extremes(self) -> Extremes:
        jobs = len(self.maps)
        keys = np.dtype(f"i{self.maps.dtype.itemsize}")
        spreads = np.empty((jobs, 2, self.maps.shape[0]), keys)
        _find_spreads(self.maps.for_kernel(keys), keys.type(np.iinfo(keys).max), spreads)
        found = Extremes(np.empty(jobs), np.empty(jobs), np.zeros((jobs, 2), np.int64))
        scratch = self._ys, self._xs, np.empty(self.maps.shape[1], bool)
        spreads = spreads.view(self.maps.dtype)
        _find_extremes(self.maps.for_kernel(), self._axes, spreads, *scratch, *found)
        return found

    def count(self, cuts: Floats, regions: Regions, *, many: bool = False) -> Ints:
        counts = np.zeros((len(cuts), 2, cuts.shape[1]), np.int64)
        lines = np.empty((2, self.sizes[:, 0].max() if many else 0))
        height, width = self.maps.shape
        levels = np.zeros((height, width + 2 + LANES), np.uint16)
        cleared, band_cells = np.empty(cuts.shape[1] + 1, np.int64), np.empty((6, width + 1))
        scratch = self._ys, self._xs, levels, cleared, lines, band_cells
        cuts = np.ascontiguousarray(cuts)
        rects, starts = regions
        _count_above(self.maps.for_kernel(), self._axes, cuts, rects, starts, *scratch, counts)
        return counts

    def histograms(self, extremes: Extremes, bins: int, regions: Regions) -> Ints:
        if not self.has_large_cells:
            jobs = range(len(self.maps))
            return np.concatenate([self._bin_painted(j, extremes, bins, regions) for j in jobs])
        above = self.count(
            extremes.unscale(np.append(STEP_MARGIN, bin_edges(bins))), regions, many=True
        )
        pixels = np.column_stack([self.sizes.prod(axis=1), regions.areas()]).astype(np.int64)
        return -np.diff(above, prepend=pixels[..., None], append=0)

    def _bin_painted(self, job: int, extremes: Extremes, bins: int, regions: Regions) -> Ints:
        one = slice(job, job + 1)
        image = self.values(job)
        # Rounding may put a painted pixel just past the extremes, which were found at corners.
        np.clip(image, extremes.low[job], extremes.high[job], out=image)
        painted = FullSizePixels(LoadedMaps.of_stack(image[None]), self.sizes[one])
        ends = Extremes(extremes.low[one], extremes.high[one], extremes.peak[one])
        return painted.histograms(ends, bins, regions.part(one))

    def moments(self, regions: Regions) -> Floats:
        maps = self.maps
        sums = np.zeros((len(self.maps), 2, 2))
        scratch = self._ys, self._xs, np.empty((3, maps.shape[1]))
        origins = middle_values(maps)
        rects, starts = regions
        _sum_enlarged_moments(maps.for_kernel(), self._axes, origins, rects, starts, *scratch, sums)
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
        return self._trace(job, np.array([cut], np.float64), False)[0].rects.copy()

    def sketches(self, job: int, cuts: Floats) -> tuple[Regions, Ints]:
        """At each cut, a few rectangles whose components have the boxes of the real ones.

        With them come the real areas that they stand for.
        """
        return self._trace(job, cuts, True)

    def _trace(self, job: int, cuts: Floats, is_sketch: bool) -> tuple[Regions, Ints]:
        nodes = self.maps[job]
        cells, height = nodes.shape[1] + 1, self.sizes[job, 0]
        scratch = BandRows(
            np.empty(cells, np.int64), np.empty((cells, height), np.int32), np.empty(height, bool)
        )
        where = self._axes[job], cuts, is_sketch, self._ys, self._xs, scratch
        starts = np.zeros(len(cuts) + 1, np.int64)
        room, needed = 0, _USUAL_RECTS * (1 + len(cuts) // 4)
        while needed > room:
            room = needed
            rects, areas = np.empty((room, 4), np.int32), np.empty(room, np.int64)
            _trace_enlarged(nodes, *where, rects, areas, starts)
            needed = starts[-1]
        return Regions(rects[:needed], starts), areas[:needed]

    def values(self, job: int) -> Floats:
        nodes = self.maps[job]
        image = np.empty(self.sizes[job])
        width = image.shape[1]
        scratch = np.empty(width, np.uint32), np.empty(width), np.empty((nodes.shape[1] + 1, 2))
        _paint(nodes, self._axes[job], self._ys, self._xs, *scratch, image)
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


class BandRows(NamedTuple):
    """Scratch space for the rows of pixels between two rows of nodes."""

    active: Ints  # (cells,) those that reach above the cut
    # (cells, rows) each active cell's pixels above it; negative if they lie only at its right
    lengths: Ints
    is_turn: Bools  # (rows,) whether the row is above the cut at other ends of cells than the last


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
    a, b = np.float64(nodes[top, left]), np.float64(nodes[top, right])
    return a, b, np.float64(nodes[bottom, left]), np.float64(nodes[bottom, right])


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


@kernel(writes="spreads")
def _find_spreads(maps: KernelMaps, flip: Any, spreads: Array) -> None:
    """The least and greatest node of each row, by way of the keys of `full_size_maps`."""
    for job in range(len(maps.addresses)):
        nodes = array_at(maps.addresses[job], maps.like)
        for i in range(len(nodes)):
            row = nodes[i]
            least = most = sort_key(row[0], flip, nodes)
            for j in range(len(row)):
                key = sort_key(row[j], flip, nodes)
                least, most = min(least, key), max(most, key)
            spreads[job, 0, i] = sort_key(least, flip, nodes)
            spreads[job, 1, i] = sort_key(most, flip, nodes)


@kernel(writes="ys xs may_win low high peak")
def _find_extremes(
    maps: KernelMaps,
    axes: Ints,
    spreads: Floats,
    ys: Cells,
    xs: Cells,
    may_win: Bools,
    low: Floats,
    high: Floats,
    peak: Ints,
) -> None:
    """The least and greatest pixel of each job, and the (x, y) of its first greatest one.

    A map that is not finite gives NaN. `may_win` is scratch, (w,).
    """
    for job in range(len(maps.addresses)):
        nodes, spread = array_at(maps.addresses[job], maps.like), spreads[job]
        lowest_row, highest_row, total = 0, 0, 0.0
        for i in range(len(nodes)):
            total += spread[0, i] * 0.0 + spread[1, i] * 0.0
            lowest_row = i if spread[0, i] < spread[0, lowest_row] else lowest_row
            highest_row = i if spread[1, i] > spread[1, highest_row] else highest_row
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
            upper, lower = nodes[top], nodes[bottom]
            for j in range(len(may_win)):
                may_win[j] = (min(upper[j], lower[j]) < least) | (max(upper[j], lower[j]) >= most)
            # A bilinear patch has its extremes at its corner pixels.
            for y in (ys.first[band], ys.first[band + 1] - 1):
                down = (y - ys.origin[band]) * per_y
                for cell in range(len(xs.near)):
                    if not (may_win[xs.near[cell]] | may_win[xs.far[cell]]):
                        continue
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


@helper
def _find_levels(nodes: Floats, cuts: Floats, levels: Array) -> None:
    """How many cuts each node is above, at column j + 1, with the outer columns repeated."""
    width = nodes.shape[1]
    for i in range(len(nodes)):
        row, out = nodes[i], levels[i, 1:]
        if len(cuts) > _FEW_CUTS:
            level = 0
            for j in range(width):
                out[j] = level = cuts_below(row[j], cuts, level)
        else:
            for k in range(len(cuts)):
                cut = cuts[k]
                for j in range(width):
                    out[j] = (out[j] if k else np.uint16(0)) + np.uint16(row[j] > cut)
        levels[i, 0], out[width] = out[0], out[width - 1]


@helper
def _crossed_cells(upper: Array, lower: Array, first: int, stop: int) -> Any:
    """Bit i says whether the nodes around cell `first + i`, short of `stop`, differ in level."""
    top_left, bottom_left = load(upper, first, LANES), load(lower, first, LANES)
    crossed = (
        differing(top_left, bottom_left)
        | differing(top_left, load(upper, first + 1, LANES))
        | differing(top_left, load(lower, first + 1, LANES))
    )
    return first_bits(crossed, stop - first)


@helper
def _gather_cells(
    nodes: Floats, cut: float, ys: Cells, band: int, xs: Cells, span: tuple[int, ...], out: Floats
) -> None:
    """Each column of `out` gets a cell's corners less the cut, its first pixel and its end.

    `span` has the first cell and the stop, and then the first pixel and the stop.
    """
    first, stop, left, right = span
    for at in range(stop - first):
        cell = np.uint64(first + at)
        a, b, c, d = _corners_of(nodes, ys, band, xs, cell)  # type: ignore[arg-type]
        out[0, at], out[1, at], out[2, at], out[3, at] = a - cut, b - cut, c - cut, d - cut
        out[4, at] = max(xs.first[cell], left)
        out[5, at] = min(xs.first[cell + np.uint64(1)], right)


@helper
def _above_in_row(cells: Floats, origins: Floats, down: float, step: float) -> Any:
    """The pixels above the cut in one row of the gathered cells."""
    total = np.int32(0)
    for at in range(len(origins)):
        a, b, c, d = cells[0, at], cells[1, at], cells[2, at], cells[3, at]
        x0, x1 = cells[4, at], cells[5, at]
        length = _above_zero(_blend(a, c, down), _blend(b, d, down), origins[at], step, x0, x1)
        # Rounding must not decide for a cell that the cut does not cross.
        length = np.int32(x1 - x0) if (a > 0) & (b > 0) & (c > 0) & (d > 0) else length  # type: ignore[assignment]
        total = np.int32(total + (length if (a > 0) | (b > 0) | (c > 0) | (d > 0) else np.int32(0)))
    return total


@kernel(writes="ys xs levels cleared lines band_cells counts")
def _count_above(
    maps: KernelMaps,
    axes: Ints,
    cuts: Floats,
    rects: Ints,
    starts: Ints,
    ys: Cells,
    xs: Cells,
    levels: Array,
    cleared: Ints,
    lines: Floats,
    band_cells: Floats,
    counts: Ints,
) -> None:
    """Add up the pixels above each of a job's rising `cuts`, in one pass over its cells.

    `counts` (jobs, 2, cuts) gets those of the whole image, and those within the job's rectangles,
    `rects[starts[j]:starts[j + 1]]`. `cleared` is scratch, (cuts + 1,). So is `lines`, (2, pixel
    rows), which saves a division for each row and cut; for few cuts, it is left empty.
    So is `levels`, (h, w + 2 + LANES), by which only the cells that a cut crosses are visited.
    Where those are most of a band, as in noise, all are solved side by side in `band_cells`.
    """
    n_cuts = cuts.shape[1]
    for job in range(len(maps.addresses)):
        nodes, job_cuts = array_at(maps.addresses[job], maps.like), cuts[job]
        per_y, step_x = 1 / _locate_cells(axes[job, 0], ys), _locate_cells(axes[job, 1], xs)
        _find_levels(nodes, job_cuts, levels)
        for r in range(starts[job] - 1, starts[job + 1]):
            out, left, top, right, bottom = _target_of(
                axes[job], rects, r, starts[job], counts[job]
            )
            for level in range(n_cuts + 1):
                cleared[level] = 0  # pixels of the cells that lie wholly above that many cuts
            first_cell, stop = _cell_of(xs, left), _cell_of(xs, right - 1) + 1
            for band in range(_cell_of(ys, top), _cell_of(ys, bottom - 1) + 1):
                y0, y1 = max(ys.first[band], top), min(ys.first[band + 1], bottom)
                origin_y = ys.origin[band]
                upper, lower = levels[ys.near[band]], levels[ys.far[band]]
                x1, lane_zero, crossed = left, first_cell, np.uint64(0)
                if first_cell < stop:
                    crossed = _crossed_cells(upper, lower, lane_zero, stop)
                if count_ones(crossed) * _ROWS_PER_VISIT > LANES * (y1 - y0 + 2) * n_cuts:
                    cells = first_cell, stop, left, right
                    for at in range(n_cuts):
                        _gather_cells(nodes, job_cuts[at], ys, band, xs, cells, band_cells)
                        for y in range(y0, y1):
                            down = (y - origin_y) * per_y
                            out[at] += _above_in_row(
                                band_cells, xs.origin[first_cell:stop], down, step_x
                            )
                    continue
                while True:
                    while not crossed and lane_zero + LANES < stop:
                        lane_zero += LANES
                        crossed = _crossed_cells(upper, lower, lane_zero, stop)
                    if not crossed:
                        cleared[upper[stop]] += (y1 - y0) * (right - x1)
                        break
                    cell = lane_zero + lowest_bit(crossed)
                    crossed &= crossed - np.uint64(1)
                    x0 = max(xs.first[cell], left)
                    cleared[upper[cell]] += (y1 - y0) * (x0 - x1)  # the cells passed over
                    x1 = min(xs.first[cell + 1], right)
                    a, b, c, d = _corners_of(nodes, ys, band, xs, cell)
                    most = max(max(a, b), max(c, d))
                    near, far = np.int64(xs.near[cell]) + 1, np.int64(xs.far[cell]) + 1
                    k: Any = np.int64(
                        min(min(upper[near], upper[far]), min(lower[near], lower[far]))
                    )
                    cleared[k] += (y1 - y0) * (x1 - x0)
                    origin_x = xs.origin[cell]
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


@helper
def _measure_band(
    nodes: Floats,
    cut: float,
    ys: Cells,
    band: int,
    per_y: float,
    xs: Cells,
    step_x: float,
    rows: BandRows,
) -> int:
    """Fill `rows` for one band, and return how many cells are active."""
    y0, origin_y, is_turn = ys.first[band], ys.origin[band], rows.is_turn
    n_rows, n_active = ys.first[band + 1] - y0, 0
    for row in range(n_rows):
        is_turn[row] = False
    for cell in range(len(xs.near)):
        a, b, c, d = _corners_of(nodes, ys, band, xs, cell)
        x0, x1, origin_x = xs.first[cell], xs.first[cell + 1], xs.origin[cell]
        if max(max(a, b), max(c, d)) <= cut or x0 == x1:
            continue
        lengths, width = rows.lengths[n_active], np.int32(x1 - x0)
        rows.active[n_active] = cell
        n_active += 1
        if min(min(a, b), min(c, d)) > cut:
            for row in range(n_rows):
                lengths[row] = width
            continue
        for row in range(n_rows):
            down = (np.int32(y0 + row) - origin_y) * per_y
            start, end = _blend(a - cut, c - cut, down), _blend(b - cut, d - cut, down)
            length = _above_zero(start, end, origin_x, step_x, x0, x1)
            lengths[row] = -length if (end > start) & (length < width) else length
        later, turns = lengths[1:], is_turn[1:]
        for row in range(n_rows - 1):
            one, other = lengths[row], later[row]
            turns[row] |= (
                ((one > 0) ^ (other > 0))
                | ((one < 0) ^ (other < 0))
                | ((one == width) ^ (other == width))
            )
    return n_active


@kernel(writes="ys xs rows rects areas starts")
def _trace_enlarged(
    nodes: Floats,
    axes: Ints,
    cuts: Floats,
    is_sketch: bool,
    ys: Cells,
    xs: Cells,
    rows: BandRows,
    rects: Ints,
    areas: Ints,
    starts: Ints,
) -> None:
    """Write the runs above each cut while there is room, and count them in `starts`.

    From one turn to the next, no run begins, ends, splits or joins, and the ends of each move one
    way. So in a sketch the first of those rows stands for all but the last.
    """
    per_y, step_x = 1 / _locate_cells(axes[0], ys), _locate_cells(axes[1], xs)
    n_rects = 0
    for k in range(len(cuts)):
        for band in range(len(ys.near)):
            n_active = _measure_band(nodes, cuts[k], ys, band, per_y, xs, step_x, rows)
            y0, row = ys.first[band], 0
            n_rows = ys.first[band + 1] - y0 if n_active else 0
            while row < n_rows:
                stop, run_end = row + 1, -1
                if is_sketch and stop < n_rows and not rows.is_turn[stop]:
                    while stop + 1 < n_rows and not rows.is_turn[stop + 1]:
                        stop += 1
                for at in range(n_active):
                    cell, lengths = rows.active[at], rows.lengths[at, row:stop]
                    if lengths[0] == 0:
                        continue
                    x0 = xs.first[cell] if lengths[0] > 0 else xs.first[cell + 1] + lengths[0]
                    is_new, run_end = x0 != run_end, x0 + abs(lengths[0])
                    n_rects += is_new
                    if n_rects <= len(rects):
                        rect, area = rects[n_rects - 1], 0
                        if is_new:
                            rect[0], rect[1], rect[3] = x0, y0 + row, y0 + stop
                            areas[n_rects - 1] = 0
                        rect[2] = run_end
                        for below in range(len(lengths)):
                            area += lengths[below]
                        areas[n_rects - 1] += abs(area)
                row = stop
        starts[k + 1] = n_rects


@kernel(writes="ys xs cells across lines image")
def _paint(
    nodes: Floats,
    axes: Ints,
    ys: Cells,
    xs: Cells,
    cells: Ints,
    across: Floats,
    lines: Floats,
    image: Floats,
) -> None:
    """Build the enlarged map after all.

    Scratch: each pixel column's cell and its place in it, and each cell's two ends in a row.
    """
    per_y, per_x = 1 / _locate_cells(axes[0], ys), 1 / _locate_cells(axes[1], xs)
    for cell in range(len(xs.near)):
        for x in range(xs.first[cell], xs.first[cell + 1]):
            cells[x], across[x] = cell, (x - xs.origin[cell]) * per_x
    for band in range(len(ys.near)):
        for y in range(ys.first[band], ys.first[band + 1]):
            down, row = (y - ys.origin[band]) * per_y, image[y]
            for cell in range(len(xs.near)):
                a, b, c, d = _corners_of(nodes, ys, band, xs, cell)
                lines[cell, 0], lines[cell, 1] = _blend(a, c, down), _blend(b, d, down)
            for x in range(len(row)):
                row[x] = _blend(lines[cells[x], 0], lines[cells[x], 1], across[x])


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
    maps: KernelMaps,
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
    for job in range(len(maps.addresses)):
        nodes, origin = array_at(maps.addresses[job], maps.like), origins[job]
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
                    at, slope = upper[j] - origin, np.float64(lower[j]) - upper[j]
                    plain[j] += n * at + v * slope
                    squares[j] += at * (n * at + 2 * v * slope) + vv * slope * slope
                for j in range(start, stop):
                    k = j + np.uint64(1)
                    at, slope = upper[j] - origin, np.float64(lower[j]) - upper[j]
                    next_at, next_slope = upper[k] - origin, np.float64(lower[k]) - upper[k]
                    products[j] += next_at * (n * at + v * slope)
                    products[j] += next_slope * (v * at + vv * slope)
            for cell in range(first_cell, last_cell + 1):
                n, u, uu = _powers(xs, cell, left, right, per_x)
                near, far = xs.near[cell], xs.far[cell]
                mixed = squares[near] if near == far else products[near]
                out[0] += n * plain[near] + u * (plain[far] - plain[near])
                out[1] += n * squares[near] + 2 * u * (mixed - squares[near])
                out[1] += uu * (squares[near] - 2 * mixed + squares[far])

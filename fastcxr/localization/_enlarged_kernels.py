"""The extremes of an enlarged map and its pixels above a cut, from the small map alone.

In a cell each row of pixels is a straight line, so it crosses a cut at most once, at a point that
can be solved for.
"""

from typing import Any

import numpy as np

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.types import Array, Floats, Ints
from fastcxr.localization._cells import Cells, blend, cell_of, corners_of, lay_out, part_of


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
def extremes(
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
            least, most, poison = np.inf, -np.inf, 0.0
            for value in nodes[i]:
                least, most, poison = min(least, value), max(most, value), poison + value * 0.0
            spread[0, i], spread[1, i], total = least, most, total + poison
            lowest_row = i if least < spread[0, lowest_row] else lowest_row
            highest_row = i if most > spread[1, highest_row] else highest_row
        if total != 0:
            low[job] = high[job] = np.nan
            continue
        per_y, per_x = 1 / lay_out(axes[job, 0], ys), 1 / lay_out(axes[job, 1], xs)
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
                    a, b, c, d = corners_of(nodes, ys, band, xs, cell)
                    left, right = blend(a, c, down), blend(b, d, down)
                    if min(left, right) >= least and max(left, right) < most:
                        continue
                    if xs.first[cell] < xs.first[cell + 1]:
                        for x in (xs.first[cell], xs.first[cell + 1] - 1):
                            value = blend(left, right, (x - xs.origin[cell]) * per_x)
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
        left, right = blend(a, c, share), blend(b, d, share)
        highest[row] = blend(left, right, across + (width - 1) * per_x if right > left else across)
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
def count_above(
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
        per_y, step_x = 1 / lay_out(axes[job, 0], ys), lay_out(axes[job, 1], xs)
        for r in range(starts[job] - 1, starts[job + 1]):
            out, left, top, right, bottom = part_of(axes[job], rects, r, starts[job], counts[job])
            for k in range(n_cuts + 1):
                cleared[k] = 0  # pixels of the cells that lie wholly above exactly k cuts
            first_cell, last_cell, below = cell_of(xs, left), cell_of(xs, right - 1), 0
            for band in range(cell_of(ys, top), cell_of(ys, bottom - 1) + 1):
                y0, y1 = max(ys.first[band], top), min(ys.first[band + 1], bottom)
                origin_y = ys.origin[band]
                for cell in range(first_cell, last_cell + 1):
                    a, b, c, d = corners_of(nodes, ys, band, xs, cell)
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
                            start = blend(a - cut, c - cut, down)
                            end = blend(b - cut, d - cut, down)
                            length = _above_zero(start, end, origin_x, step_x, x0, x1)
                            total = np.int32(total + length)
                        out[k] += total
                        k += 1
            whole = 0
            for k in range(n_cuts - 1, -1, -1):
                whole += cleared[k + 1]
                out[k] += whole


@kernel(writes="ys xs active runs")
def trace(
    nodes: Floats, axes: Ints, cut: float, ys: Cells, xs: Cells, active: Ints, runs: Array
) -> int:
    """Write the runs of pixels above `cut` while there is room, and return how many there are."""
    per_y, step_x = 1 / lay_out(axes[0], ys), lay_out(axes[1], xs)
    n_runs = 0
    for band in range(len(ys.near)):
        n_active = 0
        for cell in range(len(xs.near)):
            a, b, c, d = corners_of(nodes, ys, band, xs, cell)
            if max(max(a, b), max(c, d)) > cut:
                active[n_active] = cell
                n_active += 1
        for y in range(ys.first[band], ys.first[band + 1]):
            down, run_end = (y - ys.origin[band]) * per_y, -1
            for cell in active[:n_active]:
                a, b, c, d = corners_of(nodes, ys, band, xs, cell)
                x0, x1 = xs.first[cell], xs.first[cell + 1]
                if min(min(a, b), min(c, d)) <= cut:
                    start, end = blend(a - cut, c - cut, down), blend(b - cut, d - cut, down)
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
def paint(nodes: Floats, axes: Ints, ys: Cells, xs: Cells, image: Floats) -> None:
    """Build the enlarged map after all, for a picture."""
    per_y, per_x = 1 / lay_out(axes[0], ys), 1 / lay_out(axes[1], xs)
    for band in range(len(ys.near)):
        for y in range(ys.first[band], ys.first[band + 1]):
            down = (y - ys.origin[band]) * per_y
            for cell in range(len(xs.near)):
                a, b, c, d = corners_of(nodes, ys, band, xs, cell)
                left, right = blend(a, c, down), blend(b, d, down)
                for x in range(xs.first[cell], xs.first[cell + 1]):
                    image[y, x] = blend(left, right, (x - xs.origin[cell]) * per_x)

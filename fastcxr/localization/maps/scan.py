"""Going through a stack of maps in small tasks, on threads or on an executor."""

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.executors import map_executor
from fastcxr._runtime.messages import option
from fastcxr._runtime.threads import map_threads, thread_count
from fastcxr._runtime.types import Array, Bools, Ints, Progress
from fastcxr.localization.inputs.loaded_maps import LoadedMaps
from fastcxr.localization.inputs.names import describe_region
from fastcxr.localization.inputs.regions import Regions, sides_of
from fastcxr.localization.inputs.stacks import TASK_PIXELS, TASK_PIXELS_IN_PLACE, Stack, task_edges
from fastcxr.localization.maps.alignment import AlignedMaps, Enlargement, in_image
from fastcxr.localization.maps.pixels import Extremes, MapPixels

_REMOTE_TASK_FACTOR = 4

_LARGEST_VALUE = 1e300  # differences must not overflow


class ScanWorkers(NamedTuple):
    """Where a scan runs, and who is told of its progress."""

    n_threads: int | None
    executor: Executor | None
    progress: Progress | None


class MapBatch(NamedTuple):
    """The maps of some rows, aligned with their images."""

    map_pixels: MapPixels
    rows: Ints
    seen: Ints  # (rows, 4): the part of each image that its map covers
    regions: Regions  # what is true there, measured from that part's corner
    names: tuple[Array | None, Array | None]  # the image and label of every row, for messages

    def describe(self, what: str, job: int) -> str:
        return describe_region(what, int(self.rows[job]), *self.names)

    def require(self, valid: Bools, what: str, complaint: str) -> None:
        if not valid.all():
            raise InputError(f"{self.describe(what, int(np.argmin(valid)))} {complaint}.")

    def require_finite(self, values: Array) -> None:
        """`values` (rows, ...) are not finite if any pixel is not."""
        finite = (np.abs(values) < _LARGEST_VALUE).reshape(len(self.rows), -1).all(axis=1)
        complaint = (
            "holds NaN or infinity. Check the model's output for that image. For NaN in a border "
            f"around the map, pass {option('nan', 'outside')}"
        )
        self.require(np.asarray(finite), "map", complaint)

    def checked(self, extremes: Extremes) -> Extremes:
        self.require_finite(np.maximum(np.abs(extremes.low), np.abs(extremes.high)))
        return extremes


class MapSummary(ABC):
    """What is kept of each map. It must pickle."""

    passes = 1  # roughly how many times each pixel is read
    reads_once = False  # so that nothing is gained by keeping a task's maps in the cache
    reads_masks = False  # and so only asks whether a pixel is 0

    @abstractmethod
    def of(self, batch: MapBatch) -> Sequence[Array]:
        """Arrays that are joined along their first axis."""


class Scanned(NamedTuple):
    rows: Ints  # those that have a map, in no set order
    seen: Ints  # (all rows, 4)
    summary: Sequence[Array]

    def by_row(self, values: Array, fill: Any = 0) -> Array:
        """From one entry for each of `rows` to one for each row of the truth."""
        every = np.full((len(self.seen), *values.shape[1:]), fill, values.dtype)
        every[self.rows] = values
        return every


class _Jobs(NamedTuple):
    rows: Ints
    positions: Ints  # in the stack
    windows: Ints
    sizes: Ints
    regions: Regions

    def take(self, jobs: Ints) -> "_Jobs":
        return _Jobs(*(column[jobs] for column in self[:-1]), self.regions.take(jobs))  # type: ignore

    def part(self, jobs: slice) -> "_Jobs":
        return _Jobs(*(column[jobs] for column in self[:-1]), self.regions.part(jobs))  # type: ignore


class _Context(NamedTuple):
    summary: MapSummary
    enlargement: Enlargement
    stack: Stack | None  # None where each task brings its own maps
    names: tuple[Array | None, Array | None]


def scan_maps(aligned: AlignedMaps, summary: MapSummary, workers: ScanWorkers) -> Scanned:
    """Summarize the map of every row that has one."""
    stack = aligned.stack
    truth = aligned.truth
    executor = workers.executor
    present = np.flatnonzero(aligned.positions >= 0)
    positions, shapes, sizes = (
        aligned.positions[present],
        aligned.shapes[present],
        aligned.sizes[present],
    )
    full_size = (shapes == sides_of(aligned.windows[present])).all(axis=1)
    # Maps are read together only if they have one shape and need the same kernels.
    kind = (shapes[:, 0] << 32) + (shapes[:, 1] << 1) + full_size
    block = stack.blocks(positions)
    order = np.lexsort((positions, block, kind))
    nodes = shapes.prod(axis=1)
    work = summary.passes * np.where(full_size, nodes, 20 * (nodes + sizes.sum(axis=1)))[order]
    threads = thread_count(workers.n_threads, elements=int(work.sum()) // 16)
    read_once = stack.in_place and (summary.reads_once or not full_size.any())
    limit = TASK_PIXELS_IN_PLACE if read_once else TASK_PIXELS
    limit *= 1 if executor is None else _REMOTE_TASK_FACTOR
    edges = task_edges(work, kind[order], block[order], limit, threads)
    every = _Jobs(
        np.arange(truth.n),
        aligned.positions,
        aligned.windows,
        aligned.sizes,
        aligned.placed.regions,
    )
    ordered = every.take(present[order])
    parts = [ordered.part(slice(*ends)) for ends in itertools.pairwise(edges)]
    report = workers.progress and functools.partial(_report_rows, workers.progress, edges)
    tasks: Sequence[tuple[_Jobs, Stack | None]] = [(part, None) for part in parts]
    context = _Context(summary, aligned.enlargement, stack, (truth.image, truth.label))
    if executor is None:
        found = map_threads(functools.partial(_run_task, context), tasks, threads, report)
    else:
        if not stack.by_reference:
            context = context._replace(stack=None)
            tasks = [_packed(stack, part) for part in parts]
        found = map_executor(_run_task, context, tasks, executor, report)
    rows, seen_by_maps, *kept = map(np.concatenate, zip(*itertools.chain(*found), strict=True))
    seen = in_image(aligned.windows, aligned.sizes)
    seen[rows] = seen_by_maps
    return Scanned(rows, seen, kept)


def _report_rows(progress: Progress, edges: list[int], done: int, _: int) -> None:
    progress(edges[done], edges[-1])


def _packed(stack: Stack, jobs: _Jobs) -> tuple[_Jobs, Stack]:
    distinct, renumbered = np.unique(jobs.positions, return_inverse=True)
    return jobs._replace(positions=renumbered), stack.excerpt(distinct)


def _run_task(context: _Context, task: tuple[_Jobs, Stack | None]) -> list[tuple[Array, ...]]:
    jobs = task[0]
    stack = task[1] or context.stack
    found = []
    assert stack is not None
    maps = stack.read(jobs.positions)
    if maps.dtype == bool and not context.summary.reads_masks:
        # Pillow stores True as 255, and NumPy as 1.
        maps = LoadedMaps.of_stack(maps.stacked().view(np.uint8) != 0)
    batches = context.enlargement.pixels_of(maps, jobs.windows, jobs.sizes)
    for part, map_pixels, seen in batches:
        regions = jobs.regions.part(part)
        rows = jobs.rows[part]
        if (map_pixels.sizes != jobs.sizes[part]).any():
            regions = regions.within(seen)
        batch = MapBatch(map_pixels, rows, seen, regions, context.names)
        found.append((rows, seen, *context.summary.of(batch)))
    return found

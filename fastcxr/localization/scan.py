"""Going through a stack of maps in small tasks, on threads or on an executor."""

import functools
import itertools
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.executors import map_executor
from fastcxr._runtime.threads import map_threads, thread_count
from fastcxr._runtime.types import Array, Bools, Floats, Ints, Progress
from fastcxr.localization.cutting import Rules
from fastcxr.localization.masks import NOT_BINARY, describe
from fastcxr.localization.regions import Regions
from fastcxr.localization.stacks import Stack
from fastcxr.localization.surfaces import Extremes, Surface

# Work is measured in pixels read. A task this large takes milliseconds and copies little.
_TASK_PIXELS = 4_000_000
_TASK_PIXELS_IN_PLACE = 32_000_000
_REMOTE_TASK_FACTOR = 4

_LARGEST_VALUE = 1e300  # differences must not overflow
_MASK_CUTS = (0.0, float(np.nextafter(1, 0)))


class Jobs(NamedTuple):
    """A map to cut and a true region to hold against it, for each of some rows."""

    rows: Ints
    positions: Ints  # in the stack
    sizes: Ints  # (jobs, 2) of the part of the image that the map covers
    levels: Floats  # (jobs, k)
    regions: Regions  # measured from that part's corner

    def take(self, jobs: Ints) -> "Jobs":
        return Jobs(*(column[jobs] for column in self[:-1]), self.regions.take(jobs))  # type: ignore

    def part(self, jobs: slice) -> "Jobs":
        return Jobs(*(column[jobs] for column in self[:-1]), self.regions.part(jobs))  # type: ignore


class Found(NamedTuple):
    """What is kept of the maps."""

    rows: Ints
    cuts: Floats  # (jobs, k)
    counts: Ints  # (jobs, 2, k): predicted pixels, and those in the true region; for masks only
    peak: Ints  # (jobs, 2)
    constant: Bools
    boxes: Ints  # (boxes, 6): row, level and xyxy; for box regions only


class _Context(NamedTuple):
    rules: Rules
    stack: Stack | None  # None where each task brings its own maps
    image: Array | None  # by row, for messages
    label: Array | None


def scan(
    stack: Stack,
    jobs: Jobs,
    rules: Rules,
    names: tuple[Array | None, Array | None],
    n_threads: int | None,
    executor: Executor | None,
    progress: Progress | None,
) -> Found:
    """Do all the jobs; the result is in no set order. `names` are the rows' images and labels."""
    shapes = stack.sizes(jobs.positions)
    full_size = (shapes == jobs.sizes).all(axis=1)
    # Maps are read together only if they have one shape and need the same kernels.
    kind = (shapes[:, 0] << 32) + (shapes[:, 1] << 1) + full_size
    block = stack.blocks(jobs.positions)
    order = np.lexsort((jobs.positions, block, kind))
    work = _work(shapes, jobs, full_size, rules)[order]
    threads = thread_count(n_threads, elements=int(work.sum()) // 16)
    read_once = stack.in_place and not (rules.is_relative and full_size.any())
    limit = _TASK_PIXELS_IN_PLACE if read_once else _TASK_PIXELS
    limit *= 1 if executor is None else _REMOTE_TASK_FACTOR
    edges = _task_edges(work, kind[order], block[order], limit, threads)
    ordered = jobs.take(order)
    parts = [ordered.part(slice(*ends)) for ends in itertools.pairwise(edges)]
    report = None
    if progress is not None:
        report = functools.partial(_report_rows, progress, edges)
    tasks: Sequence[tuple[Jobs, Stack | None]] = [(part, None) for part in parts]
    context = _Context(rules, stack, *names)
    if executor is None:
        found = map_threads(functools.partial(_do, context), tasks, threads, report)
    else:
        if not stack.by_reference:
            context, tasks = context._replace(stack=None), [_packed(stack, part) for part in parts]
        found = map_executor(_do, context, tasks, executor, report)
    return Found(*map(np.concatenate, zip(*found, strict=True)))


def _report_rows(progress: Progress, edges: list[int], done: int, _: int) -> None:
    progress(edges[done], edges[-1])


def _work(shapes: Ints, jobs: Jobs, full_size: Bools, rules: Rules) -> Ints:
    """Roughly what each job costs, in pixels read."""
    nodes, k = shapes.prod(axis=1), jobs.levels.shape[1]
    passes = {"share": 20 * k, "otsu": 20}.get(rules.scale, 1 + k // 8) + 8 * k * rules.needs_runs
    one_pass = np.where(full_size, nodes, 20 * nodes + 20 * jobs.sizes.sum(axis=1))
    work: Ints = passes * one_pass
    return work


def _task_edges(work: Ints, kind: Ints, block: Ints, limit: int, threads: int) -> list[int]:
    """Where tasks begin: at every new kind, and never within a block.

    Tasks shrink toward the end, so that the threads finish together.
    """
    firsts = np.flatnonzero(np.diff(block, prepend=-1) | np.diff(kind, prepend=-1))
    before = np.cumsum(work) - work
    total, ahead = int(work.sum()), before[firsts]
    edges, task = {0, len(work), *(np.flatnonzero(np.diff(kind)) + 1).tolist()}, 0
    while task < len(firsts):
        edges.add(int(firsts[task]))
        left = total - int(ahead[task])
        size = limit if threads == 1 else min(limit, max(left // (2 * threads), _TASK_PIXELS // 2))
        task = int(np.searchsorted(ahead, ahead[task] + size))
    return sorted(edges)


def _packed(stack: Stack, jobs: Jobs) -> tuple[Jobs, Stack]:
    distinct, renumbered = np.unique(jobs.positions, return_inverse=True)
    return jobs._replace(positions=renumbered), stack.excerpt(distinct)


def _do(context: _Context, task: tuple[Jobs, Stack | None]) -> Found:
    jobs, rules, stack = task[0], context.rules, task[1] or context.stack
    assert stack is not None
    surface = rules.surface(*stack.read(jobs.positions), jobs.sizes)
    counts = None
    if rules.scale == "mask":
        extremes, both = surface.survey(np.tile(_MASK_CUTS, (len(jobs.rows), 1)), jobs.regions)
        _require(_finite(extremes), "mask", _NOT_FINITE, jobs, context)
        binary = (extremes.low >= 0) & (both[:, 0, 0] == both[:, 0, 1])
        _require(binary, "mask", NOT_BINARY, jobs, context)
        counts = both[:, :, :1]
    else:
        if rules.is_relative or rules.needs_runs:
            extremes = surface.extremes()
        else:
            extremes, counts = surface.survey(jobs.levels, jobs.regions)
        _require(_finite(extremes), "map", _NOT_FINITE, jobs, context)
    cuts = rules.cuts(surface, extremes, jobs.levels)
    boxes: Ints = np.empty((0, 6), np.int64)
    if rules.needs_runs:
        counts, boxes = _trace(surface, cuts, jobs, rules)
    elif counts is None:
        counts = surface.count(cuts, jobs.regions)
    return Found(jobs.rows, cuts, counts, extremes.peak, extremes.low == extremes.high, boxes)


_NOT_FINITE = "holds NaN or infinity. Check the model's output for that image"


def _finite(extremes: Extremes) -> Bools:
    return (extremes.low > -_LARGEST_VALUE) & (extremes.high < _LARGEST_VALUE)


def _require(valid: Bools, what: str, complaint: str, jobs: Jobs, context: _Context) -> None:
    if not valid.all():
        row = int(jobs.rows[np.argmin(valid)])
        raise InputError(f"{describe(what, row, context.image, context.label)} {complaint}.")


def _trace(surface: Surface, cuts: Floats, jobs: Jobs, rules: Rules) -> tuple[Ints, Ints]:
    """The counts and boxes of `Found`, by way of each mask's runs."""
    n_jobs, k = cuts.shape
    shapes = Regions.join(
        [
            rules.shape(surface.runs(job, cut), jobs.sizes[job])
            for job in range(n_jobs)
            for cut in cuts[job]
        ]
    )
    counts = np.zeros((n_jobs, 2, k), np.int64)
    if rules.region != "mask":
        job, level = np.divmod(shapes.owner, k)
        return counts, np.column_stack([jobs.rows[job], level, shapes.rects])
    each = np.arange(n_jobs * k)
    counts[:, 0] = shapes.areas().reshape(n_jobs, k)
    counts[:, 1] = shapes.shared(each, jobs.regions, each // k).reshape(n_jobs, k)
    return counts, np.empty((0, 6), np.int64)

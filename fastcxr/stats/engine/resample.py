"""Evaluating measures on blocks of counts: drawn, left out for the jackknife, or the user's own."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.executors import map_executor
from fastcxr._runtime.threads import map_threads, per_thread, thread_count
from fastcxr._runtime.types import Array, Ints, Progress
from fastcxr.data.rows import Design, Rows
from fastcxr.stats.engine.draws import Drawer
from fastcxr.stats.engine.measure import (
    LANES,
    Evaluator,
    ManyBlocks,
    Measure,
    Values,
    built_on,
    evaluate_blocks,
)
from fastcxr.stats.options import Resampling

# More groups than this are left out in blocks, so that the jackknife stays linear.
JACKKNIFE_BLOCKS = 128

_MAX_REMOTE_TASKS = 256

# A task has up to this many blocks, as long as their tables stay in the cache and it ends soon.
_BLOCKS_PER_TASK = 16
_TABLE_BYTES_PER_TASK = 2**20
_ROWS_PER_TASK = 2_000_000  # over all its blocks and measures
_FEWEST_REPORTS = 4  # of progress


class MeasureOnRows(NamedTuple):
    """A measure with the rows it is taken over."""

    measure: Measure
    rows: Rows

    def bind(self, group: Ints, n_groups: int) -> Evaluator:
        """Bind the measure, with unused rows and weights folded into the counts it sees."""
        rows = self.rows
        if narrowed := self._narrowed():
            part, members = narrowed
            present, renumbered = np.unique(group[members], return_inverse=True)
            evaluate, wanted = part.bind(renumbered, len(present)), np.append(present, n_groups)
            return built_on(
                [evaluate], lambda tables: evaluate_blocks(evaluate, tables.take(wanted, axis=1))
            )
        if rows.used is not None:
            group = np.where(rows.used, group, n_groups)
        if rows.weight is None:
            return self.measure.bind(group, n_groups)
        return self.measure.bind_weighted(group, n_groups, rows.weight)

    def estimate(self) -> Values:
        """The values on the data as it is."""
        rows = self.rows
        if narrowed := self._narrowed():
            return narrowed[0].estimate()
        if rows.used is None:
            measure, weight = self.measure, rows.weight
            if quick := measure.estimate() if weight is None else measure.estimate_weighted(weight):
                return quick
        once = np.repeat(np.array([[1], [0]], np.uint8), LANES, axis=1)
        return Values.join([self.bind(np.zeros(rows.n, np.intp), 1)(once)], 1)

    def _narrowed(self) -> "tuple[MeasureOnRows, Ints] | None":
        """The measure over only the rows in use, and their positions."""
        if (used := self.rows.used) is None or not len(members := np.flatnonzero(used)):
            return None
        if (part := self.measure.take(members)) is None:
            return None
        weight = None if self.rows.weight is None else self.rows.weight[members]
        return MeasureOnRows(part, Rows(len(members), weight=weight)), members


class Side(NamedTuple):
    """One score in a resampling, over the labels that it has not left out."""

    measured: MeasureOnRows
    estimate: Values
    kept: Ints
    n_labels: int
    bounds: tuple[float, float]

    def with_all_labels(self, kept_values: Array) -> Array:
        """(replicates, labels) from (replicates, kept labels), with NaN or False for the others."""
        if len(self.kept) == self.n_labels:
            return kept_values
        filler = False if kept_values.dtype == bool else np.nan
        values = np.full((len(kept_values), self.n_labels), filler)
        values[:, self.kept] = kept_values
        return values

    def of_kept(self, by_label: Array) -> Array:
        """The reverse of `with_all_labels`."""
        return by_label if len(self.kept) == self.n_labels else by_label[:, self.kept]


class SharedDraws:
    """The replicates of any number of measures, from one seed.

    Each block of counts is drawn once, and every measure with as many groups in each stratum is
    evaluated on it. A measure's replicates do not depend on which others are there.
    """

    def __init__(
        self,
        wanted: Iterable[tuple[MeasureOnRows, Design]],
        options: Resampling,
        meanwhile: Callable[[], None] | None = None,
    ) -> None:
        """`meanwhile` is work that is needed later, which one thread may do while others draw."""
        self._n_threads = options.n_threads
        distinct = {(id(measured), id(design)): (measured, design) for measured, design in wanted}
        self._keys = {key: position for position, key in enumerate(distinct)}
        self._pass = _Pass(tuple(distinct.values()), options.seed)
        self._replicates = self._pass.replicates(options, meanwhile)
        self._jackknives: dict[int, Values] = {}

    def replicates(self, measured: MeasureOnRows, design: Design) -> Values:
        return self._replicates[self._keys[id(measured), id(design)]]

    def jackknife(self, measured: MeasureOnRows, design: Design) -> Values:
        """The values with one group left out in turn, or one of `JACKKNIFE_BLOCKS` blocks."""
        position = self._keys[id(measured), id(design)]
        if position not in self._jackknives:
            evaluate = self._pass.evaluators[position]
            self._jackknives[position] = jackknife(evaluate, design, self._n_threads)
        return self._jackknives[position]


@dataclass(frozen=True, eq=False)
class _Pass:
    """What a worker needs to evaluate every measure on some blocks."""

    placed: tuple[tuple[MeasureOnRows, Design], ...]
    seed: int

    def __reduce__(self) -> tuple[Any, ...]:
        return _Pass, (self.placed, self.seed)  # evaluators stay behind

    @cached_property
    def evaluators(self) -> list[Evaluator]:
        return [measured.bind(design.group, design.n_groups) for measured, design in self.placed]

    def replicates(self, options: Resampling, meanwhile: Callable[[], None] | None) -> list[Values]:
        n_resamples = options.n_resamples
        n_blocks = -(-n_resamples // LANES)
        lock = threading.Lock()
        kept: list[Values] = []

        def keep(number: int, block: list[Values]) -> None:
            with lock:
                if not kept:
                    kept.extend([values.blank(n_resamples) for values in block])
            for replicates, values in zip(kept, block, strict=True):
                replicates.put(number * LANES, values)

        if options.executor is None:
            n_rows = sum(len(design.group) for _, design in self.placed)
            n_groups = max(design.n_groups for _, design in self.placed)
            threads = _threads(options.n_threads, n_rows, n_resamples)
            parts = threads * (_FEWEST_REPORTS if options.progress else 1)
            tasks = _tasks(n_blocks, self.evaluators, n_groups, n_rows, parts)
            report = _in_replicates(options.progress, n_resamples, LANES * len(tasks[0]))
            evaluate = self._of_blocks(len(tasks[0]))

            def run(task: range) -> None:
                if meanwhile and task.start == 0:
                    meanwhile()
                keep(task.start, evaluate(task))

            map_threads(run, tasks, threads, report)
        else:
            batches = _cut(n_blocks, -(-n_blocks // _MAX_REMOTE_TASKS))
            report = _in_replicates(options.progress, n_resamples, LANES * len(batches[0]))
            done = map_executor(_Pass._of_batch, self, batches, options.executor, report)
            for number, block in enumerate(block for batch in done for block in batch):
                keep(number, block)
        return kept

    def _of_batch(self, blocks: range) -> list[list[Values]]:
        evaluate = self._of_blocks(1)
        return [evaluate(range(number, number + 1)) for number in blocks]

    def _of_blocks(self, most: int) -> Callable[[range], list[Values]]:
        """A function from some blocks' numbers to every measure's values, for any thread."""
        evaluators = self.evaluators
        keys = [design.edges.tobytes() for _, design in self.placed]
        edges = {key: design.edges for key, (_, design) in zip(keys, self.placed, strict=True)}
        drawers = per_thread(lambda: {key: Drawer(self.seed, edges[key], most) for key in edges})

        def of_blocks(numbers: range) -> list[Values]:
            tables = {key: drawer.blocks(numbers) for key, drawer in drawers().items()}
            return list(map(evaluate_blocks, evaluators, map(tables.__getitem__, keys)))

        return of_blocks


def _cut(n_blocks: int, size: int) -> list[range]:
    return [range(start, min(start + size, n_blocks)) for start in range(0, n_blocks, size)]


def _tasks(
    n_blocks: int, evaluators: Sequence[Evaluator], n_groups: int, n_rows: int, parts: int
) -> list[range]:
    """The blocks of each task: several where that saves calls, and alike for all `parts`."""
    if not any(isinstance(evaluate, ManyBlocks) for evaluate in evaluators):
        return _cut(n_blocks, 1)
    in_cache = _TABLE_BYTES_PER_TASK // (LANES * (n_groups + 1))
    most = max(min(_BLOCKS_PER_TASK, in_cache, _ROWS_PER_TASK // (n_rows + 1)), 1)
    rounds = -(-n_blocks // (most * parts))
    return _cut(n_blocks, -(-n_blocks // (rounds * parts)))


def _threads(n_threads: int | None, n_rows: int, n_replicates: int) -> int:
    # A vector instruction serves many lanes, so a replicate's row is far less than an element.
    return thread_count(n_threads, elements=n_rows * n_replicates // 16)


def jackknife(
    evaluate: Evaluator, design: Design, n_threads: int | None, most_blocks: int = JACKKNIFE_BLOCKS
) -> Values:
    """The values without each group in turn; with too many groups, without each block of them."""
    n_groups = design.n_groups
    n_blocks = min(n_groups, most_blocks)
    # Dealing groups out in turn gives each block its share of every stratum.
    table_of_group, lane_of_group = np.divmod(np.arange(n_groups) % n_blocks, LANES)

    def of_tables(numbers: range) -> Values:
        tables = np.ones((len(numbers), n_groups + 1, LANES), np.uint8)
        tables[:, n_groups] = 0
        for table, number in zip(tables, numbers, strict=True):
            (left_out,) = (table_of_group == number).nonzero()
            table[left_out, lane_of_group[left_out]] = 0
        return evaluate_blocks(evaluate, tables)

    threads = _threads(n_threads, len(design.group), n_blocks)
    tasks = _tasks(-(-n_blocks // LANES), [evaluate], n_groups, len(design.group), threads)
    return Values.join(map_threads(of_tables, tasks, threads), n_blocks)


def reweighted(
    measured: MeasureOnRows, design: Design, counts: Array, n_threads: int | None
) -> Values:
    """The values under each row of `counts` (replicates, groups), all finite and not negative."""
    evaluate = measured.bind(design.group, design.n_groups)

    def one_table(first: int) -> Values:
        block = counts[first : first + LANES]
        narrow = block.max() <= 255 and (block.dtype.kind != "f" or (block % 1 == 0).all())
        table = np.zeros((design.n_groups + 1, LANES), np.uint8 if narrow else np.float64)
        table[:-1, : len(block)] = block.astype(table.dtype, copy=False).T
        return evaluate(table)

    threads = thread_count(n_threads, elements=counts.size)
    tables = map_threads(one_table, range(0, len(counts), LANES), threads)
    return Values.join(tables, len(counts))


def _in_replicates(progress: Progress | None, total: int, per_task: int) -> Progress | None:
    if progress is None:
        return None
    return lambda done, _: progress(min(done * per_task, total), total)

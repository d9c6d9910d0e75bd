"""Evaluating measures on blocks of counts: drawn, left out for the jackknife, or the user's own."""

import operator
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias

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
_MOST_ROOM = 4  # times that, for several measures, whose calls cost more than a slower cache
_ROWS_PER_TASK = 2_000_000  # over all its blocks and measures
_FEWEST_REPORTS = 4  # of progress


class MeasureOnRows(NamedTuple):
    """A measure with the rows it is taken over."""

    measure: Measure
    rows: Rows

    def bind(self, group: Ints, n_groups: int) -> Evaluator:
        """Bind the measure, with unused rows and weights folded into the counts it sees."""
        rows = self.rows
        if (part := self.narrowed()) is not self:
            present, renumbered = np.unique(group[rows.used], return_inverse=True)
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
        if (part := self.narrowed()) is not self:
            return part.estimate()
        if rows.used is None:
            measure, weight = self.measure, rows.weight
            if quick := measure.estimate() if weight is None else measure.estimate_weighted(weight):
                return quick
        once = np.repeat(np.array([[1], [0]], np.uint8), LANES, axis=1)
        return Values.join([self.bind(np.zeros(rows.n, np.intp), 1)(once)], 1)

    def narrowed(self) -> "MeasureOnRows":
        """A copy that has only the rows in use, or else itself.

        No Score keeps its copy: a study's would add up to the data again for each way to split it.
        """
        if (used := self.rows.used) is None or not len(members := np.flatnonzero(used)):
            return self
        if (part := self.measure.take(members)) is None:
            return self
        weight = None if self.rows.weight is None else self.rows.weight[members]
        return MeasureOnRows(part, Rows(len(members), weight=weight))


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


MeasureAndDesign: TypeAlias = tuple[MeasureOnRows, Design]
_Task: TypeAlias = Callable[[], None]
# From the numbers of some blocks to each measure's values in them. Any thread may call it.
_OfBlocks: TypeAlias = Callable[[range], list[Values]]


class SharedDraws:
    """The replicates of any number of measures, from one seed.

    Each block of counts is drawn once, and every measure with as many groups in each stratum is
    evaluated on it. A measure's replicates do not depend on which others are there.
    """

    def __init__(
        self,
        wanted: Iterable[MeasureAndDesign],
        options: Resampling,
        meanwhile: Sequence[_Task] = (),
        *,
        with_jackknife: bool = False,
    ) -> None:
        """`meanwhile` is work that is needed later, which some threads do while others draw.

        `with_jackknife` adds the jackknife to that work. Otherwise it waits until it is asked for.
        """
        self._n_threads = options.n_threads
        distinct = {(id(measured), id(design)): (measured, design) for measured, design in wanted}
        self._keys = {key: position for position, key in enumerate(distinct)}
        self._pass = _Pass(tuple(distinct.values()), options.seed)
        self._left_out: list[Values] = []
        if with_jackknife and options.executor is None:
            threads = self._pass.threads(options.n_threads, options.n_resamples)
            self._left_out, tasks = self._pass.jackknife_tasks(JACKKNIFE_BLOCKS, threads)
            meanwhile = [*meanwhile, *tasks]
        self._replicates = self._pass.replicates(options, meanwhile)

    def replicates(self, measured: MeasureOnRows, design: Design) -> Values:
        return self._replicates[self._keys[id(measured), id(design)]]

    def jackknife(self, measured: MeasureOnRows, design: Design) -> Values:
        """The values with one group left out in turn, or one of `JACKKNIFE_BLOCKS` blocks."""
        self._left_out = self._left_out or self._pass.jackknife(JACKKNIFE_BLOCKS, self._n_threads)
        return self._left_out[self._keys[id(measured), id(design)]]


def jackknife(
    measures: Iterable[MeasureAndDesign], n_threads: int | None, most_blocks: int
) -> list[Values]:
    """The values without each group in turn; with too many groups, without each block of them."""
    return _Pass(tuple(measures), seed=0).jackknife(most_blocks, n_threads)


class _Collector:
    """Each measure's replicates, which threads bring block by block, in any order."""

    def __init__(self, counts: Sequence[int]) -> None:
        self._counts, self._lock = counts, threading.Lock()
        self.values: list[Values] = []

    def keep(self, first_block: int, of_measures: list[Values]) -> None:
        with self._lock:
            if not self.values:
                self.values.extend(list(map(Values.blank, of_measures, self._counts)))
        for kept, values in zip(self.values, of_measures, strict=True):
            kept.put(first_block * LANES, values)

    def tasks(self, of_blocks: _OfBlocks, parts: Sequence[range]) -> list[_Task]:
        def run(numbers: range) -> None:
            self.keep(numbers.start, of_blocks(numbers))

        return [partial(run, numbers) for numbers in parts]


@dataclass(frozen=True, eq=False)
class _Pass:
    """What a worker needs to evaluate every measure on some blocks."""

    measures: tuple[MeasureAndDesign, ...]
    seed: int

    def __reduce__(self) -> tuple[Any, ...]:
        return _Pass, (self.measures, self.seed)  # evaluators stay behind

    @cached_property
    def evaluators(self) -> list[Evaluator]:
        return [measured.bind(design.group, design.n_groups) for measured, design in self.measures]

    @cached_property
    def _n_rows(self) -> int:
        return sum(measured.rows.n_used for measured, _ in self.measures)

    def threads(self, n_threads: int | None, n_replicates: int) -> int:
        # A vector instruction serves many lanes, so a replicate's row is far less than an element.
        return thread_count(n_threads, elements=self._n_rows * n_replicates // 16)

    def replicates(self, options: Resampling, meanwhile: Sequence[_Task]) -> list[Values]:
        n_resamples = options.n_resamples
        n_blocks = -(-n_resamples // LANES)
        collector = _Collector([n_resamples] * len(self.measures))
        report = _in_replicates(options.progress, n_resamples)
        if options.executor is None:
            threads = self.threads(options.n_threads, n_resamples)
            parts = self._parts(n_blocks, threads * (_FEWEST_REPORTS if report else 1))
            tasks = collector.tasks(self._of_drawn_blocks(len(parts[0])), parts)
            map_threads(operator.call, [*meanwhile, *tasks], threads, report)
        else:
            batches = _cut(n_blocks, -(-n_blocks // _MAX_REMOTE_TASKS))
            done = map_executor(_Pass._of_batch, self, batches, options.executor, report)
            for number, block in enumerate(block for batch in done for block in batch):
                collector.keep(number, block)
        return collector.values

    def _of_batch(self, blocks: range) -> list[list[Values]]:
        evaluate = self._of_drawn_blocks(1)
        return [evaluate(range(number, number + 1)) for number in blocks]

    def _of_drawn_blocks(self, most: int) -> _OfBlocks:
        evaluators = self.evaluators
        keys = [design.edges.tobytes() for _, design in self.measures]
        edges = {key: design.edges for key, (_, design) in zip(keys, self.measures, strict=True)}
        drawers = per_thread(lambda: {key: Drawer(self.seed, edges[key], most) for key in edges})

        def of_blocks(numbers: range) -> list[Values]:
            tables = {key: drawer.blocks(numbers) for key, drawer in drawers().items()}
            return list(map(evaluate_blocks, evaluators, map(tables.__getitem__, keys)))

        return of_blocks

    def jackknife(self, most_blocks: int, n_threads: int | None) -> list[Values]:
        threads = self.threads(n_threads, most_blocks)
        values, tasks = self.jackknife_tasks(most_blocks, threads)
        map_threads(operator.call, tasks, threads)
        return values

    def jackknife_tasks(self, most_blocks: int, threads: int) -> tuple[list[Values], list[_Task]]:
        """An empty list, and the tasks that fill it with each measure's jackknife."""
        evaluators, sizes = self.evaluators, [design.n_groups for _, design in self.measures]
        counts = [min(n_groups, most_blocks) for n_groups in sizes]

        def of_blocks(numbers: range) -> list[Values]:
            tables = {size: _leaving_out(size, most_blocks, numbers) for size in set(sizes)}
            return list(map(evaluate_blocks, evaluators, map(tables.__getitem__, sizes)))

        collector, parts = _Collector(counts), self._parts(-(-max(counts) // LANES), threads)
        return collector.values, collector.tasks(of_blocks, parts)

    def _parts(self, n_blocks: int, at_least: int) -> list[range]:
        """The blocks of each task: several where that saves calls, and alike for all threads."""
        if not any(isinstance(evaluate, ManyBlocks) for evaluate in self.evaluators):
            return _cut(n_blocks, 1)
        n_groups = max(design.n_groups for _, design in self.measures)
        room = _TABLE_BYTES_PER_TASK * min(len(self.measures), _MOST_ROOM)
        in_cache = room // (LANES * (n_groups + 1))
        most = max(min(_BLOCKS_PER_TASK, in_cache, _ROWS_PER_TASK // (self._n_rows + 1)), 1)
        rounds = -(-n_blocks // (most * at_least))
        return _cut(n_blocks, -(-n_blocks // (rounds * at_least)))


def _leaving_out(n_groups: int, most_blocks: int, numbers: range) -> Array:
    """The jackknife's tables. Dealing groups out in turn spreads each stratum over the blocks."""
    n_blocks = min(n_groups, most_blocks)
    left_out = np.arange(numbers.start * LANES, min(numbers.stop * LANES, n_blocks))
    groups = np.minimum(left_out + np.arange(0, n_groups, n_blocks)[:, None], n_groups)
    tables = np.ones((len(numbers), n_groups + 1, LANES), np.uint8)
    tables[left_out // LANES - numbers.start, groups, left_out % LANES] = 0
    tables[:, n_groups] = 0
    return tables


def _cut(n_blocks: int, size: int) -> list[range]:
    return [range(start, min(start + size, n_blocks)) for start in range(0, n_blocks, size)]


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


def _in_replicates(progress: Progress | None, total: int) -> Progress | None:
    if progress is None:
        return None
    return lambda done, n_tasks: progress(done * total // n_tasks, total)

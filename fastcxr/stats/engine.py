"""Evaluating measures on blocks of counts: drawn, left out for the jackknife, or the user's own."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.executors import map_executor
from fastcxr._runtime.messages import option
from fastcxr._runtime.threads import map_threads, per_thread, thread_count
from fastcxr._runtime.types import Array, Floats, Ints, Progress
from fastcxr.data.rows import Design, Rows
from fastcxr.stats.draws import Drawer
from fastcxr.stats.formulas import deviations
from fastcxr.stats.measure import LANES, Evaluator, Measure, Values

# More groups than this are left out in blocks, so that the jackknife stays linear.
JACKKNIFE_BLOCKS = 128

_MAX_REMOTE_TASKS = 256


class Subject(NamedTuple):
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
            return lambda table: evaluate(table.take(wanted, axis=0))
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

    def _narrowed(self) -> "tuple[Subject, Ints] | None":
        """The subject over only the rows in use, and their positions."""
        if (used := self.rows.used) is None or not len(members := np.flatnonzero(used)):
            return None
        if (part := self.measure.take(members)) is None:
            return None
        weight = None if self.rows.weight is None else self.rows.weight[members]
        return Subject(part, Rows(len(members), weight=weight)), members


class Side(NamedTuple):
    """One score in a resampling, over the labels that it has not left out."""

    subject: Subject
    estimate: Values
    kept: Ints
    n_labels: int
    bounds: tuple[float, float]

    def spread(self, kept_values: Array) -> Array:
        """(replicates, labels) from (replicates, kept labels), with NaN or False for the others."""
        if len(self.kept) == self.n_labels:
            return kept_values
        filler = False if kept_values.dtype == bool else np.nan
        values = np.full((len(kept_values), self.n_labels), filler)
        values[:, self.kept] = kept_values
        return values

    def of_kept(self, by_label: Array) -> Array:
        """The reverse of `spread`."""
        return by_label if len(self.kept) == self.n_labels else by_label[:, self.kept]


class Workers(NamedTuple):
    """Where work runs, and who hears of its progress."""

    n_threads: int | None = None
    executor: Executor | None = None
    progress: Progress | None = None


class SharedDraws:
    """The replicates of any number of subjects, from one seed.

    Each block of counts is drawn once, and every subject with as many groups in each stratum is
    evaluated on it. A subject's replicates do not depend on which others are there.
    """

    def __init__(
        self,
        wanted: Iterable[tuple[Subject, Design]],
        n_resamples: int,
        seed: int,
        workers: Workers,
    ) -> None:
        self.n_resamples, self.seed, self._n_threads = n_resamples, seed, workers.n_threads
        distinct = {(id(subject), id(design)): (subject, design) for subject, design in wanted}
        self._keys = {key: position for position, key in enumerate(distinct)}
        self._pass = _Pass(tuple(distinct.values()), seed)
        self._replicates = self._pass.replicates(n_resamples, workers)
        self._jackknives: dict[int, Values] = {}

    def replicates(self, subject: Subject, design: Design) -> Values:
        return self._replicates[self._keys[id(subject), id(design)]]

    def jackknife(self, subject: Subject, design: Design) -> Values:
        """The subject with one group left out in turn, or one of `JACKKNIFE_BLOCKS` blocks."""
        position = self._keys[id(subject), id(design)]
        if position not in self._jackknives:
            evaluate = self._pass.evaluators[position]
            self._jackknives[position] = jackknife(evaluate, design, self._n_threads)
        return self._jackknives[position]


@dataclass(frozen=True, eq=False)
class _Pass:
    """What a worker needs to evaluate every subject on some blocks."""

    placed: tuple[tuple[Subject, Design], ...]
    seed: int

    def __reduce__(self) -> tuple[Any, ...]:
        return _Pass, (self.placed, self.seed)  # evaluators stay behind

    @cached_property
    def evaluators(self) -> list[Evaluator]:
        return [subject.bind(design.group, design.n_groups) for subject, design in self.placed]

    def replicates(self, n_resamples: int, workers: Workers) -> list[Values]:
        blocks, lock = range(-(-n_resamples // LANES)), threading.Lock()
        kept: list[Values] = []

        def keep(number: int, block: list[Values]) -> None:
            with lock:
                if not kept:
                    kept.extend([own.blank(n_resamples) for own in block])
            for values, own in zip(kept, block, strict=True):
                values.put(number * LANES, own)

        if workers.executor is None:
            report = _in_replicates(workers.progress, n_resamples, LANES)
            n_rows = sum(len(design.group) for _, design in self.placed)
            evaluate, threads = self._of_block(), _threads(workers.n_threads, n_rows, n_resamples)
            map_threads(lambda number: keep(number, evaluate(number)), blocks, threads, report)
        else:
            step = -(-len(blocks) // _MAX_REMOTE_TASKS)
            batches = [blocks[start : start + step] for start in blocks[::step]]
            report = _in_replicates(workers.progress, n_resamples, LANES * step)
            done = map_executor(_Pass._of_batch, self, batches, workers.executor, report)
            for number, block in enumerate(block for batch in done for block in batch):
                keep(number, block)
        return kept

    def _of_batch(self, blocks: range) -> list[list[Values]]:
        return list(map(self._of_block(), blocks))

    def _of_block(self) -> Callable[[int], list[Values]]:
        """A function from a block's number to every subject's values, for any thread to call."""
        evaluators = self.evaluators
        keys = [design.edges.tobytes() for _, design in self.placed]
        edges = {key: design.edges for key, (_, design) in zip(keys, self.placed, strict=True)}
        drawers = per_thread(lambda: {key: Drawer(self.seed, own) for key, own in edges.items()})

        def one_block(number: int) -> list[Values]:
            tables = {key: drawer.block(number) for key, drawer in drawers().items()}
            return [evaluate(tables[key]) for evaluate, key in zip(evaluators, keys, strict=True)]

        return one_block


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
    block_of_group = np.arange(n_groups) % n_blocks

    def one_table(first: int) -> Values:
        table = np.ones((n_groups + 1, LANES), np.uint8)
        table[n_groups] = 0
        left_out = np.flatnonzero((block_of_group >= first) & (block_of_group < first + LANES))
        table[left_out, block_of_group[left_out] - first] = 0
        return evaluate(table)

    threads = _threads(n_threads, len(design.group), n_blocks)
    return Values.join(map_threads(one_table, range(0, n_blocks, LANES), threads), n_blocks)


def centred_in_strata(jackknife: Floats, design: Design) -> Floats:
    """The jackknife less the differences between strata, which no stratified resample has.

    Blocks that hold as many groups of each stratum lie side by side. Where there are too few
    such blocks to compare, the strata are many, and even out within a block.
    """
    n_blocks, n_strata = len(jackknife), len(design.edges) - 1
    if n_strata == 1 or (design.n_groups > n_blocks and n_strata > n_blocks // 4):
        return jackknife
    alike = np.split(jackknife, np.unique(design.edges % n_blocks)[1:])
    return np.where(np.isnan(jackknife), np.nan, np.concatenate([deviations(own) for own in alike]))


def reweighted(subject: Subject, design: Design, counts: Array, n_threads: int | None) -> Values:
    """The subject under each row of `counts` (replicates, groups), all finite and not negative."""
    evaluate = subject.bind(design.group, design.n_groups)

    def one_table(first: int) -> Values:
        block = counts[first : first + LANES]
        narrow = block.max() <= 255 and (block.dtype.kind != "f" or (block % 1 == 0).all())
        table = np.zeros((design.n_groups + 1, LANES), np.uint8 if narrow else np.float64)
        table[:-1, : len(block)] = block.astype(table.dtype, copy=False).T
        return evaluate(table)

    threads = thread_count(n_threads, elements=counts.size)
    tables = map_threads(one_table, range(0, len(counts), LANES), threads)
    return Values.join(tables, len(counts))


def with_overall(per_label: Floats, overall: Floats) -> Floats:
    """(replicates, labels + 1), the layout in which intervals are computed."""
    return np.column_stack([per_label, overall])


def _in_replicates(progress: Progress | None, total: int, per_task: int) -> Progress | None:
    if progress is None:
        return None
    if not callable(progress):
        raise InputError(
            f"{option('progress', progress)} is no function. Pass one of two numbers, such as "
            "lambda done, total: print(done, total), or leave it out.",
            kind="option",
        )
    report: Callable[[int, int], None] = progress
    return lambda done, _: report(min(done * per_task, total), total)

"""Computing a list of scores and differences on shared draws, and joining them in one table."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, get_args

from fastcxr._runtime.errors import InputError, check_choice, check_integer, warn
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.threads import thread_count
from fastcxr._runtime.types import ArrayLike, Progress
from fastcxr.classification.delong import delong
from fastcxr.data.rows import Design, Designs
from fastcxr.display.parts import merge_notes
from fastcxr.results.bootstrap import DEFAULT_METHOD, MAX_RESAMPLES, Request, Undefined, resample
from fastcxr.results.compare import Difference
from fastcxr.results.estimate import Estimate
from fastcxr.results.score import Score
from fastcxr.results.table import Table, as_table
from fastcxr.stats.draws import Seed, resolve_seed
from fastcxr.stats.engine import Workers
from fastcxr.stats.formulas import Adjustment, Alternative, Method
from fastcxr.stats.options import IntervalOptions

# Scores and differences on one pass, and their stored values. More start another pass, so that
# memory stays bounded.
_AT_ONCE, _VALUES_AT_ONCE = 128, 50_000_000
# A study holds both kinds of result. The kind that a method is not for keeps the default.
_FOR_ONE_SCORE, _FOR_DIFFERENCES = ("logit", "wilson", "clopper_pearson"), ("mcnemar",)
_NOT_FOR_DELONG = {
    "relative": "A relative difference",
    "balance": "Balancing",
    "mean_of": "A mean over runs, readers or folds",
}


class Task(NamedTuple):
    """One result in a table: what to resample for it, and the columns that say which it is."""

    results: Sequence[Score | Difference]
    columns: dict[str, Any]
    as_table: Callable[[Sequence[Any]], Table] = lambda results: as_table(results[0])
    name: str | None = None  # the user's, for the metric


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How every interval of a study is made, in `evaluate`'s terms. Making one checks it."""

    groups: ArrayLike = None
    strata: ArrayLike = None
    n_resamples: int
    rng: Seed
    confidence_level: float
    method: Method | None
    alternative: Alternative = "two-sided"
    simultaneous: bool = False
    adjust: Adjustment | None = None
    margin: float | None = None
    undefined: Undefined = "skip_label"
    delong: bool = False
    n_threads: int | None = None
    executor: Executor | None = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        check_integer("n_resamples", self.n_resamples, 0, MAX_RESAMPLES)
        check_choice("undefined", self.undefined, get_args(Undefined))
        thread_count(self.n_threads)
        object.__setattr__(self, "rng", resolve_seed(self.rng))
        self.options(paired=True)
        if self.delong and self.strata is not None:
            raise InputError(f"{option('strata')} is for the bootstrap, not {option('delong')}.")

    def options(self, *, paired: bool) -> IntervalOptions:
        usual: Method = "normal" if self.delong else DEFAULT_METHOD
        method = self.method or usual
        tests = (self.adjust, self.margin) if paired else (None, None)
        options = IntervalOptions(
            self.confidence_level, method, self.alternative, self.simultaneous, *tests
        )
        is_for_others = options.method in (_FOR_ONE_SCORE if paired else _FOR_DIFFERENCES)
        return replace(options, method=usual) if is_for_others else options

    def run(self, heads: Sequence[Score | Difference]) -> Iterator[Estimate]:
        """The interval of each, in order; with no resamples, the estimate alone."""
        if str(self.method).lower() in _FOR_DIFFERENCES and all(
            isinstance(head, Score) for head in heads
        ):
            raise InputError(
                f"{option('method', self.method)} is for a difference from a baseline. Without "
                f"one, use {option('method', 'clopper_pearson')}.",
                kind="option",
            )
        if self.delong or not self.n_resamples:
            for head in heads:
                if isinstance(head, Score) and head._rows.fold is not None:
                    Design.of(head._rows, self.groups)  # which refuses folds that share patients
            yield from map(self._by_delong, heads) if self.delong else heads
            return
        largest = self.n_resamples * max((head._n_stored for head in heads), default=1)
        at_once = min(max(_VALUES_AT_ONCE // largest, 1), _AT_ONCE)
        designs, starts = Designs(self.groups, self.strata), range(0, len(heads), at_once)
        for number, start in enumerate(starts):
            requests = [
                Request(
                    head,
                    head.designs_apart(self.groups, self.strata)
                    if isinstance(head, Difference) and not head.paired
                    else designs.of(head._rows),
                    self.options(paired=isinstance(head, Difference)),
                )
                for head in heads[start : start + at_once]
            ]
            yield from resample(
                requests,
                Workers(self.n_threads, self.executor, self.progress_of(number, len(starts))),
                n_resamples=self.n_resamples,
                rng=self.rng,
                undefined=self.undefined,
            )

    def tables(self, tasks: Sequence[Task]) -> list[Table]:
        results = self.run([head for task in tasks for head in task.results])
        return [
            with_task_name(
                task.as_table([next(results) for _ in task.results]).with_columns(**task.columns),
                task.name,
            )
            for task in tasks
        ]

    def progress_of(self, number: int, passes: int) -> Progress | None:
        report = self.progress
        return report and (lambda done, total: report((number * total + done) // passes, total))

    def _by_delong(self, head: Score | Difference) -> Estimate:
        for setting, what in _NOT_FOR_DELONG.items():
            if head.settings.get(setting):
                raise InputError(f"{what} needs the bootstrap. Leave out {option('delong')}.")
        if isinstance(head, Score):
            return delong(head, groups=self.groups, **vars(self.options(paired=False)))
        options = vars(self.options(paired=True))
        return delong(*head.scores, groups=self.groups, paired=head.paired, **options)


def with_task_name(table: Table, name: str | None) -> Table:
    return table if name in (None, table.rows[0]["metric"]) else table.with_columns(task=name)


def joined_table(tables: Sequence[Table], warned: Sequence[Message]) -> Table:
    """One table. What was warned of is said again here, once, with its model and subgroup."""
    placed = [
        (table.rows, table.settings, [note for note in table.notes if note in warned])
        for table in tables
    ]
    said = {note for _, _, notes in placed for note in notes}
    # A note on what a mean covers goes where that mean does.
    others = dict.fromkeys(note for note in warned if note not in said and note.kind != "coverage")
    if said or others:
        warn(*merge_notes(placed), *others)
    return Table.concat(tables)

"""Computing a list of scores and differences on shared draws, and joining them in one table."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from fastcxr._runtime.errors import InputError, warn
from fastcxr._runtime.messages import Message, option
from fastcxr.classification.ranking.delong import delong
from fastcxr.data.rows import Design
from fastcxr.display.joining import merge_notes
from fastcxr.results.bootstrap import Resampled, resample_all
from fastcxr.results.compare import Difference
from fastcxr.results.estimate import Estimate
from fastcxr.results.score import Score
from fastcxr.results.table import Table, as_table, named_task
from fastcxr.stats.options import Resampling

_NOT_FOR_DELONG = {
    "relative": "A relative difference",
    "balance": "Balancing",
    "mean_of": "A mean over runs, readers or folds",
}


class Task(NamedTuple):
    """One result in a table: what to resample for it, and the columns that say which it is."""

    results: Sequence[Score | Difference]
    columns: dict[str, Any]
    as_table: Callable[[Any], Table] = lambda results: as_table(results[0])
    name: Hashable = None  # the user's, for the metric
    # A summary of many results gets them one by one, and not yet `finished`, which is quicker.
    is_summary: bool = False


def tables_of(
    tasks: Sequence[Task], resampling: Resampling, *, by_delong: bool = False
) -> list[Table]:
    """A table for each task. All their results share the draws."""
    results = [result for task in tasks for result in task.results]
    computed = _computed(results, resampling, by_delong)
    tables = []
    for task in tasks:
        of_task = islice(computed, len(task.results))
        table = task.as_table(of_task if task.is_summary else list(map(finished, of_task)))
        list(of_task)  # skips the results that a summary left unread
        tables.append(with_task_name(table.with_columns(**task.columns), task.name))
    return tables


def finished(result: Resampled | Estimate) -> Estimate:
    return result.interval() if isinstance(result, Resampled) else result


def _computed(
    results: Sequence[Score | Difference], resampling: Resampling, by_delong: bool
) -> Iterator[Resampled | Estimate]:
    """In order. With no resamples, they are the estimates alone."""
    if resampling.method == "mcnemar" and all(isinstance(result, Score) for result in results):
        raise InputError(
            f"{option('method', 'mcnemar')} is for a difference from a baseline. Without one, use "
            f"{option('method', 'clopper_pearson')}.",
            kind="option",
        )
    if resampling.n_resamples and not by_delong:
        return resample_all(results, resampling)
    for result in results:
        if isinstance(result, Score) and result._rows.fold is not None:
            Design.of(result._rows, resampling.groups)  # which refuses folds that share patients
    return (_by_delong(result, resampling) if by_delong else result for result in results)


def _by_delong(result: Score | Difference, resampling: Resampling) -> Estimate:
    if resampling.strata is not None:
        raise InputError(f"{option('strata')} is for the bootstrap, not {option('delong')}.")
    for setting, what in _NOT_FOR_DELONG.items():
        if result.settings.get(setting):
            raise InputError(f"{what} needs the bootstrap. Leave out {option('delong')}.")
    suited = resampling.suited_to(paired=isinstance(result, Difference), usual="normal")
    keywords = {**suited.limit_keywords(), "groups": resampling.groups}
    if suited.method == "auto":
        keywords["method"] = "normal"
    if isinstance(result, Score):
        return delong(result, **keywords)
    return delong(*result.scores, paired=result.paired, **keywords)


def with_task_name(table: Table, name: Hashable) -> Table:
    return table if name is None else named_task(table, name)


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

"""What a table of subgroups adds: the models' differences in each one, and its patients."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastcxr._runtime.types import Ints
from fastcxr.classification.inputs.codes import MISSING, NEGATIVE, POSITIVE, UNCERTAIN
from fastcxr.data.rows import Designs
from fastcxr.results.compare import Difference
from fastcxr.results.score import Score
from fastcxr.results.table import Table
from fastcxr.stats.engine.sums import RowSums
from fastcxr.study.tasks import Task


def differences_within(tasks: Sequence[Task], baseline: str, relative: bool) -> Iterator[Task]:
    """Each model against the baseline, in each subgroup. The tasks are those of one column."""
    scores = {
        (task.columns["model"], task.columns["subgroup"]): (task.results[0], task.columns)
        for task in tasks
        if isinstance(task.results[0], Score)
    }
    for (model, subgroup), (score, columns) in scores.items():
        if model != baseline and (baseline, subgroup) in scores:
            difference = Difference(score, scores[baseline, subgroup][0], relative=relative)
            yield Task([difference], {**columns, "baseline": baseline})


def without_advice(task: Task) -> Task:
    """A note may advise the mean over frequent labels, which subgroups do not get."""

    def as_table(results: Sequence[Any]) -> Table:
        table = task.as_table(results)
        notes = [note for note in table.notes if note.kind != "rare_labels"]
        return table if len(notes) == len(table.notes) else Table(table.rows, table.settings, notes)

    return task._replace(as_table=as_table) if "subgroup" in task.columns else task


def with_patients(task: Task, designs: Designs) -> Task:
    """A score's task, whose table also counts the patients if they are known."""
    score = task.results[0]
    if not isinstance(score, Score) or "label_group" in task.columns:
        return task
    if (design := designs.of(score._rows)).unit != "group":
        return task

    def as_table(results: Sequence[Any]) -> Table:
        table, patients = task.as_table(results), _patients_by_label(score, design.group)
        return table.with_columns(patients=[patients[row["label"]] for row in table.rows])

    return task._replace(as_table=as_table)


def _patients_by_label(score: Score, patient: Ints) -> dict[str | None, int | None]:
    """The patients of the rows that each label's `n` counts; under None, those of all the rows."""

    def count(rows: Ints) -> int:
        return int(np.count_nonzero(np.bincount(patient[rows])))

    in_use = np.flatnonzero(score._rows.is_used)
    patients: dict[str | None, int | None] = {None: count(in_use)}
    for position, label in enumerate(score.labels):
        n_rows = score.counts["n"][position] if "n" in score.counts else None
        if n_rows == len(in_use):
            patients[label] = patients[None]
        else:
            rows = _rows_of_label(score, position, in_use)
            patients[label] = count(rows) if len(rows) == n_rows else None
    return patients


def _rows_of_label(score: Score, position: int, in_use: Ints) -> Ints:
    """Those that it is scored on. For other kinds of metric they are not known: none is given."""
    measure, truth, label = score._measure, score._rows.truth, score.labels[position]
    if truth and label in truth.labels:
        scored = [NEGATIVE, POSITIVE]
        scored += [UNCERTAIN] * (score.settings.get("uncertain") in ("positive", "negative"))
        scored += [MISSING] * (score.settings.get("missing") == "negative")
        return in_use[np.isin(truth.codes[truth.labels.index(label)][in_use], scored)]
    if isinstance(measure, RowSums):
        return np.intersect1d(measure._rows(measure._members()[position]), in_use)
    return in_use[:0]

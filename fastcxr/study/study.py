"""One study: its data, models, metrics, comparisons and resampling.

`fx.evaluate`, `fx.rank` and the commands each make a Study and run it. The data give Scores, the
comparisons turn those into tasks, and all the tasks are computed on one pass of draws.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import repeat

from fastcxr._runtime.errors import InputError, collected_warnings
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Progress
from fastcxr.data.notes import unscored_setting
from fastcxr.data.rows import Designs
from fastcxr.results.comparability import check_same_labels, check_same_rules
from fastcxr.results.compare import Difference
from fastcxr.results.score import Score
from fastcxr.results.subgroups import UNKNOWN
from fastcxr.results.table import Table
from fastcxr.stats.options import Resampling
from fastcxr.study.comparisons.baseline import model_tasks
from fastcxr.study.comparisons.label_groups import (
    check_label_groups,
    label_group_notes,
    label_group_tasks,
)
from fastcxr.study.comparisons.label_means import check_some_mean, frequent_labels, has_mean
from fastcxr.study.comparisons.leaderboard import RANKING_NOTE, leaderboard
from fastcxr.study.comparisons.multiplicity import adjusted_together
from fastcxr.study.comparisons.options import Comparisons
from fastcxr.study.comparisons.subgroups import Subgroups
from fastcxr.study.comparisons.unpaired import made_alike, one_each, tables_by_site
from fastcxr.study.comparisons.within_subgroups import (
    differences_within,
    with_patients,
    without_advice,
)
from fastcxr.study.families.base import FileData, ProgressBars, Scored, StudyData, no_progress
from fastcxr.study.metrics import MetricRequest
from fastcxr.study.models import ModelSet, by_metric
from fastcxr.study.runs import mean
from fastcxr.study.tasks import Task, joined_table, tables_of, with_task_name

ScoresByModel = Mapping[str, Sequence[Score]]


@dataclass(kw_only=True)
class Study:
    """Making one reads nothing. `run` does all the work, and `read` does its first step alone."""

    data: StudyData
    models: ModelSet = field(default_factory=ModelSet)
    metrics: MetricRequest = field(default_factory=MetricRequest)
    comparisons: Comparisons = field(default_factory=Comparisons)
    resampling: Resampling
    progress: ProgressBars = no_progress
    _is_read: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        self._subgroups = Subgroups(self.comparisons)
        if self.comparisons.adjust_across == "all" and not self.resampling.adjust:
            raise InputError(
                f"{option('adjust_across')} needs a method. Pass {option('adjust', 'holm')}."
            )

    def run(self) -> Table:
        """Every model's every metric, with the comparisons and all that bears on the figures."""
        self.read()
        if self.data.has_readers:
            with self.progress("Resampling") as report:
                table = self.data.compare_readers(self.comparisons, self._reporting(report))
        else:
            tables = [self._table_of(scored) for scored in self.scored]
            table = tables[0] if len(tables) == 1 else Table.concat(tables)
        table = self.data.with_thresholds(table)
        return table.with_settings(**self.settings).with_notes(*self.notes)

    def read(self) -> None:
        """Read the files, and check all that can be checked before the slow work."""
        data = self.data
        if self._is_read or not isinstance(data, FileData):
            return
        data.read(self.models, self.metrics, self.comparisons, self.resampling)
        data.reader.check_overrides()
        if (attributes := data.sample.attributes) is not None:
            self._subgroups.check_attributes(attributes)
            if (folds := self.comparisons.folds) and UNKNOWN in attributes.column(folds):
                raise InputError(
                    f"Some rows have no value in {folds}, so they are in no fold. Fill it in, or "
                    f"leave them out with {option('where')}."
                )
        self._note_what_is_resampled(data)
        self._is_read = True

    @cached_property
    def scored(self) -> list[Scored]:
        """Each file's scores. Maps that are cut in several places have an entry for each cut."""
        self.read()
        return self.data.score(self.resampling, self.progress)

    def model_scores(self, scored: Scored) -> dict[str, list[Score]]:
        """Each model's scores: the mean over its folds, and then over its runs."""
        scores, folds = scored.scores, self.comparisons.folds
        if folds is not None:
            scores = {
                name: [mean(score.by(folds), over="folds") for score in of_file]
                for name, of_file in scores.items()
            }
        return self.models.averaged(scores)

    @property
    def settings(self) -> dict[str, object]:
        """What the table records beside the settings of its scores."""
        if not isinstance(self.data, FileData):
            return {}
        settings = {**self.data.settings, "row_name": self.data.row_name}
        return {**settings, **unscored_setting(self.data.reader.notes)}

    @property
    def notes(self) -> list[str]:
        """The rows that were left out, the rules of reading, and where thresholds came from."""
        if not isinstance(self.data, FileData):
            return []
        return [*self.data.sample.provenance.notes, *self.data.notes]

    def _note_what_is_resampled(self, data: FileData) -> None:
        resampling, delong = self.resampling, self.comparisons.delong
        has_patients = data.sample.patients is not None
        name_them = option("columns", flag="--column patient=NAME, or --metadata with their table")
        if resampling.groups == "patient" and not has_patients:
            raise InputError(f"The truth names no patients. Pass {name_them}.")
        if resampling.groups == "image" or not (resampling.n_resamples or delong):
            return
        data.reader.note(
            f"{'The variance is clustered' if delong else 'Resampling'} by patient."
            if has_patients
            else "No patient ids were found, so images count as independent. If patients have "
            f"several, the intervals are too narrow: pass {name_them}."
        )

    def _reporting(self, report: Progress | None) -> Resampling:
        return self.resampling if report is None else replace(self.resampling, progress=report)

    def _table_of(self, scored: Scored) -> Table:
        scores, comparisons = self.model_scores(scored), self.comparisons
        check_some_mean(scores, comparisons.min_patients)
        check_label_groups(comparisons.label_groups, by_metric(scores))
        with self.progress("Resampling") as report, collected_warnings() as warned:
            make_tables = self._ranked if comparisons.rank else self._compared
            tables = make_tables(scores, scored.names or repeat(None), self._reporting(report))
        table = joined_table(tables, warned)
        if scored.columns:
            table = table.with_columns(**scored.columns)
        if comparisons.rank:
            return table.with_settings(ranked=True).with_notes(RANKING_NOTE)
        if comparisons.label_groups:
            table = table.with_notes(*label_group_notes(table))
        first_score = next(iter(scores.values()))[0]
        return table.with_notes(*self._subgroups.notes(first_score))

    def _ranked(
        self, scores: ScoresByModel, names: Iterable[Hashable], resampling: Resampling
    ) -> list[Table]:
        return [
            with_task_name(table, name)
            for of_metric, name in zip(by_metric(scores), names, strict=False)
            for table in leaderboard(of_metric, self.comparisons.min_patients, resampling)
        ]

    def _compared(
        self, scores: ScoresByModel, names: Iterable[Hashable], resampling: Resampling
    ) -> list[Table]:
        comparisons, models = self.comparisons, list(scores)
        baseline = comparisons.baseline_among(models)
        metrics = by_metric(scores if comparisons.paired else made_alike(scores))
        task_sets = [
            [task._replace(name=name) for task in tasks]
            for of_metric, name in zip(metrics, names, strict=False)
            for tasks in self._task_sets(of_metric, baseline)
        ]
        if self._subgroups.by:
            by_image = isinstance(resampling.groups, str) and resampling.groups == "image"
            designs = Designs(None if by_image else resampling.groups)
            task_sets = [
                [with_patients(without_advice(task), designs) for task in tasks]
                for tasks in task_sets
            ]
        tasks = [task for task_set in task_sets for task in task_set]
        self._check_there_is_a_comparison(tasks, baseline is not None and len(models) > 1)

        def computed(resampling: Resampling) -> Iterator[Table]:
            if comparisons.paired:
                return iter(tables_of(tasks, resampling, by_delong=comparisons.delong))
            return tables_by_site(tasks, models, resampling, by_delong=comparisons.delong)

        if not (resampling.adjust and comparisons.adjust_across == "all"):
            return list(computed(resampling))
        unadjusted = computed(replace(resampling, adjust=None))
        return [
            table
            for task_set in task_sets
            for table in adjusted_together(
                [next(unadjusted) for _ in task_set], resampling.adjust, resampling.tail
            )
        ]

    def _task_sets(self, scores: Mapping[str, Score], baseline: str | None) -> Iterator[list[Task]]:
        """All that is computed of one metric. The tests of a set can be adjusted together.

        A new kind of comparison is a file in `comparisons/` that makes tasks, and a line here.
        """
        comparisons, subgroups = self.comparisons, self._subgroups
        check_same_labels(scores)
        if baseline is not None:
            check_same_rules(scores, same_rows=comparisons.paired)
        balanced = {model: subgroups.balanced(score) for model, score in scores.items()}
        frequent = None
        if comparisons.min_patients is not None and has_mean(balanced):
            groups = dict.fromkeys(scores, self.resampling.groups)
            if not comparisons.paired:
                groups |= one_each("groups", self.resampling.groups, list(scores))
            frequent = frequent_labels(balanced, comparisons.min_patients, groups)
        yield from model_tasks(balanced, frequent, baseline, comparisons)
        yield from label_group_tasks(balanced, baseline, comparisons)
        by_column: dict[str, list[Task]] = {column: [] for column in subgroups.by}
        for model, score in scores.items():
            for column in subgroups.by:
                yield (tasks := list(subgroups.tasks(score, model, column)))
                by_column[column] += tasks
        if baseline is not None:
            for tasks in by_column.values():
                yield list(differences_within(tasks, baseline, comparisons.relative))

    def _check_there_is_a_comparison(self, tasks: Sequence[Task], compares_models: bool) -> None:
        comparisons, resampling = self.comparisons, self.resampling
        second_model = option("baseline", flag="a second model")
        can_plan = compares_models and comparisons.adjust_across != "all"
        if comparisons.plan_difference is not None and not can_plan:
            raise InputError(
                f"{option('plan_difference')} is for a comparison with {second_model}, without "
                f"{option('adjust_across')}. For one model, pass {option('plan_width')}.",
                kind="option",
            )
        needs_one = resampling.adjust or resampling.margin is not None or comparisons.relative
        if needs_one and not any(isinstance(task.results[0], Difference) for task in tasks):
            raise InputError(
                f"{option('relative')}, {option('adjust')} and {option('margin')} need a "
                f"comparison. Pass {second_model}."
            )

"""Classification: labels and each model's scores or decisions, from tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from fastcxr._runtime.errors import InputError, collected_warnings, listing
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array
from fastcxr.data.cohort import StudySample
from fastcxr.data.metrics import metrics_of
from fastcxr.io.labels.read import read_labels
from fastcxr.io.labels.regions import read_regions
from fastcxr.io.matching.ids import ranks
from fastcxr.io.thresholds.by_model import ModelFiles
from fastcxr.io.thresholds.classifiers import read_thresholds
from fastcxr.results.subgroups import parse_subgroups
from fastcxr.results.table import Table
from fastcxr.stats.options import Resampling
from fastcxr.study.cases import ModelCases
from fastcxr.study.comparisons.options import Comparisons
from fastcxr.study.comparisons.subgroups import named_columns
from fastcxr.study.families.base import (
    Figure,
    FileData,
    ProgressBars,
    Scored,
    banded_curve_figures,
    thresholds_note,
)
from fastcxr.study.families.classifiers import Classifiers, input_of
from fastcxr.study.families.radiologists import ReaderPanel
from fastcxr.study.metrics import ChosenMetrics, MetricRequest, check_option_is_used
from fastcxr.study.models import ModelSet
from fastcxr.study.tasks import joined_table, tables_of


@dataclass(frozen=True, kw_only=True)
class ThresholdRequest:
    """How scores become decisions. Making one checks that its options go together."""

    given: Sequence[str] = ()  # numbers or files, each perhaps after a model's name
    criterion: str | None = None  # by which to choose them on these data
    target: float | None = None
    save_to: Sequence[str] = ()
    n_resamples: int | None = None  # for their uncertainty, which is saved with them

    def __post_init__(self) -> None:
        choose, save = option("choose_thresholds"), option("save_thresholds")
        if self.given and self.criterion:
            raise InputError(
                f"Pass {choose} on validation data or {option('threshold')}, not both."
            )
        if (self.save_to or self.target is not None) and not self.criterion:
            raise InputError(f"{save} and {option('target')} go with {choose}. Pass it too.")
        if self.n_resamples is not None and not self.save_to:
            raise InputError(f"{option('threshold_resamples')} goes with {save}. Pass it too.")

    @property
    def is_asked(self) -> bool:
        return bool(self.given or self.criterion)


@dataclass(kw_only=True)
class ClassificationData(FileData):
    title = "Classification"

    truth: Path
    label_rules: Mapping[str, Any]  # the other keywords of `read_labels`
    thresholds: ThresholdRequest
    uncertain: str | None = None
    min_positives: int = 0

    def read(
        self,
        models: ModelSet,
        metrics: MetricRequest,
        comparisons: Comparisons,
        resampling: Resampling,
    ) -> None:
        self._models = models
        self._average = metrics.options.get("average")
        self._metrics = self._chosen_metrics(metrics, comparisons, default=["auroc"])
        asked = metrics.names(metrics_of("classification"))
        self.reader.needs_scores = any(input_of(name) != "decisions" for name in asked)
        self.reader.label_type = "float32"
        paths = list(models.paths) or [self.truth]
        keywords: dict[str, Any] = {**self.label_rules, **self.selection, "reader": self.reader}
        if "region_auroc" in self._metrics:
            cohort, present = read_regions(self.truth, *paths, **keywords)
            self._metrics["region_auroc"]["present"] = present
        else:
            cohort = read_labels(self.truth, *paths, **keywords)
        self.sample = _without_cells(cohort.sample, comparisons)
        by_image = cohort.patients is None or resampling.groups == "image"
        self._patients = None if by_image else cohort.patients
        options = {
            "labels": cohort.labels,
            "uncertain": self.uncertain,
            "missing": cohort.missing,
            "min_positives": self.min_positives,
            "multi_class": "ovr" if cohort.one_class else False,
            # Ranks are drawn in the same order as the ids, and are far quicker to sort.
            "row_ids": ranks(pl.Series(cohort.sample.written_ids)) if by_image else None,
            "n_threads": resampling.n_threads,
        }
        self._classifiers = Classifiers(replace(cohort, sample=self.sample), options)
        if cohort.one_class and self._classifiers.deciding and not comparisons.delong:
            # A model that names each row's class has no scores to rank.
            self._metrics = self._chosen_metrics(
                metrics, comparisons, ["accuracy", "balanced_accuracy"]
            )
        self._files = ModelFiles(self._classifiers.scoring, paths, models.runs)
        self._save_to = self._files.pair("save_thresholds", self.thresholds.save_to)
        self.outputs += map(Path, self._save_to.values())
        if self.thresholds.given:
            self._read_thresholds(cohort.labels, resampling)
        rules = {rule.name: rule.value for rule in cohort.sample.provenance.rules}
        self.settings["aggregate"] = rules.get("aggregate")

    def _chosen_metrics(
        self, request: MetricRequest, comparisons: Comparisons, default: Sequence[str]
    ) -> ChosenMetrics:
        """`default` holds where there are no thresholds."""
        known = metrics_of("classification")
        default = ["sensitivity", "specificity"] if self.thresholds.is_asked else default
        if request.options.get("thresholds"):  # whose flag has another name, beside --threshold
            check_option_is_used(
                option("risk_thresholds"), ["net_benefit"], request.names(known) or default
            )
        chosen = request.choose(known, default)
        if self.thresholds.is_asked and all(input_of(name) != "decisions" for name in chosen):
            raise InputError(
                f"{listing(chosen)} takes no threshold. Add a {option('metric')} such as f1."
            )
        if comparisons.delong and set(chosen) != {"auroc"}:
            raise InputError(
                f"{option('delong')} covers auroc only. Leave it out to use the bootstrap."
            )
        if "region_auroc" in chosen and (len(chosen) > 1 or self.min_positives):
            raise InputError(
                f"region_auroc takes no other {option('metric')} and no "
                f"{option('min_positives')}. Run it alone."
            )
        if request.options.get("cut_as_given") and not self.thresholds.given:
            raise InputError(
                f"{option('cut_as_given')} goes with {option('threshold')}. Pass it too."
            )
        if self.has_readers and comparisons.delong:
            raise InputError(
                f"{option('readers')} needs the bootstrap. Leave out {option('delong')}."
            )
        return chosen

    def _read_thresholds(self, labels: Sequence[str], resampling: Resampling) -> None:
        classifiers, given = self._classifiers, self.thresholds.given
        if classifiers.scoring:
            thresholds = read_thresholds(given, self._files, labels, self.reader)
            classifiers.set_thresholds(thresholds, self._patients, resampling.seed)
            self.notes += thresholds_note("thresholds", given)
        if classifiers.deciding:
            models = listing(classifiers.deciding)
            self.reader.note(f"No threshold is applied to the decisions of {models}.")

    def _choose_thresholds(self, resampling: Resampling) -> None:
        request = self.thresholds
        if request.criterion:
            keywords = {
                "groups": self._patients,
                "rng": resampling.rng,
                "n_resamples": request.n_resamples or 0,
            }
            self._classifiers.choose_thresholds(request.criterion, request.target, keywords)

    def score(self, resampling: Resampling, progress: ProgressBars) -> list[Scored]:
        self._choose_thresholds(resampling)
        return [Scored(self._classifiers.scores(self._metrics))]

    @property
    def has_readers(self) -> bool:
        return bool(self._models.readers)

    def compare_readers(self, comparisons: Comparisons, resampling: Resampling) -> Table:
        self._choose_thresholds(resampling)
        self._panel = ReaderPanel(self._classifiers, self._models, self._average)
        with collected_warnings() as warned:
            tables = tables_of(
                list(self._panel.tasks(self._metrics, comparisons.relative)), resampling
            )
        return joined_table(tables, warned)

    def with_thresholds(self, table: Table) -> Table:
        return self._classifiers.with_thresholds(table)

    def save(self) -> None:
        for model, path in self._save_to.items():
            self._classifiers.chosen[model].save(path, model=self._files.identity(model))

    def figures(self, table: Table, resampling: Resampling) -> Iterator[Figure]:
        from fastcxr.plot.report_figures import decision_figures

        yield from decision_figures(self._classifiers.benefits(self._metrics))
        for curves in self._classifiers.curves(self._metrics):
            points = self._panel.points_for(curves) if self.has_readers else {}
            yield from banded_curve_figures(curves, self._patients, table, resampling, **points)

    def cases(self) -> Iterator[ModelCases]:
        return self._classifiers.cases()


class _ChosenColumns(NamedTuple):
    """The attributes that a study asks for, each under its name and cuts."""

    columns: Mapping[tuple[str, tuple[float, ...]], Array]

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.columns]

    def column(self, name: str, cuts: Sequence[float] = ()) -> Array:
        return self.columns[name, tuple(cuts)]


def _without_cells(sample: StudySample, comparisons: Comparisons) -> StudySample:
    """A reader's attributes hold every cell of the files, which resampling has no use for."""
    assert sample.attributes is not None
    requests = [
        *named_columns("by", comparisons.by).values(),
        *named_columns("balance", comparisons.balance).values(),
    ]
    wanted = [column for request in requests for column in parse_subgroups(request)]
    if comparisons.folds:
        wanted += [(comparisons.folds, ()), *parse_subgroups(comparisons.folds)]
    columns = {column: sample.attributes.column(*column) for column in wanted}
    return replace(sample, attributes=_ChosenColumns(columns))

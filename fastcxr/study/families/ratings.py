"""Reader studies: ratings of the same cases, by several readers under several treatments."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, collected_warnings, listing
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Floats
from fastcxr.data.cohort import StudySample
from fastcxr.data.metrics import metrics_of
from fastcxr.io.ratings import read_ratings
from fastcxr.results.estimate import Estimate
from fastcxr.results.score import Score
from fastcxr.results.table import Table
from fastcxr.stats.options import Resampling
from fastcxr.study.comparisons.options import Comparisons
from fastcxr.study.families.base import FileData, ProgressBars, Scored, with_sample
from fastcxr.study.metrics import ChosenMetrics, MetricRequest
from fastcxr.study.models import ModelSet
from fastcxr.study.mrmc import mrmc
from fastcxr.study.tasks import joined_table

_MEAN = "mean"
_OF_ANY_INTERVAL = (
    "confidence_level",
    "alternative",
    "simultaneous",
    "adjust",
    "margin",
    "n_threads",
)


@dataclass(kw_only=True)
class RatingData(FileData):
    title = "Reader study"
    row_name = "case"

    path: Path
    readers: str = "random"  # these two are keywords of `mrmc`
    covariance: str = "jackknife"

    def read(
        self,
        models: ModelSet,
        metrics: MetricRequest,
        comparisons: Comparisons,
        resampling: Resampling,
    ) -> None:
        # Ratings are not probabilities, nor are they of regions.
        known = {
            name: metric
            for name, metric in metrics_of("classification").items()
            if metric.needs in ("", "decisions")
        }
        has_threshold = "threshold" in metrics.given_options
        self._metrics = metrics.choose(
            known, ["sensitivity", "specificity"] if has_threshold else ["auroc"]
        )
        self._ratings = read_ratings(self.path, self.reader, self.selection["where"])
        self.sample = StudySample(self._ratings.cases, self._ratings.patients)

    def score(self, resampling: Resampling, progress: ProgressBars) -> list[Scored]:
        return []  # there are readers, and no models

    @property
    def has_readers(self) -> bool:
        return True

    def compare_readers(self, comparisons: Comparisons, resampling: Resampling) -> Table:
        ratings = self._ratings
        inputs = {
            "labels": ratings.labels,
            "row_ids": ratings.cases,
            "n_threads": resampling.n_threads,
        }
        analysis = {name: getattr(resampling, name) for name in _OF_ANY_INTERVAL}
        analysis |= {"readers": self.readers, "covariance": self.covariance}
        return _reader_study(
            ratings.y_true,
            ratings.y_score,
            self.sample,
            self._metrics,
            comparisons.baseline,
            inputs,
            analysis,
        )


def _reader_study(
    y_true: Floats,
    ratings: Mapping[str, Mapping[str, Floats]],
    sample: StudySample,
    metrics: ChosenMetrics,
    baseline: str | None,
    inputs: Mapping[str, Any],
    analysis: Mapping[str, Any],
) -> Table:
    """`ratings` are by treatment and reader. `inputs` go to each metric, `analysis` to `mrmc`."""
    if baseline is not None and baseline not in ratings:
        baseline = {name.lower(): name for name in ratings}.get(baseline.lower(), baseline)
    check_choice("baseline", baseline, [*ratings, None])
    baseline = baseline or next(iter(ratings))
    untested = {**analysis, "adjust": None, "margin": None} if len(ratings) > 1 else analysis
    tables: list[Table] = []

    def add(result: Estimate, treatment: str, **columns: str) -> None:
        table = result.to_table(_shown(treatment)).with_columns(**columns)
        # Without a column of findings, the one label would only repeat the overall value.
        rows = table.rows if inputs.get("labels") else table.rows[-1:]
        settings = {name: value for name, value in table.settings.items() if name != "uncertain"}
        tables.append(Table(rows, settings, table.notes))  # the truth is 0 or 1

    with collected_warnings() as warned:
        for name, keywords in metrics.items():
            scores = _scores(y_true, ratings, sample, name, {**inputs, **keywords})
            panels = {
                treatment: by_reader
                for treatment, by_reader in scores.items()
                if len(by_reader) > 1
            }
            arms = {
                treatment: panels.get(treatment) or next(iter(by_reader.values()))
                for treatment, by_reader in scores.items()
            }
            for treatment, by_reader in scores.items():
                for reader, score in by_reader.items():
                    add(score, treatment, reader=reader)
            for treatment, panel in panels.items():
                add(mrmc(panel, **untested), treatment, reader=_MEAN)
            for treatment, arm in arms.items():
                if treatment != baseline and (treatment in panels or baseline in panels):
                    add(mrmc(arm, arms[baseline], **analysis), treatment, baseline=_shown(baseline))
    return joined_table(tables, warned)


def _shown(treatment: str) -> str:
    return f"treatment {treatment}" if treatment.isdecimal() else treatment


def _scores(
    y_true: Floats,
    ratings: Mapping[str, Mapping[str, Floats]],
    sample: StudySample,
    name: str,
    keywords: Mapping[str, Any],
) -> dict[str, dict[str, Score]]:
    metric = metrics_of("classification")[name]
    if metric.needs == "decisions":
        _check_cut(ratings, name, keywords.get("threshold"))
        keywords = {**keywords, "cut_as_given": True}  # ratings have a scale of their own
    return {
        treatment: {
            reader: with_sample(metric(y_true, given, **keywords), sample)
            for reader, given in arm.items()
        }
        for treatment, arm in ratings.items()
    }


def _check_cut(ratings: Mapping[str, Mapping[str, Floats]], name: str, cut: float | None) -> None:
    """One threshold must suit every treatment, and probabilities never reach a rating of 3."""
    values = {treatment: np.unique(list(arm.values())) for treatment, arm in ratings.items()}
    if cut is None:
        if not np.isin(np.concatenate(list(values.values())), (0, 1)).all():
            raise InputError(
                f"{name} needs decisions (0 or 1). Pass the lowest rating that counts as positive, "
                f"as {option('threshold', 3)}."
            )
    elif beyond := [arm for arm, levels in values.items() if not levels[0] < cut <= levels[-1]]:
        raise InputError(
            f"{option('threshold', cut)} puts all the ratings of {listing(beyond)} on one side. "
            "Choose another, or write decisions (0 or 1) in the file."
        )

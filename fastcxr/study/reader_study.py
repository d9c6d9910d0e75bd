"""A reader study's table: each treatment's mean, the differences, and each reader's own value."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, collected_warnings, listing
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Floats
from fastcxr.data.metrics import metrics_of
from fastcxr.results.estimate import Estimate
from fastcxr.results.score import Score
from fastcxr.results.table import Table
from fastcxr.study.choice import keywords_of_each, metric_names
from fastcxr.study.mrmc import mrmc
from fastcxr.study.tasks import joined_table

_MEAN = "mean"


def chosen_metrics(
    asked: Sequence[str] | None, given: Mapping[str, Any]
) -> dict[str, dict[str, Any]]:
    """Each metric with its keywords. Ratings are not probabilities, nor are they of regions."""
    known = [
        name for name, own in metrics_of("classification").items() if own.needs in ("", "decisions")
    ]
    usual = ["auroc"] if given["threshold"] is None else ["sensitivity", "specificity"]
    return keywords_of_each("classification", metric_names(asked, known) or usual, given)


def reader_study(
    y_true: Floats,
    ratings: Mapping[str, Mapping[str, Floats]],
    metrics: Mapping[str, Mapping[str, Any]],
    baseline: str | None,
    inputs: Mapping[str, Any],
    analysis: Mapping[str, Any],
) -> Table:
    """`ratings` are by treatment and reader. `inputs` go to each metric, `analysis` to `mrmc`."""
    if baseline is not None and baseline not in ratings:
        baseline = {own.lower(): own for own in ratings}.get(baseline.lower(), baseline)
    check_choice("baseline", baseline, [*ratings, None])
    baseline = baseline or next(iter(ratings))
    untested = {**analysis, "adjust": None, "margin": None} if len(ratings) > 1 else analysis
    tables: list[Table] = []

    def add(result: Estimate, treatment: str, **columns: str) -> None:
        table = result.to_table(_shown(treatment)).with_columns(**columns)
        # Without a column of findings, the one label would only repeat the overall value.
        rows = table.rows if inputs.get("labels") else table.rows[-1:]
        settings = {name: own for name, own in table.settings.items() if name != "uncertain"}
        tables.append(Table(rows, settings, table.notes))  # the truth is 0 or 1

    with collected_warnings() as warned:
        for name, keywords in metrics.items():
            scores = _scores(y_true, ratings, name, {**inputs, **keywords})
            panels = {treatment: own for treatment, own in scores.items() if len(own) > 1}
            arms = {
                treatment: panels.get(treatment) or next(iter(own.values()))
                for treatment, own in scores.items()
            }
            for treatment, own in scores.items():
                for reader, score in own.items():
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
    name: str,
    keywords: Mapping[str, Any],
) -> dict[str, dict[str, Score]]:
    metric = metrics_of("classification")[name]
    if metric.needs == "decisions":
        _check_cut(ratings, name, keywords.get("threshold"))
        keywords = {**keywords, "cut_as_given": True}  # ratings have a scale of their own
    return {
        treatment: {reader: metric(y_true, given, **keywords) for reader, given in arm.items()}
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
    elif beyond := [arm for arm, own in values.items() if not own[0] < cut <= own[-1]]:
        raise InputError(
            f"{option('threshold', cut)} puts all the ratings of {listing(beyond)} on one side. "
            "Choose another, or write decisions (0 or 1) in the file."
        )

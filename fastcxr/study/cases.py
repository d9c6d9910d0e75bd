"""What happened in each case: the lines of a command's `--per-row` file."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import starmap
from typing import NamedTuple

import numpy as np

from fastcxr._runtime.types import Array, Ints
from fastcxr.classification.decisions.confusion import FN, FP, Confusion
from fastcxr.data.rows import Rows
from fastcxr.detection.free_response import Froc
from fastcxr.detection.matcher.matches import LabelMatches, MatchedMeasure
from fastcxr.results.score import Score
from fastcxr.stats.engine.sums import RowSums


class Coded(NamedTuple):
    """A column of few distinct values. A code past the last name is a blank."""

    codes: Array
    names: Sequence[str | int]


class Cases(NamedTuple):
    """Values for some of a score's rows and labels. NaN is a blank."""

    rows: Rows
    row: Ints
    label: Coded | None
    columns: Mapping[str, Array | Coded]


# The columns that say whose the cases are, such as the model, and the cases.
ModelCases = tuple[Mapping[str, str], Sequence[Cases]]


def of_models(scores: Mapping[str, Sequence[Score]]) -> Iterator[ModelCases]:
    return (({"model": model}, of_scores(of_model)) for model, of_model in scores.items())


def of_scores(scores: Sequence[Score]) -> list[Cases]:
    """From each score that has something to say of a single case."""
    matched = {score.metric for score in scores if isinstance(score._measure, MatchedMeasure)}
    found = []
    for score in scores:
        if isinstance(measure := score._measure, RowSums):
            found.append(_values(score, measure))
        elif isinstance(measure, MatchedMeasure):
            found.append(_boxes(score, measure, f"{score.metric} " * (len(matched) > 1)))
        elif isinstance(measure, Confusion):
            found.append(_wrong_findings(score, measure))
    return found


def _labels(score: Score, codes: Array | None) -> Coded | None:
    return None if codes is None or not score.labels else Coded(codes, score.labels)


def _values(score: Score, sums: RowSums) -> Cases:
    """The metric of each case alone. A case may have several entries, such as phrases."""
    n_entries, n_labels = len(sums.statistics), max(sums.n_labels, 1)
    row = np.arange(n_entries) if sums.row is None else sums.row.astype(np.int64)
    label = np.zeros(n_entries, int) if sums.label is None else sums.label
    kept = label >= 0
    cases, case = np.unique((row * n_labels + label)[kept], return_inverse=True)
    row, totals = cases // n_labels, np.zeros((len(cases), sums.statistics.shape[1]))
    np.add.at(totals, case, sums.statistics[kept])
    values = score.per_report[row] if hasattr(score, "per_report") else sums.value(totals)
    if score._rows.used is not None:
        values = np.where(score._rows.used[row], values, np.nan)
    name = score.metric + (f"@{score.settings['at']:g}" if "at" in score.settings else "")
    return Cases(score._rows, row, _labels(score, cases % n_labels), {name: values})


def _boxes(score: Score, measure: MatchedMeasure, prefix: str) -> Cases:
    """Each image and label that has a box, matched at the lowest of the score's IoU thresholds."""
    if isinstance(measure, Froc):  # whose thresholds are rates of false positives
        level, iou = 0, score.settings.get("iou_threshold")
    else:
        iou, level = min(zip(measure.thresholds, measure.chosen, strict=True))
    n_labels, at = len(measure.matched.by_label), f"@{iou:g}" if iou else ""

    def of_label(label: int, matches: LabelMatches) -> tuple[Array, ...]:
        """The case of each true and each predicted box, and the latter's outcome and score."""
        is_hit, is_ignored = np.zeros((2, len(matches.row)), bool)
        is_hit[matches.event] = matches.hit >> level & 1
        is_ignored[matches.event] = matches.ignored >> level & 1
        rows = matches.true_row, matches.row
        keys = (row.astype(np.int64) * n_labels + label for row in rows)
        return (
            *keys,
            is_hit & ~is_ignored,
            ~is_hit & ~is_ignored,
            measure.matched.score[matches.box],
        )

    parts = zip(*starmap(of_label, enumerate(measure.matched.by_label)), strict=True)
    true_key, found_key, is_hit, is_false, scores = map(np.concatenate, parts)
    cases, case = np.unique(np.concatenate([true_key, found_key]), return_inverse=True)
    true_case, found_case = np.split(case, [len(true_key)])
    true, predicted, hits, false = (
        np.bincount(counted, minlength=len(cases))
        for counted in (true_case, found_case, found_case[is_hit], found_case[is_false])
    )
    top_hit, top_false = np.full((2, len(cases)), np.nan)
    np.fmax.at(top_hit, found_case[is_hit], scores[is_hit])
    np.fmax.at(top_false, found_case[is_false], scores[is_false])
    row, label = np.divmod(cases, n_labels)
    columns = {"true_boxes": true, "predicted_boxes": predicted}
    columns |= {f"hits{at}": hits, f"missed{at}": true - hits, f"false_boxes{at}": false}
    columns |= {f"top_hit_score{at}": top_hit, f"top_false_score{at}": top_false}
    named = {prefix + name: values for name, values in columns.items()}
    return Cases(score._rows, row, _labels(score, label), named)


def _wrong_findings(score: Score, measure: Confusion) -> Cases:
    """The findings that each report has and should not, and those that it lacks."""
    outcomes = measure.columns.truth.T * 2 + measure.columns.scores.T
    names, row = np.array(score.labels), np.arange(len(outcomes))
    row = row if score._rows.used is None else row[score._rows.used]
    columns = {
        name: np.array(
            ["; ".join(names[has_outcome]) for has_outcome in outcomes[row] == outcome], str
        )
        for name, outcome in (("false_findings", FP), ("missed_findings", FN))
    }
    return Cases(score._rows, row, None, columns)

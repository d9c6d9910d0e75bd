"""What happened in each case: the lines of a command's `--per-row` file."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.errors import collected_warnings
from fastcxr._runtime.types import Array, Ints
from fastcxr.classification.confusion import FN, FP, Confusion
from fastcxr.classification.inputs import prepare
from fastcxr.data.rows import Rows
from fastcxr.detection.free_response import Froc
from fastcxr.detection.matching import LabelMatches, MatchedMeasure
from fastcxr.localization.overlap import Overlap
from fastcxr.results.score import Score
from fastcxr.stats.sums import RowSums
from fastcxr.study.classifiers import Classifiers
from fastcxr.study.localizers import LocalizationStudy

_OUTCOMES = ("TN", "FP", "FN", "TP")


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
    return (({"model": model}, of_scores(own)) for model, own in scores.items())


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
    if isinstance(measure, Froc):  # whose own thresholds are rates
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
        name: np.array(["; ".join(names[own]) for own in outcomes[row] == outcome], str)
        for name, outcome in (("false_findings", FP), ("missed_findings", FN))
    }
    return Cases(score._rows, row, None, columns)


def of_localizers(
    study: LocalizationStudy, scored: Iterable[tuple[Mapping[str, str], Mapping[str, list[Score]]]]
) -> Iterator[ModelCases]:
    """At each cut of the maps, each true region's overlap and its value in each score."""
    for cut, scores in scored:
        for model, own in scores.items():
            overlap = study._overlaps.get(model)
            if overlap is not None and overlap.thresholds and cut:
                (text,) = cut.values()
                overlap = overlap.at(next(t for t in overlap.thresholds if f"{t:g}" == text))
            is_single = overlap is not None and len(overlap.thresholds) < 2
            regions = [_regions(overlap)] if overlap is not None and is_single else []
            yield {"model": model, **cut}, [*regions, *of_scores(own)]


def _regions(overlap: Overlap) -> Cases:
    measures = ("image", "iou", "iobb", "dice", "true_area", "predicted_area", "intersection")
    columns = {name: own for name in measures if (own := getattr(overlap, name)) is not None}
    row = np.arange(len(overlap))
    label = None if overlap.label is None else Coded(row, overlap.label.astype(str).tolist())
    return Cases(overlap._rows.rows, row, label, columns)


def of_classifiers(models: Classifiers) -> Iterator[ModelCases]:
    """Each image and label: the truth as it was scored, the prediction and any decision."""
    labels, given = models._options["labels"], models._y_true
    rows, by_region = Rows(len(given), np.asarray(models._ids)), given.ndim == 3
    first = next(iter(models._y_score.values()))
    # No model has a score for a region that is absent.
    cell = np.flatnonzero(~np.isnan(first)) if by_region else slice(None)
    place, label = np.divmod(np.arange(given.size)[cell], len(labels))
    row, region = np.divmod(place, given.shape[1]) if by_region else (place, None)
    with collected_warnings():  # the scores have given them already
        truth = _scored_truth(given.reshape(-1, len(labels)), models._options).ravel()[cell]
    for model, scores in models._y_score.items():
        columns: dict[str, Array | Coded] = {} if region is None else {"region": region}
        columns |= {"truth": Coded(truth, (0, 1)), "score": scores.ravel()[cell]}
        if not by_region and models.has_decisions(model):
            with collected_warnings():
                confusion = models.score(model, "ppv", {})._measure
            assert isinstance(confusion, Confusion)
            decision = confusion.columns.scores.T.ravel()
            columns["decision"] = Coded(decision, (0, 1))
            columns["outcome"] = Coded(truth * 2 + decision, _OUTCOMES)
        yield {"model": model}, [Cases(rows, row, Coded(label, labels), columns)]


def _scored_truth(given: Array, options: Mapping[str, Any]) -> Array:
    """(rows, labels), after the rules for uncertain and blank labels."""
    rules: dict[str, Any] = {name: options[name] or "drop" for name in ("uncertain", "missing")}
    return prepare(given, np.zeros(given.shape, np.float32), **rules).columns.truth.T

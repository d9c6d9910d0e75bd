"""What a report draws of a detector: precision against recall, and its best and worst cases."""

from typing import NamedTuple

import numpy as np

from fastcxr._runtime.types import Array, Bools, Floats
from fastcxr.detection.inputs.prepared_boxes import PreparedBoxes
from fastcxr.detection.matcher.matches import LabelMatches, MatchedMeasure, match, requiring_scores
from fastcxr.detection.protocols import DetectionProtocol
from fastcxr.results.score import Score


class PrecisionSteps(NamedTuple):
    label: str
    recall: Floats
    precision: Floats  # the highest at that recall or beyond, as AP takes it
    average_precision: float


def shown_iou(thresholds: tuple[float, ...]) -> float:
    """One of a score's thresholds: 0.5, or the nearest."""
    return min(thresholds, key=lambda threshold: abs(threshold - 0.5))


def precision_steps(score: Score) -> list[PrecisionSteps]:
    """Each label's curve at `shown_iou`, from a score of `mean_average_precision`."""
    at_one = score.at(shown_iou(score.thresholds))
    measure = at_one._measure
    assert isinstance(measure, MatchedMeasure)
    names, values = (
        score.labels or ("All boxes",),
        at_one.per_label if score.labels else [at_one.value],
    )
    curves = []
    for name, matches, value in zip(names, measure.matched.by_label, values, strict=True):
        hit, ignored = _outcomes(matches, measure.chosen[0])
        if len(matches.true_row):
            tried = np.flatnonzero(hit[~ignored]) + 1
            found = np.arange(len(tried)) + 1
            precision = np.maximum.accumulate((found / tried)[::-1])[::-1]
            recall = np.append(0, found / len(matches.true_row))
            curves.append(
                PrecisionSteps(name, recall, np.append(precision.max(initial=0), precision), value)
            )
    return curves


def _outcomes(matches: LabelMatches, level: int) -> tuple[Bools, Bools]:
    hit, ignored = np.zeros((2, len(matches.box)), bool)
    hit[matches.event], ignored[matches.event] = (
        masks >> level & 1 for masks in (matches.hit, matches.ignored)
    )
    return hit, ignored


class BoxCase(NamedTuple):
    """The boxes of one image and label or phrase, on the image."""

    image: str
    label: str | None
    query: str | None
    image_size: tuple[float, float] | None
    true_boxes: Floats
    predicted_boxes: Floats
    hits: int


class BoxCases:
    """The predictions at or above `cut`, the score at which F1 over all boxes is highest."""

    def __init__(self, prepared: PreparedBoxes, iou_threshold: float) -> None:
        self._queries, self._normalized = (
            prepared.truth.boxes.query,
            prepared.truth.boxes.normalized,
        )
        self._prepared = prepared = requiring_scores(prepared, ranked=False)
        matched = match(prepared, DetectionProtocol(iou_thresholds=(iou_threshold,)), None)
        pooled = matched.pooled()
        hit, score = _outcomes(pooled, 0)[0], matched.score[pooled.box]
        f1 = np.cumsum(hit) / (np.arange(len(hit)) + 1 + len(pooled.true_row))
        last_of_tie = np.append(score[1:] != score[:-1], True)[: len(score)]
        kept = int(np.argmax(np.where(last_of_tie, f1, -1))) + 1 if len(score) else 0
        self.cut, self._box = float(score[kept - 1]) if kept else 0.0, pooled.box[:kept]
        true, found = (
            side.sample.astype(np.int64) * prepared.n_classes + side.label
            for side in (prepared.truth, prepared.predicted)
        )
        self._keys, case = np.unique(np.append(true, found[self._box]), return_inverse=True)
        self._of_true, self._of_found = np.split(case, [len(true)])
        self._hits = np.bincount(self._of_found, hit[:kept], len(self._keys))
        boxes = np.bincount(case)
        # By F1, and then by the number of mistakes, or of hits.
        self.rising: Array = np.lexsort((4 * self._hits - boxes, self._hits / boxes))

    def __getitem__(self, case: int) -> BoxCase:
        prepared, true = self._prepared, self._of_true == case
        sample, label = divmod(int(self._keys[case]), prepared.n_classes)
        found = np.zeros(len(prepared.predicted.boxes), bool)
        found[self._box[self._of_found == case]] = True
        size = (1.0, 1.0) if self._normalized else None
        if prepared.image_size is not None:
            side = prepared.truth.only(true) if true.any() else prepared.predicted.only(found)
            height, width = prepared.sizes_of(side)[0].tolist()
            size = height, width
        has_phrase = prepared.grounded and self._queries is not None and true.any()
        return BoxCase(
            str(prepared.images[prepared.row[sample]]),
            prepared.labels[label] if prepared.labels else None,
            str(np.asarray(self._queries)[true][0]) if has_phrase else None,
            size,
            prepared.truth.boxes.xyxy[true],
            prepared.predicted.boxes.xyxy[found],
            int(self._hits[case]),
        )

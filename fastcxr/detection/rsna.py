"""The score of the RSNA Pneumonia Detection Challenge."""

import numpy as np

from fastcxr._runtime.types import Array, ArrayLike, Ints
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.frame import Frame
from fastcxr.data.metrics import fraction, metric
from fastcxr.detection.inputs.mistakes import noting_misnamed
from fastcxr.detection.inputs.other_libraries import BoxesLike
from fastcxr.detection.inputs.prepared_boxes import ImageSize
from fastcxr.detection.inputs.preparing import prepare
from fastcxr.detection.matcher.matches import match, mean_of_ratios, requiring_scores
from fastcxr.detection.protocols import DetectionProtocol
from fastcxr.detection.wording import BOXES, PROTOCOL_WORDS
from fastcxr.results.score import Score
from fastcxr.stats.engine.measure import ratio

_RULES = DetectionProtocol(iou_thresholds=(0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75), strict=True)

RSNA_SCORE = fraction("rsna_score", "RSNA score", words=PROTOCOL_WORDS)


@metric(RSNA_SCORE)
@with_parameters(BOXES)
def rsna_score(
    truth: BoxesLike,
    predicted: BoxesLike,
    *,
    images: ArrayLike = None,
    labels: ArrayLike = None,
    image_size: ImageSize | None = None,
    frame: Frame | None = None,
    n_threads: int | None = None,
) -> Score:
    """TP / (TP + FP + FN) of each image, averaged over IoU > 0.40, 0.45, ... 0.75 and images.

    This is the score of the RSNA Pneumonia Detection Challenge of 2018. An image with neither a
    true nor a predicted box is left out of the mean. With several labels each is scored so, and
    they are averaged.

    Returns
    -------
    Score
        Its rows are images. `score.at(0.5)` is the score at one IoU threshold.

    Examples
    --------
    >>> from fastcxr import Boxes
    >>> truth = Boxes([[0, 0, 10, 10]], format="xywh", image="a")
    >>> found = Boxes([[0, 0, 10, 6]], format="xywh", image="a", score=0.9)
    >>> rsna_score(truth, found, images=["a", "b"]).value
    0.5
    """
    prepared = requiring_scores(
        prepare(truth, predicted, images, labels, image_size, frame), ranked=False
    )
    levels, n_rows = tuple(_RULES.iou_thresholds), len(prepared.images)
    matched, entries = match(prepared, _RULES, n_threads), []
    prepared = noting_misnamed(prepared, matched)
    for label, matches in enumerate(matched.by_label):
        n_true, n_found = (
            np.bincount(rows, minlength=n_rows) for rows in (matches.true_row, matches.row)
        )
        rows = np.flatnonzero(n_true + n_found)
        hits, ignored = (
            _count_bits(masks, matches.row.take(matches.event), n_rows).take(rows, axis=0)
            for masks in (matches.hit, matches.ignored)
        )
        outcomes = (n_true + n_found)[rows, None] - hits - ignored
        parts = np.stack([ratio(hits, outcomes, 0.0), outcomes > 0], axis=1)
        entries.append((rows, np.full(len(rows), label), parts, n_true[rows], n_found[rows]))
    row, codes, parts, n_true, n_found = map(np.concatenate, zip(*entries, strict=True))
    if empty := n_rows - np.count_nonzero(np.bincount(row)):
        prepared = prepared.noting(
            f"{empty:,} of the {n_rows:,} images have neither a true nor a predicted box, and are "
            "left out of the mean.",
            "left_out",
        )
    tallies = {"true_boxes": n_true, "predicted_boxes": n_found}
    measure = mean_of_ratios(row, codes, parts, levels, len(prepared.labels), "macro", tallies)
    return prepared.score(RSNA_SCORE, measure, "macro", iou_thresholds=levels, strict=True)


def _count_bits(masks: Array, row: Array, n_rows: int) -> Ints:
    """(rows, 8): how many of a row's masks have the bit of each of the eight thresholds."""
    bits = np.flatnonzero(np.unpackbits(masks.astype(np.uint8), bitorder="little").view(bool))
    return np.bincount(row.take(bits >> 3) * 8 + (bits & 7), minlength=8 * n_rows).reshape(-1, 8)

"""From predicted boxes to overlaps."""

from typing import Any, Literal, get_args

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, listing
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, ArrayLike, Ints
from fastcxr.data.boxes import Boxes
from fastcxr.data.crowding import in_steps
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.frame import Frame, as_frame, frame_settings, pixel_windows, view
from fastcxr.data.image_sizes import CORNER, IMAGE_SIZE, IN_FRACTIONS, MANY_BOXES
from fastcxr.localization import _region_kernels
from fastcxr.localization.box_groups import BoxGroups, meet
from fastcxr.localization.candidates import Candidates
from fastcxr.localization.corners import PixelRule
from fastcxr.localization.laying import size_settings, unlabelled_doubt
from fastcxr.localization.masks import Masks
from fastcxr.localization.overlap import Overlap
from fastcxr.localization.parameters import TRUTH
from fastcxr.localization.protocols import rules_of
from fastcxr.localization.regions import Regions, box_areas
from fastcxr.localization.scoring import ScoredRows
from fastcxr.localization.truth import Truth, TruthUnit, column_of, fitted, is_box_file
from fastcxr.localization.unlisted import MissingTruth, Unlisted, check_missing_truth

CandidateRule = Literal["best", "top_score", "largest", "enclosing", "union"]


@with_parameters(TRUTH)
def box_overlap(
    truth: Boxes | Masks | ArrayLike,
    predicted: Boxes,
    *,
    candidates: CandidateRule | None = None,
    protocol: Literal["wang"] | None = None,
    image_size: ArrayLike = None,
    frame: Frame | None = None,
    pixel_rule: PixelRule = "continuous",
    truth_unit: TruthUnit = "each",
    missing_predictions: Literal["empty"] | None = None,
    missing_truth: MissingTruth = "raise",
) -> Overlap:
    """Compare predicted boxes with the truth. A row without a prediction scores 0.

    Parameters
    ----------
    predicted : Boxes
        They are paired with the truth by `image`, and by `label` and `query` if both have them.
        Without image ids, box i goes with row i.
    candidates : {"top_score", "largest", "enclosing", "union", "best"}, optional
        Needed if a row has several predicted boxes: take the most confident, the largest (on a
        tie, the first), the box around them all, their union, or the one that overlaps most.
        "best" looks at the truth, so it rewards guessing; report `false_positives` beside it.
    protocol : {"wang"}, optional
        The best candidate counts, and a hit must be strictly above T.
    image_size : int, (height, width), mapping or array-like of shape (true boxes, 2), optional
        Clips the boxes. Needed with `frame`, or if only one side is normalized.
    missing_predictions : {"empty"}, optional
        Needed if each side has a label that the other lacks, to say that they are not one finding.

    Returns
    -------
    Overlap
        The areas of each row, whose methods give the metrics.

    Examples
    --------
    >>> truth = Boxes([[0, 0, 10, 10]], format="xyxy")
    >>> box_overlap(truth, Boxes([[0, 0, 10, 5]], format="xyxy")).iou.tolist()
    [0.5]
    """
    paper = rules_of(protocol, ["wang"])
    check_choice("missing_predictions", missing_predictions, ("empty", None))
    check_missing_truth(missing_truth)
    offered = ("best",) if protocol else get_args(CandidateRule)
    check_choice("candidates", candidates, (*offered, None))
    check_choice("pixel_rule", pixel_rule, get_args(PixelRule))
    predicted = predicted.boxes if is_box_file(predicted) else predicted  # type: ignore[attr-defined]
    if not isinstance(predicted, Boxes):
        raise InputError(f"predicted is a {type(predicted).__name__}. Pass fx.Boxes(..., format=).")
    if is_box_file(truth) and declares_labels(truth, predicted):
        missing_predictions = "empty"
    unlisted, doubt = Unlisted.of(truth, predicted.image, predicted.label), None
    if missing_truth == "empty" and isinstance(truth, Masks):
        truth = unlisted.added_to(truth, image_size)
    elif missing_truth == "raise" and "box" in paper.false_regions:
        doubt = unlisted.doubt("box", lambda _: True)
    rows, rule = Truth(truth, truth_unit), "best" if protocol else candidates
    sizes, frame = rows.sizes(image_size), as_frame(frame)
    groups, notes = meet(rows, predicted, missing_predictions)
    found, box_sizes = predicted[groups.box], None if sizes is None else sizes[groups.a_row]
    if sizes is None:
        _check_same_frame(rows, found, pixel_rule, frame)
    placed, tallies = rows.place(sizes, pixel_rule), {}
    if sizes is not None and frame != Frame():
        found = frame.to_image(found, box_sizes)
        in_pixels = placed.regions.rects.dtype.kind == "i"
        windows = pixel_windows(frame, sizes) if in_pixels else view(frame, sizes)[0]
        placed, tallies["cropped"] = placed.seen_through(windows, frame)
    corners, _ = fitted(found, box_sizes, pixel_rule, "predicted box")
    if rule is None and (several := np.diff(groups.spans)[:, 0] > 1).any():
        raise InputError(
            f"{rows.describe('true region', int(np.argmax(several)))} has several predicted boxes. "
            f"Say which counts, with {option('candidates')}: {listing(get_args(CandidateRule))}."
        )
    if rule == "top_score" and predicted.score is None:
        raise InputError(
            f"{option('candidates', rule)} needs predicted boxes with {column_of('score')}."
        )
    settings = {"protocol": protocol, "prediction": "box", "candidates": rule}
    settings |= size_settings(sizes, pixel_rule) | frame_settings(frame)
    chosen = _choose(rule, groups, corners, found.score, placed.regions)
    if len(predicted) and predicted.image is not None and predicted.label is None:
        doubt = doubt or unlabelled_doubt(rows, placed, "box")
    return Overlap(ScoredRows(rows, placed, settings, tallies, notes, doubt), [chosen])


def declares_labels(file: Any, predicted: Boxes) -> bool:
    """Whether a file of true boxes knows every predicted label, so that none is misspelt."""
    labels = () if predicted.label is None else np.unique(predicted.label).astype(str).tolist()
    return set(labels) <= set(file.labels)


def _check_same_frame(truth: Truth, predicted: Boxes, rule: PixelRule, frame: Frame) -> None:
    """Without an image size, the two sides can only be compared with each other."""
    assert isinstance(truth.items, Boxes)
    if frame != Frame():
        raise InputError(f"The model's frame needs the whole image's size. Pass {IMAGE_SIZE}.")
    normalized = truth.items.normalized
    if (len(predicted) and predicted.normalized != normalized) or (
        normalized and rule != "continuous"
    ):
        raise InputError(f"Normalized boxes meet pixels only through the image. Pass {IMAGE_SIZE}.")
    if not len(predicted) or normalized:
        return
    reach = [float(boxes.xyxy.max()) for boxes in (truth.items, predicted)]
    many = (
        min(len(np.unique(boxes.coords, axis=0)) for boxes in (truth.items, predicted))
        >= MANY_BOXES
    )
    if (many and min(reach) <= CORNER * max(reach)) or (min(reach) <= 1.01 and max(reach) > 32):
        resized = option("frame", python="frame=fx.Frame(resize=...)", flag="--resize")
        raise InputError(
            f"{truth.describe('true box', 0)} and the others reach to {reach[0]:g}, and the "
            f"predicted boxes to {reach[1]:g}: they belong to different frames. Pass {IMAGE_SIZE}, "
            f"with {resized} for a resized image or {IN_FRACTIONS} for fractions."
        )


def _choose(
    rule: str | None, groups: BoxGroups, corners: Array, score: Array | None, truth: Regions
) -> Candidates:
    rows = np.flatnonzero(np.diff(groups.spans)[:, 0])
    if rule == "best":
        row, box = _best_pairs(rows, groups, corners, truth)
        return Candidates.of_boxes(row, corners[box], box, groups.spans[row, 0], truth)
    firsts, of_box = np.unique(groups.spans[groups.a_row, 0], return_inverse=True)
    of_row = np.searchsorted(firsts, groups.spans[rows, 0])
    if rule == "union":
        unions = Regions.of_boxes(corners).merged(of_box, len(firsts))
        return Candidates.of_masks(rows, truth.shared(rows, unions, of_row), unions.areas()[of_row])
    if rule == "enclosing" and len(rows):
        ends = (
            np.minimum.reduceat(corners[:, :2], firsts),
            np.maximum.reduceat(corners[:, 2:], firsts),
        )
        boxes = np.hstack(ends)
    else:
        merit = box_areas(corners) if rule == "largest" or score is None else score
        boxes = corners[np.lexsort((-merit, of_box))[firsts]]
    return Candidates.of_boxes(rows, boxes[of_row], of_row, of_row, truth)


def _best_pairs(rows: Ints, groups: BoxGroups, corners: Array, truth: Regions) -> tuple[Ints, Ints]:
    """The pairs of a row and a box that are the best of either, by IoU or by IoBB."""
    for_rows, for_boxes = np.zeros((truth.n, 2), np.int64), np.zeros((len(corners), 2), np.int64)
    of_rows, of_boxes = np.full(for_rows.shape, -1.0), np.full(for_boxes.shape, -1.0)
    areas, boxes = truth.areas(), np.ascontiguousarray(corners)
    for part in in_steps((np.diff(groups.spans)[:, 0] * (1 + np.diff(truth.starts)))[rows]):
        _region_kernels.best_pairs(
            rows[part],
            truth.rects,
            truth.starts,
            areas,
            groups.spans,
            boxes,
            for_rows,
            for_boxes,
            of_rows,
            of_boxes,
        )
    row = np.concatenate([np.repeat(rows, 2), for_boxes.ravel()])
    box = np.concatenate([for_rows[rows].ravel(), np.repeat(np.arange(len(corners)), 2)])
    return np.divmod(np.unique(row * len(corners) + box), max(len(corners), 1))

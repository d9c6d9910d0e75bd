"""`box_overlap`: match predicted boxes with the truth, and measure the area that they share."""

from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, listing
from fastcxr._runtime.ids import encode, locate
from fastcxr._runtime.jit import kernel
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.sorting import stable_order
from fastcxr._runtime.types import Array, ArrayLike, Floats, Ints
from fastcxr.data.boxes import Boxes, IdColumn, id_column
from fastcxr.data.crowding import check_crowding, in_steps
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.frame import Frame, as_frame, frame_settings, pixel_windows, view
from fastcxr.data.image_sizes import IMAGE_SIZE, check_same_scale
from fastcxr.localization.inputs.masks import Masks
from fastcxr.localization.inputs.matching import (
    MissingTruth,
    UnlistedPredictions,
    check_missing_truth,
    label_mismatch,
)
from fastcxr.localization.inputs.names import column_of, spelled_like
from fastcxr.localization.inputs.regions import Regions, are_consecutive, box_areas, shared_area
from fastcxr.localization.inputs.truth import (
    PixelRule,
    Truth,
    TruthUnit,
    clipped_corners,
    is_box_file,
)
from fastcxr.localization.maps.alignment import size_settings, unlabelled_ambiguity
from fastcxr.localization.metrics.candidates import Candidates
from fastcxr.localization.metrics.overlap import Overlap
from fastcxr.localization.metrics.scoring import ScoredRows
from fastcxr.localization.protocols import rules_of
from fastcxr.localization.wording import TRUTH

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
    protocol_rules = rules_of(protocol, ["wang"])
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
    ambiguity = None
    if isinstance(truth, Masks):
        unlisted = UnlistedPredictions.of(truth, predicted.image, predicted.label)
        if missing_truth == "empty":
            truth = unlisted.added_to(truth, image_size)
        elif missing_truth == "raise" and "box" in protocol_rules.false_regions:
            ambiguity = unlisted.ambiguity("box", lambda _: True)
    rows = Truth(truth, truth_unit)
    rule = "best" if protocol else candidates
    sizes = rows.sizes(image_size)
    frame = as_frame(frame)
    groups, notes = match_boxes(rows, predicted, missing_predictions)
    is_in_order = len(groups.box) == len(predicted) and are_consecutive(groups.box)
    found = predicted if is_in_order else predicted[groups.box]
    box_sizes = None if sizes is None else groups.by_box(sizes)
    if sizes is None:
        _check_same_frame(rows, found, pixel_rule, frame)
    placed = rows.place(sizes, pixel_rule)
    tallies = {}
    if sizes is not None and frame != Frame():
        found = frame.to_image(found, box_sizes)
        in_pixels = placed.regions.rects.dtype.kind == "i"
        windows = pixel_windows(frame, sizes) if in_pixels else view(frame, sizes)[0]
        placed, tallies["cropped"] = placed.seen_through(windows, frame)
    corners, _ = clipped_corners(found, box_sizes, pixel_rule, "predicted box")
    if rule is None and (several := groups.n_boxes > 1).any():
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
    if len(predicted) and id_column(predicted, "image") and not id_column(predicted, "label"):
        ambiguity = ambiguity or unlabelled_ambiguity(rows, placed, "box")
    return Overlap(ScoredRows(rows, placed, settings, tallies, notes, ambiguity), [chosen])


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
        raise InputError(f"Boxes in fractions need the size of their image. Pass {IMAGE_SIZE}.")
    if len(predicted):
        check_same_scale(truth.items, predicted)


class BoxGroups(NamedTuple):
    """Rows of one image, label and phrase share their boxes. The pairs are never listed."""

    box: Ints  # the predicted boxes that belong to any row, group by group
    starts: Ints  # (groups + 1,): each group's part of `box`
    of_row: Ints  # each row's group
    n_boxes: Ints  # for each row

    @classmethod
    def of(cls, of_rows: Ints, of_boxes: Ints, n_groups: int) -> "BoxGroups":
        """From the group of each row and of each predicted box, which is -1 if it has none."""
        ends = np.bincount(of_boxes + 1, minlength=n_groups + 1).cumsum()
        box = stable_order(of_boxes + 1)[ends[0] :].astype(np.int64)
        return cls(box, ends - ends[0], of_rows, (ends[1:] - ends[:-1]).take(of_rows))

    @classmethod
    def in_pairs(cls, n_rows: int) -> "BoxGroups":
        """Box i goes with row i."""
        starts = np.arange(n_rows + 1)
        return cls(starts[:-1], starts, starts[:-1], np.ones(n_rows, np.int64))

    @property
    def of_box(self) -> Ints:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def by_box(self, by_row: Array) -> Array:
        """For each of `box`, the value of its group's first row."""
        first_row = np.full(len(self.starts) - 1, len(by_row))
        np.minimum.at(first_row, self.of_row, np.arange(len(by_row)))
        return by_row.take(first_row.take(self.of_box), axis=0)


class SharedIds(NamedTuple):
    """The images, labels or phrases of both sides."""

    true: IdColumn
    predicted: IdColumn
    found: Ints  # the position of each distinct predicted id among the true ones, or -1

    @classmethod
    def of(cls, true: IdColumn, predicted: IdColumn) -> "SharedIds":
        ours, theirs = true.distinct, predicted.distinct
        is_alike = ours.dtype == theirs.dtype and np.array_equal(ours.view("u4"), theirs.view("u4"))
        return cls(true, predicted, np.arange(len(ours)) if is_alike else locate(theirs, ours))


def match_boxes(
    truth: Truth, predicted: Boxes, missing: str | None
) -> tuple[BoxGroups, list[Message]]:
    if not len(predicted):
        return BoxGroups.of(np.arange(truth.n), np.empty(0, np.int64), truth.n), []
    shared = {}
    notes: list[Message] = []
    for name in ("image", "label", "query"):
        if (true := truth.id_column(name)) and (given := id_column(predicted, name)):
            if name == "label":
                spelled, notes = spelled_like(given.distinct, true.distinct)
                given = given._replace(distinct=spelled)
            shared[name] = SharedIds.of(true, given)
    if "image" not in shared:
        same = len(predicted) == truth.n and all(
            (ids.found.take(ids.predicted.codes) == ids.true.codes).all() for ids in shared.values()
        )
        if not same:
            raise InputError(
                f"Without image ids on both sides, the {len(predicted):,} predicted boxes must go "
                f"one by one, label for label, with the {truth.n:,} rows of the truth. Give both "
                f"{column_of('image')}."
            )
        return BoxGroups.in_pairs(truth.n), notes
    groups = _grouped(*shared.values())
    images = shared["image"].true
    n_true = np.bincount(groups.of_row.take(truth.row_of_item)).take(groups.of_row)
    check_crowding(n_true, groups.n_boxes, lambda row: images.distinct[images.codes[row]])
    notes += _check_names(shared, missing)
    if unused := len(predicted) - len(groups.box):
        some = f"{unused:,} of {len(predicted):,} predicted boxes"
        note = f"Not scored: {some}, as no scored region has their {' and '.join(shared)}."
        notes.append(Message(note, "left_out"))
    if "label" not in shared and truth.label is not None:
        notes.append(
            Message(
                "The predicted boxes have no labels, so each counts for every label of its image."
            )
        )
    return groups, notes


def _grouped(images: SharedIds, *others: SharedIds) -> BoxGroups:
    of_rows, of_boxes = images.true.codes, images.found.take(images.predicted.codes)
    n_groups = len(images.true.distinct)
    for true, predicted, found in others:
        n_ids, codes = len(true.distinct), found.take(predicted.codes)
        of_boxes = np.where((of_boxes < 0) | (codes < 0), -1, of_boxes * n_ids + codes)
        if n_ids > 1:
            keys, of_rows = encode(of_rows.astype(np.int64) * n_ids + true.codes)
            at = keys.searchsorted(of_boxes)
            of_boxes = np.where(keys.take(at, mode="clip") == of_boxes, at, -1)
            n_groups = len(keys)
    return BoxGroups.of(of_rows, of_boxes, n_groups)


def _check_names(shared: dict[str, SharedIds], missing: str | None) -> list[Message]:
    """Catch two sides that spell their images, labels or phrases differently."""
    notes = []
    for name, ids in shared.items():
        true, predicted, is_true = ids.true.distinct, ids.predicted.distinct, ids.found >= 0
        if not (n_unmatched := len(true) - np.count_nonzero(is_true)):
            continue
        if name == "image" and n_unmatched < len(true):
            some = f"{n_unmatched:,} of {len(true):,} images"
            notes.append(Message(f"{some} have no predicted box at all, and score 0.", "missing"))
            continue
        unmatched, foreign = np.delete(true, ids.found[is_true]), predicted[~is_true]
        both = (
            f"The truth has the {name} {listing(np.sort(unmatched), 3)} and the prediction "
            f"{listing(np.sort(foreign), 3)}"
        )
        if name == "image":
            raise InputError(f"{both}, but none in common. Spell the ids alike.")
        if len(foreign) and missing is None and true.dtype.kind != "i":
            problem = (
                f"{both}, each without the other. Spell them alike if they are the same, and "
                f"otherwise pass {option('missing_predictions', 'empty')}."
            )
            if name == "label":
                problem = label_mismatch(np.sort(true), np.sort(predicted), "predicted box")
            raise InputError(problem, kind="unpredicted_label")
    return notes


def _choose(
    rule: str | None, groups: BoxGroups, corners: Array, score: Array | None, truth: Regions
) -> Candidates:
    rows = np.flatnonzero(groups.n_boxes > 0)
    if rule == "best":
        row, box = _best_pairs(rows, groups, corners, truth)
        return Candidates.of_boxes(row, corners.take(box, axis=0), box, groups.of_row[row], truth)
    group = groups.of_row.take(rows).astype(np.int64, copy=False)
    if rule == "union":
        unions = Regions.of_boxes(corners).merged(groups.of_box, len(groups.starts) - 1)
        return Candidates.of_masks(rows, truth.shared(rows, unions, group), unions.areas()[group])
    chosen = groups.starts.take(group)
    if groups.n_boxes.max() > 1:
        # The box of each group takes the place of its first.
        firsts = groups.starts[np.flatnonzero(np.diff(groups.starts))]
        boxes = np.empty_like(corners)
        if rule == "enclosing":
            boxes[firsts, :2] = np.minimum.reduceat(corners[:, :2], firsts)
            boxes[firsts, 2:] = np.maximum.reduceat(corners[:, 2:], firsts)
        else:
            priority = box_areas(corners) if rule == "largest" or score is None else score
            boxes[firsts] = corners.take(_first_greatest(priority, firsts), axis=0)
        corners = boxes
    is_each = len(chosen) == len(corners) and are_consecutive(chosen)
    boxes = corners if is_each else corners.take(chosen, axis=0)
    return Candidates.of_boxes(rows, boxes, group, group, truth)


def _first_greatest(values: Array, firsts: Ints) -> Ints:
    """Its position in each of the stretches that begin at `firsts`."""
    greatest = np.maximum.reduceat(values, firsts).repeat(np.diff(firsts, append=len(values)))
    ties = np.flatnonzero(values == greatest)
    return ties.take(ties.searchsorted(firsts))


def _best_pairs(rows: Ints, groups: BoxGroups, corners: Array, truth: Regions) -> tuple[Ints, Ints]:
    """The pairs of a row and a box that are the best of either, by IoU or by IoBB."""
    for_rows = np.zeros((truth.n, 2), np.int64)
    for_boxes = np.zeros((len(corners), 2), np.int64)
    of_rows, of_boxes = np.full(for_rows.shape, -1.0), np.full(for_boxes.shape, -1.0)
    areas = truth.areas()
    boxes = np.ascontiguousarray(corners)
    spans = groups.starts.take(groups.of_row[:, None] + np.arange(2))
    for part in in_steps((groups.n_boxes * (1 + np.diff(truth.starts)))[rows]):
        _find_best_pairs(
            rows[part],
            truth.rects,
            truth.starts,
            areas,
            spans,
            boxes,
            for_rows,
            for_boxes,
            of_rows,
            of_boxes,
        )
    row = np.concatenate([np.repeat(rows, 2), for_boxes.ravel()])
    box = np.concatenate([for_rows[rows].ravel(), np.repeat(np.arange(len(corners)), 2)])
    return np.divmod(np.unique(row * len(corners) + box), max(len(corners), 1))


@kernel(writes="for_rows for_boxes best_of_rows best_of_boxes")
def _find_best_pairs(
    rows: Ints,
    rects: Array,
    starts: Ints,
    true_area: Floats,
    spans: Ints,
    boxes: Array,
    for_rows: Ints,
    for_boxes: Ints,
    best_of_rows: Floats,
    best_of_boxes: Floats,
) -> None:
    """Hold each of `rows` against `boxes[spans[row, 0]:spans[row, 1]]`, and keep only the best.

    `for_rows` (rows, 2) gets each row's best box by IoU (on a tie, the larger) and by IoBB, and
    `for_boxes` (boxes, 2) each box's best row. The other two hold those ratios, and start at -1.
    """
    for row in rows:
        chosen_area = 0.0
        for b in range(spans[row, 0], spans[row, 1]):
            shared = 0.0
            for r in range(starts[row], starts[row + 1]):
                shared += shared_area(rects, r, boxes, b)
            area = shared_area(boxes, b, boxes, b)
            iou = shared / (area + true_area[row] - shared) if shared > 0 else 0.0
            iobb = shared / area if shared > 0 else 0.0
            if iou > best_of_rows[row, 0] or (iou == best_of_rows[row, 0] and area > chosen_area):
                for_rows[row, 0], best_of_rows[row, 0], chosen_area = b, iou, area
            if iobb > best_of_rows[row, 1]:
                for_rows[row, 1], best_of_rows[row, 1] = b, iobb
            if iou > best_of_boxes[b, 0]:
                for_boxes[b, 0], best_of_boxes[b, 0] = row, iou
            if iobb > best_of_boxes[b, 1]:
                for_boxes[b, 1], best_of_boxes[b, 1] = row, iobb

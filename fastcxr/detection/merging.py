"""Boxes against boxes without a metric: their pairwise IoU, and merging several radiologists'."""

from typing import Literal, NamedTuple

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, check_fraction, check_integer
from fastcxr._runtime.ids import encode
from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.messages import option
from fastcxr._runtime.sorting import lexical_order
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Ints
from fastcxr.data.boxes import Boxes, IdColumn, id_column, with_columns
from fastcxr.data.crowding import in_steps
from fastcxr.detection.matcher.iou import Box, Coords, overlap, pairwise_iou

SAME_FINDING = 0.4  # the IoU above which two radiologists' boxes mark one finding

_LARGEST_MATRIX = 1_000_000_000
_MOST_TO_MERGE = 20_000


def box_iou(first: Boxes, second: Boxes) -> Floats:
    """The IoU of every box in `first` with every box in `second`, whatever their images or labels.

    Parameters
    ----------
    first, second : Boxes
        Both in pixels, or both normalized.

    Returns
    -------
    numpy.ndarray
        Of shape (len(first), len(second)). Two empty boxes have an IoU of 0.

    Examples
    --------
    >>> box_iou(Boxes([[0, 0, 4, 4]], format="xyxy"), Boxes([[2, 0, 2, 4]], format="xywh"))
    array([[0.5]])
    """
    _require_boxes(first, second)
    if first.normalized != second.normalized:
        raise InputError("Only one set of boxes is normalized. Put both in pixels, or neither.")
    if len(first) * len(second) > _LARGEST_MATRIX:
        raise InputError(
            f"{len(first):,} x {len(second):,} boxes pass the limit of {_LARGEST_MATRIX:,} "
            "pairs. Compare them image by image."
        )
    iou = np.empty((len(first), len(second)))
    pairwise_iou(Coords.of(first), Coords.of(second), iou)
    return iou


def _require_boxes(*given: object) -> None:
    for boxes in given:
        if not isinstance(boxes, Boxes):
            raise InputError(
                f"A {type(boxes).__name__} does not show whether it holds corners or sizes. "
                "Pass fx.Boxes(coords, format=...)."
            )


def merge_boxes(
    boxes: Boxes,
    *,
    iou_threshold: float = SAME_FINDING,
    radiologist: ArrayLike = None,
    min_votes: int = 1,
    method: Literal["mean", "enclosing"] = "mean",
) -> Boxes:
    """One box for each finding that several radiologists drew on an image.

    Within an image, label and phrase, boxes are taken from the largest down. Each joins the
    cluster whose mean box it overlaps most, or else starts one, so their order does not matter.
    Scores and areas are not kept, and crowd boxes stay as they are.

    Parameters
    ----------
    boxes : Boxes
        Everyone's boxes.
    iou_threshold : float, default 0.4
        Joining a cluster needs an IoU above this.
    radiologist : array-like, optional
        Who drew each box, by default `boxes.radiologist`. No cluster takes two from one person.
    min_votes : int, default 1
        Clusters of fewer boxes are dropped. Their images stay in a score only through `images=`.
    method : {"mean", "enclosing"}, default "mean"
        A cluster becomes the mean of its corners, or the smallest box around it.

    Returns
    -------
    Boxes
        One for each cluster, as corners.

    Examples
    --------
    >>> merge_boxes(Boxes([[0, 0, 10, 10], [2, 0, 12, 10]], format="xyxy")).xyxy.tolist()
    [[1.0, 0.0, 11.0, 10.0]]
    """
    _require_boxes(boxes)
    check_choice("method", method, ("mean", "enclosing"))
    threshold = check_fraction("iou_threshold", iou_threshold)
    min_votes = check_integer("min_votes", min_votes, 1)
    people = (
        id_column(boxes, "radiologist")
        if radiologist is None
        else IdColumn.of(radiologist, "radiologist")
    )
    person = np.arange(len(boxes)) if people is None else people.ranks()
    if len(person) != len(boxes):
        raise InputError(
            f"radiologist has {len(person):,} values for {len(boxes):,} boxes. Pass one for each."
        )
    crowd = np.zeros(len(boxes), bool) if boxes.crowd is None else boxes.crowd
    group, corners, n = _groups(boxes, crowd), boxes.xyxy, len(boxes)
    width, height = boxes.xywh.T[2:]
    order = lexical_order(group, -width * height, *corners.T[::-1], person)
    starts, corners = np.diff(group[order], prepend=-1) > 0, corners.take(order, axis=0)
    clusters = _Clusters(np.zeros((n, 4)), np.zeros(n, np.int64), np.empty(n, np.int64))
    firsts, ruled_out = np.maximum.accumulate(np.arange(n) * starts), np.full(n, -1)
    earlier, person = np.arange(n) - firsts, person[order]
    if earlier.max(initial=0) >= _MOST_TO_MERGE:
        where = "" if boxes.image is None else f" on image {boxes.image[order[earlier.argmax()]]}"
        raise InputError(
            f"{earlier.max() + 1:,} boxes of one label{where} pass the limit of "
            f"{_MOST_TO_MERGE:,}. Check that each box has its image's id.",
            kind="limit",
        )
    for part in in_steps(2 * earlier):
        _cluster(corners, firsts, person, threshold, part.start, part.stop, clusters, ruled_out)
    leaders = np.flatnonzero((clusters.size >= min_votes) | crowd[order])
    merged = clusters.total[leaders] / clusters.size[leaders, None]
    if method == "enclosing":
        np.minimum.at(corners[:, :2], clusters.leader, corners[:, :2].copy())
        np.maximum.at(corners[:, 2:], clusters.leader, corners[:, 2:].copy())
        merged = corners[leaders]
    kept = boxes[order[leaders]]
    return with_columns(kept, coords=merged, format="xyxy", score=None, area=None, radiologist=None)


def _groups(boxes: Boxes, crowd: Bools) -> Ints:
    """Numbers the sets of boxes that may merge, by image, label and phrase. A crowd is alone."""
    group: Ints = np.zeros(len(boxes), np.int64)
    for name in ("image", "label", "query"):
        if column := id_column(boxes, name):
            group = encode(group * len(column.distinct) + column.ranks())[1]
    return encode(group * (crowd.sum() + 1) + crowd * crowd.cumsum())[1] if crowd.any() else group


def count_repeats(boxes: Boxes, iou: float, radiologist: ArrayLike = None) -> int:
    """How many boxes merging would remove."""
    return len(boxes) - len(merge_boxes(boxes, iou_threshold=iou, radiologist=radiologist))


def check_merged(truth: Boxes) -> None:
    """Refuse a finding that several radiologists drew, since a model could hit only one box."""
    if truth.radiologist is not None and (repeats := count_repeats(truth, SAME_FINDING)):
        merging, keeping = (
            option("merge", python=f"read_boxes(merge={how!r}){more}", flag=f"--merge {how}")
            for how, more in (("mean", " or fx.merge_boxes"), ("none", " or no radiologist="))
        )
        raise InputError(
            f"{repeats:,} of the {len(truth):,} true boxes repeat a finding that another box "
            f"marks, as when several radiologists draw. To make one box of them, use {merging}. "
            f"If a model must find each of them, use {keeping}.",
            kind="repeated_boxes",
        )


class _Clusters(NamedTuple):
    """A cluster is kept at the position of its first box, its leader."""

    total: Floats  # the sum of its corners
    size: Array
    leader: Array  # of each box


@helper
def _mean_box(total: Floats, size: int) -> Box:
    left, top, right, bottom = total[0] / size, total[1] / size, total[2] / size, total[3] / size
    return left, top, right, bottom, (right - left) * (bottom - top)


@kernel(writes="clusters ruled_out")
def _cluster(
    corners: Floats,
    firsts: Ints,
    person: Ints,
    threshold: float,
    start: int,
    stop: int,
    clusters: _Clusters,
    ruled_out: Ints,
) -> None:
    """Each box may merge with those from its `firsts` on. Scratch: ruled_out, at first all -1."""
    total, size, leader = clusters
    for box in range(start, stop):
        first = firsts[box]
        for other in range(first, box):
            if person[other] == person[box]:
                ruled_out[leader[other]] = box
        candidate, chosen, best = _mean_box(corners[box], 1), box, threshold
        for other in range(first, box):
            if size[other] and ruled_out[other] != box:
                iou = overlap(candidate, _mean_box(total[other], size[other]), False)
                if iou > best:
                    chosen, best = other, iou
        leader[box] = chosen
        size[chosen] += 1
        for side in range(4):
            total[chosen, side] += corners[box, side]

"""The IoU of the regions that a phrase's boxes cover, pooled over a data set."""

from typing import Literal, NamedTuple

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice
from fastcxr._runtime.ids import encode
from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.messages import option
from fastcxr._runtime.sorting import lexical_order, order_within
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Ints
from fastcxr.data.crowding import in_steps
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.frame import Frame
from fastcxr.data.image_sizes import IMAGE_SIZE, as_xyxy
from fastcxr.data.metrics import fraction, metric
from fastcxr.data.wording import OverThresholds
from fastcxr.detection.inputs.other_libraries import BoxesLike
from fastcxr.detection.inputs.prepared_boxes import Average, CodedBoxes, ImageSize, PreparedBoxes
from fastcxr.detection.inputs.preparing import prepare
from fastcxr.detection.matcher.matches import mean_of_ratios
from fastcxr.detection.protocols import as_thresholds
from fastcxr.detection.wording import BOX_WORDS, BOXES
from fastcxr.results.score import Score

_CHEX_GRID = 1024

GROUNDING_IOU = fraction(
    "grounding_iou",
    "Grounding IoU",
    words={**BOX_WORDS, "score_thresholds": OverThresholds("score cut-off {}", "score cut-off")},
)


@metric(GROUNDING_IOU)
@with_parameters(BOXES)
def grounding_iou(
    truth: BoxesLike,
    predicted: BoxesLike,
    *,
    protocol: Literal["chex", "continuous"] = "chex",
    score_thresholds: ArrayLike = (0.1, 0.2, 0.3, 0.4, 0.5),
    images: ArrayLike = None,
    labels: ArrayLike = None,
    average: Average = "micro",
    image_size: ImageSize | None = None,
    frame: Frame | None = None,
) -> Score:
    """ChEX's mIoU: the summed intersections over the summed unions, averaged over score cut-offs.

    The true boxes of an image and phrase (or label, without phrases) form one region, and the
    predicted boxes that score above the cut-off another.

    Parameters
    ----------
    protocol : {"chex", "continuous"}, default "chex"
        ChEX counts the cells of a 1024 x 1024 grid over each image, so boxes must be normalized
        or come with `image_size`. "continuous" takes exact areas, in the boxes' own units.
    score_thresholds : float or array-like, default (0.1, 0.2, 0.3, 0.4, 0.5)
        The cut-offs, from 0 to 1.
    average : {"micro", "macro"}, default "micro"
        The sums run over all labels, or the labels' values are averaged.

    Returns
    -------
    Score
        Its rows are images. `score.at(0.3)` is the value at one cut-off.

    References
    ----------
    Müller, Kaissis and Rueckert (2024). ChEX: interactive localization and region description in
    chest X-rays. ECCV.

    Examples
    --------
    >>> from fastcxr import Boxes
    >>> shared = {"format": "xyxy", "normalized": True, "image": "a", "query": "left effusion"}
    >>> truth = Boxes([[0, 0, 0.5, 0.5]], **shared)
    >>> found = Boxes([[0, 0, 0.5, 0.25]], score=0.35, **shared)
    >>> score = grounding_iou(truth, found)
    >>> score.value, score.at(0.3).value
    (0.3, 0.5)
    """
    check_choice("protocol", protocol, ("chex", "continuous"))
    levels = as_thresholds("score_thresholds", score_thresholds)
    prepared = prepare(truth, predicted, images, labels, image_size, frame)
    prepared, scores = _checking_scores(prepared, levels)
    if protocol == "chex":
        prepared, corners = _on_grid(prepared)
    else:
        prepared = prepared.in_one_frame()
        corners = np.vstack([prepared.truth.boxes.xyxy, prepared.predicted.boxes.xyxy])
    sides = prepared.truth, prepared.predicted
    keys = [side.sample.astype(np.int64) * prepared.n_classes + side.label for side in sides]
    regions, region = encode(np.concatenate(keys))
    is_true = np.arange(len(region)) < len(keys[0])
    scores = np.append(np.full(len(keys[0]), np.inf), scores)
    kept = np.flatnonzero(scores > levels[0])
    kept = kept[lexical_order(region[kept], corners[kept, 1])]
    boxes = _SortedBoxes(corners.take(kept, axis=0), scores[kept], is_true[kept])
    parts = _areas(boxes, region[kept], len(regions), levels)
    tallies = {
        name: np.bincount(region[on_side], minlength=len(regions))
        for name, on_side in (("true_boxes", is_true), ("predicted_boxes", ~is_true))
    }
    sample, label = np.divmod(regions, prepared.n_classes)
    average = prepared.average(average)
    measure = mean_of_ratios(
        prepared.row[sample], label, parts, levels, len(prepared.labels), average, tallies
    )
    return prepared.score(
        GROUNDING_IOU, measure, average, protocol=protocol, score_thresholds=levels
    )


def _checking_scores(
    prepared: PreparedBoxes, levels: tuple[float, ...]
) -> tuple[PreparedBoxes, Floats]:
    boxes = prepared.predicted.boxes
    if boxes.score is None or not len(boxes):
        note = "The predicted boxes have no scores, so all are kept at every cut-off."
        return prepared.noting(note, "remark") if len(boxes) else prepared, np.full(
            len(boxes), np.inf
        )
    if any(levels) and (boxes.score.min() < 0 or boxes.score.max() > 1):
        raise InputError(
            f"The scores run from {boxes.score.min():g} to {boxes.score.max():g}, but the cut-offs "
            "are for probabilities. Write the scores from 0 to 1, as a sigmoid does for logits, or "
            f"keep those above 0 with {option('score_thresholds', 0)}."
        )
    return prepared, boxes.score


def _on_grid(prepared: PreparedBoxes) -> tuple[PreparedBoxes, Floats]:
    """The true and then the predicted corners, truncated to cells."""

    def fractions(side: CodedBoxes) -> Floats:
        if side.boxes.normalized or not len(side.boxes):
            return side.boxes.xyxy
        if prepared.image_size is None:
            raise InputError(
                "ChEX's grid covers the image, whose size boxes in pixels do not show. Pass "
                f"{IMAGE_SIZE}, or {option('protocol', 'continuous')}."
            )
        return side.boxes.xyxy / as_xyxy(prepared.sizes_of(side))

    cells = np.trunc(
        np.vstack([fractions(prepared.truth), fractions(prepared.predicted)]) * _CHEX_GRID
    )
    clipped = cells.clip(0, _CHEX_GRID)
    if n_clipped := np.count_nonzero((clipped != cells).any(axis=1)):
        fact = f"{n_clipped:,} of the {len(cells):,} boxes"
        if 2 * np.count_nonzero((abs(clipped - cells) > _CHEX_GRID / 20).any(axis=1)) > len(cells):
            raise InputError(f"{fact} reach past their image. Check {IMAGE_SIZE}, or clip them.")
        prepared = prepared.noting(f"{fact} were clipped to their image.", "remark")
    return prepared, clipped


class _SortedBoxes(NamedTuple):
    """Boxes in order of region, and then from the top."""

    corners: Floats
    score: Floats
    is_true: Bools


def _areas(boxes: _SortedBoxes, region: Ints, n_regions: int, levels: tuple[float, ...]) -> Floats:
    """(regions, 2, cut-offs): the areas of the intersection and of the union."""
    sides, region_of_side = boxes.corners.reshape(-1)[::2], region.repeat(2)
    sides = sides[order_within(region_of_side, sides)]
    counts = np.bincount(region, minlength=n_regions)
    edges, crossed = np.append(0, counts.cumsum()), np.empty(counts.max(initial=0), np.uint64)
    parts, cutoffs = np.zeros((n_regions, 2, len(levels))), np.array(levels)
    for part in in_steps(counts[region_of_side] * len(levels)):
        _sweep(boxes, edges, sides, region_of_side, part.start, part.stop, cutoffs, crossed, parts)
    return parts


@helper
def _extended(cover: tuple[float, float], corners: Floats, counted: bool) -> tuple[float, float]:
    """The height that boxes cover and how far down they reach, after one that starts no higher."""
    height, reached = cover
    bottom = max(corners[3] if counted else -np.inf, reached)
    return height + max(bottom - max(corners[1], reached), 0.0), bottom


@kernel(writes="crossed parts")
def _sweep(
    boxes: _SortedBoxes,
    edges: Ints,
    sides: Floats,
    region_of_side: Ints,
    start: int,
    stop: int,
    cutoffs: Floats,
    crossed: Array,
    parts: Floats,
) -> None:
    """Between two neighbouring sides, a region is a strip of constant height.

    `sides` are each region's left and right edges, sorted. Scratch: crossed (boxes of a region,).
    """
    for side in range(start, stop):
        region, x = region_of_side[side], sides[side]
        if side == 2 * edges[region + 1] - 1 or sides[side + 1] == x:
            continue
        width, n_crossed = sides[side + 1] - x, np.uint64(0)
        for box in range(np.uint64(edges[region]), np.uint64(edges[region + 1])):
            crossed[n_crossed] = box
            n_crossed += np.uint64((boxes.corners[box, 0] <= x) & (x < boxes.corners[box, 2]))
        true = 0.0, -np.inf
        for box in crossed[:n_crossed]:
            true = _extended(true, boxes.corners[box], boxes.is_true[box])
        for level in range(len(cutoffs)):
            predicted = either = 0.0, -np.inf
            for box in crossed[:n_crossed]:
                corners, is_kept = boxes.corners[box], boxes.score[box] > cutoffs[level]
                predicted = _extended(predicted, corners, is_kept & (not boxes.is_true[box]))
                either = _extended(either, corners, is_kept)
            parts[region, 0, level] += width * max(true[0] + predicted[0] - either[0], 0.0)
            parts[region, 1, level] += width * either[0]

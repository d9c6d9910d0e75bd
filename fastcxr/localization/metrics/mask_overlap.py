"""`mask_overlap`: count the pixels that predicted masks share with the truth."""

from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any, Literal

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.types import ArrayLike, Progress
from fastcxr.data.boxes import Boxes
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.frame import Frame
from fastcxr.localization.inputs.masks import Masks
from fastcxr.localization.inputs.matching import MissingTruth
from fastcxr.localization.inputs.regions import Regions
from fastcxr.localization.inputs.truth import PixelRule, TruthUnit
from fastcxr.localization.maps.alignment import CONTINUOUS_NEEDS_BOXES
from fastcxr.localization.maps.cutting import CutRules, Region
from fastcxr.localization.maps.mask_pairing import (
    RunStack,
    overlap_counts,
    pair_masks,
    predicted_regions,
)
from fastcxr.localization.maps.scan import ScanWorkers
from fastcxr.localization.metrics.candidates import Candidates, MapOrigin
from fastcxr.localization.metrics.overlap import Overlap
from fastcxr.localization.metrics.scoring import ScoredRows
from fastcxr.localization.protocols import Missing, rules_of
from fastcxr.localization.wording import MAPS


@with_parameters(MAPS)
def mask_overlap(
    truth: Boxes | Masks | ArrayLike,
    masks: Masks | ArrayLike,
    *,
    classes: Mapping[int, Any] | ArrayLike = None,
    image_size: ArrayLike = None,
    frame: Frame | None = None,
    images: ArrayLike = None,
    labels: ArrayLike = None,
    protocol: Literal["chexlocalize", "siim"] | None = None,
    region: Region = "mask",
    connectivity: Literal[4, 8] = 8,
    pixel_rule: PixelRule = "center",
    truth_unit: TruthUnit = "each",
    missing_predictions: Missing | None = None,
    missing_truth: MissingTruth = "raise",
    n_threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Overlap:
    """Compare predicted masks with the truth.

    Parameters
    ----------
    masks : Masks, array-like of shape (masks, h, w) or (images, classes, h, w), list or mapping
        Arrays of 0 and one other value, or COCO RLE. Mask i goes with row i of the truth, unless
        `images` and `labels` name the axes, or the keys do: {image: mask}, {(image, label): mask}
        or {image: {label: mask}}. With `image_size` or `frame`, a smaller mask is enlarged by its
        nearest pixel.
    classes : mapping or list, optional
        The arrays, of the truth too, hold class indexes: `{1: "Lung", 2: "Heart"}`, or the
        indexes alone. Each class is a label, but one whose name is None is background, as is 0
        unless it is named. Either side may be one-hot instead, as (images, classes, h, w), and the
        index is then the channel. Three-dimensional volumes are refused.
    protocol : {"chexlocalize", "siim"}, optional
        Score as that paper or challenge does.
    region : {"mask", "largest_box", "enclosing_box", "component_boxes"}, default "mask"
        The predicted pixels themselves, the box of their largest component, the box around them
        all, or a box for each component, of which the best counts.
    connectivity : {4, 8}, default 8
        Which neighbours belong to one component.

    Returns
    -------
    Overlap
        The areas of each row, whose methods give the metrics.

    Examples
    --------
    >>> mask_overlap([[[1, 1, 2, 2]]], [[[1, 2, 2, 2]]], classes=[1, 2]).iou.round(2).tolist()
    [0.5, 0.67]
    """
    rules_of(protocol, ["chexlocalize", "siim"], region=region != "mask")
    rules = CutRules("mask", region, connectivity)
    if pixel_rule == "continuous" and region == "mask":
        raise InputError(CONTINUOUS_NEEDS_BOXES)
    aligned = pair_masks(
        truth,
        masks,
        classes=classes,
        image_size=image_size,
        frame=frame,
        images=images,
        labels=labels,
        protocol=protocol,
        pixel_rule=pixel_rule,
        truth_unit=truth_unit,
        missing_predictions=missing_predictions,
        missing_truth=missing_truth,
        n_threads=n_threads,
    )
    workers = ScanWorkers(n_threads, executor, progress)
    positions = aligned.positions
    if region == "mask":
        seen, area, shared = overlap_counts(aligned, workers)
        rows = ScoredRows.of_maps(aligned, seen, rules.settings())
        paired = np.flatnonzero(positions >= 0)
        candidates = Candidates.of_masks(paired, shared[paired], area[paired])
    else:
        seen, runs = predicted_regions(aligned, workers)
        rows = ScoredRows.of_maps(aligned, seen, rules.settings())
        boxes = Regions.join(
            [rules.shape(runs.one(row), size) for row, size in enumerate(aligned.sizes)]
        )
        candidates = Candidates.of_map_boxes(
            boxes.owner, boxes.rects, positions, rows.placed.regions
        )
    encoded = aligned.stack.masks if isinstance(aligned.stack, RunStack) else None
    where = aligned.stack.shape, positions, aligned.windows
    cuts = np.zeros((len(positions), 1))
    origin = MapOrigin(rules, aligned.enlargement, *where, cuts, None, encoded)
    return Overlap(rows, [candidates], origin=origin)

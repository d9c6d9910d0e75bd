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
from fastcxr.localization.maps.alignment import CONTINUOUS_NEEDS_BOXES, AlignedMaps
from fastcxr.localization.maps.cutting import CutLevels, CutRules, Region
from fastcxr.localization.maps.mask_pairing import RunStack, differs_in_size, pair_masks
from fastcxr.localization.maps.scan import ScanWorkers
from fastcxr.localization.metrics.cam_overlap import cut_maps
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
        indexes alone. Each class is a label, but one whose name is None is background.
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
    )
    runs = aligned.stack.masks if isinstance(aligned.stack, RunStack) else None
    if runs is not None and frame is None and not differs_in_size(aligned).any():
        return _overlap_of_runs(aligned, runs, rules)
    levels = CutLevels(np.zeros((aligned.truth.n, 1)), (), None)
    return cut_maps(
        aligned, rules, levels, {}, ScanWorkers(n_threads, executor, progress), masks=runs
    )


def _overlap_of_runs(aligned: AlignedMaps, masks: Masks, rules: CutRules) -> Overlap:
    """Without painting a pixel."""
    positions = aligned.positions
    true = aligned.placed.regions
    rows = np.flatnonzero(positions >= 0)
    paired = positions[rows]
    if rules.region == "mask":
        shared = masks._regions.shared(paired, true, rows)
        candidates = Candidates.of_masks(rows, shared, masks._regions.areas()[paired])
    else:
        boxes = Regions.join(
            [rules.shape(masks._regions.one(p), masks.image_size[p]) for p in paired]
        )
        candidates = Candidates.of_map_boxes(rows[boxes.owner], boxes.rects, positions, true)
    where = (aligned.stack.shape, positions, aligned.windows)
    cuts = np.zeros((len(positions), 1))
    origin = MapOrigin(rules, aligned.enlargement, *where, cuts, None, masks)
    return Overlap(
        ScoredRows.of_maps(aligned, aligned.windows, rules.settings()), [candidates], origin=origin
    )

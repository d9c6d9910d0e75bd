"""From predicted masks to overlaps."""

from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any, Literal

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, ArrayLike, Ints, Progress
from fastcxr.data.boxes import Boxes
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.frame import Frame, as_frame
from fastcxr.localization.candidates import Candidates
from fastcxr.localization.corners import PixelRule
from fastcxr.localization.coverage import MapOrigin
from fastcxr.localization.cut_maps import cut_maps
from fastcxr.localization.cutting import CutRules, Levels, Region
from fastcxr.localization.enlarging import Enlarging
from fastcxr.localization.laying import CONTINUOUS_NEEDS_BOXES, LaidMaps, lay
from fastcxr.localization.mask_values import mask_stack
from fastcxr.localization.masks import Masks, holds_rle
from fastcxr.localization.overlap import Overlap
from fastcxr.localization.pairing import Named, named
from fastcxr.localization.parameters import MAPS
from fastcxr.localization.protocols import Missing, rules_of
from fastcxr.localization.regions import Regions, painted
from fastcxr.localization.stacks import Stack
from fastcxr.localization.truth import Truth, TruthUnit, is_box_file
from fastcxr.localization.unlisted import MissingTruth
from fastcxr.stats.engine import Workers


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
    paper = rules_of(protocol, ["chexlocalize", "siim"], region=region != "mask")
    rules = CutRules("mask", region, connectivity)
    if pixel_rule == "continuous" and region == "mask":
        raise InputError(CONTINUOUS_NEEDS_BOXES)
    names = named_masks(masks, images, labels)
    if classes is not None:
        truth, names = _by_class(truth, names, classes)
    runs = names.maps if isinstance(names.maps, Masks) else None
    laid = lay(
        Truth(truth, truth_unit, merge_if_named=paper.merges_truth),
        names,
        mask_stack(names.maps) if runs is None else RunStack(runs),
        {"protocol": protocol, "prediction": "mask"},
        image_size,
        as_frame(frame),
        Enlarging("nearest-exact"),
        pixel_rule,
        missing_predictions,
        missing_truth,
    )
    present = laid.positions >= 0
    if runs is not None and frame is None:
        if not (wrong := (laid.shapes != laid.sizes).any(axis=1) & present).any():
            return _overlap_of_runs(laid, runs, rules)
        if classes is None:
            row = int(np.argmax(wrong))
            raise InputError(
                f"{laid.truth.describe('predicted mask', row)} has the size "
                f"{laid.shapes[row].tolist()}, but its image has {laid.sizes[row].tolist()}. "
                "Encode it at the image's [height, width], or pass "
                f"{option('frame', flag='--resize')}."
            )
    levels = Levels(np.zeros((len(present), 1)), (), None)
    return cut_maps(laid, rules, levels, {}, Workers(n_threads, executor, progress), masks=runs)


def named_masks(masks: Any, images: ArrayLike, labels: ArrayLike) -> Named:
    """Like `named`, with RLE read into `Masks`, whose own ids name them if they have images."""
    if isinstance(masks, Masks) and masks.image is not None:
        images = masks.image if images is None else images
        labels = masks.label if labels is None else labels
    names = named(masks, images, labels)
    if not holds_rle(names.maps):
        return names
    label = names.labels[0] if names.labels is not None and len(names.labels) == 1 else names.labels
    return names._replace(maps=Masks(names.maps, image=names.images, label=label))


def _by_class(truth: Any, names: Named, classes: Any) -> tuple[Any, Named]:
    """Both sides with a mask for each image and class."""
    if isinstance(names.maps, Masks) or names.labels is not None:
        raise InputError(
            f"{option('classes')} splits one array of class indexes for each image, but these "
            "masks are encoded or have labels already. Leave it out."
        )
    if not (isinstance(truth, Boxes | Masks) or is_box_file(truth)):
        true = named(truth, None, None)
        truth = Masks(
            true.maps, image=names.images if true.images is None else true.images, classes=classes
        )
    images: Any = names.images
    if images is None and (listed := Truth(truth, "each").image) is not None:
        images = list(dict.fromkeys(listed.tolist()))
    split = Masks(names.maps, image=images, classes=classes)
    return truth, Named(split, split.image, split.label)


class RunStack(Stack):
    """Masks that are painted when their turn comes."""

    def __init__(self, masks: Masks) -> None:
        self._masks, self.shape = masks, (len(masks),)

    def sizes(self, positions: Ints) -> Ints:
        return self._masks.image_size[positions]

    def read(self, positions: Ints) -> tuple[Array, Ints]:
        regions, size = self._masks._regions, self._masks.image_size[positions[0]]
        return np.stack([painted(regions.one(p), *size) for p in positions]), np.arange(
            len(positions)
        )


def _overlap_of_runs(laid: LaidMaps, masks: Masks, rules: CutRules) -> Overlap:
    """Without painting a pixel."""
    positions, true = laid.positions, laid.placed.regions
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
    where, cuts = (laid.stack.shape, positions, laid.windows), np.zeros((len(positions), 1))
    origin = MapOrigin(rules, laid.enlarging, *where, cuts, None, masks)
    return Overlap(laid.scored(laid.windows, rules.settings()), [candidates], origin=origin)

"""Pairing predicted masks with the truth, for every metric of masks."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, ArrayLike, Bools, Ints
from fastcxr.data.boxes import Boxes
from fastcxr.data.frame import Frame, as_frame
from fastcxr.localization.inputs.masks import Masks, holds_rle, mask_stack
from fastcxr.localization.inputs.matching import MissingTruth, NamedMaps, named_maps
from fastcxr.localization.inputs.regions import painted
from fastcxr.localization.inputs.stacks import Stack
from fastcxr.localization.inputs.truth import PixelRule, Truth, TruthUnit, is_box_file
from fastcxr.localization.maps.alignment import AlignedMaps, Enlargement, align
from fastcxr.localization.protocols import PROTOCOLS, Missing


def pair_masks(
    truth: Boxes | Masks | ArrayLike,
    masks: Masks | ArrayLike,
    *,
    classes: Mapping[int, Any] | ArrayLike = None,
    image_size: ArrayLike = None,
    frame: Frame | None = None,
    images: ArrayLike = None,
    labels: ArrayLike = None,
    protocol: str | None = None,
    pixel_rule: PixelRule = "center",
    truth_unit: TruthUnit = "each",
    missing_predictions: Missing | None = None,
    missing_truth: MissingTruth = "raise",
) -> AlignedMaps:
    """Give each row of the truth its predicted mask. The arguments are those of `mask_overlap`.

    Row i's true region is `placed.regions.one(i)`, and its prediction is at `positions[i]` of the
    `stack`, or missing if that is -1. `scan_maps` goes through the pairs at their images' size,
    and `ScoredRows.of_maps` turns a number for each row into a Score.
    """
    names = _named_masks(masks, images, labels)
    if classes is not None:
        truth, names = _by_class(truth, names, classes)
    is_encoded = isinstance(names.maps, Masks)
    aligned = align(
        Truth(truth, truth_unit, merge_if_named=PROTOCOLS[protocol].merges_truth),
        names,
        RunStack(names.maps) if is_encoded else mask_stack(names.maps),
        {"protocol": protocol, "prediction": "mask"},
        image_size,
        as_frame(frame),
        Enlargement("nearest-exact"),
        pixel_rule,
        missing_predictions,
        missing_truth,
    )
    if is_encoded and frame is None and classes is None and differs_in_size(aligned).any():
        row = int(np.argmax(differs_in_size(aligned)))
        raise InputError(
            f"{aligned.truth.describe('predicted mask', row)} has the size "
            f"{aligned.shapes[row].tolist()}, but its image has {aligned.sizes[row].tolist()}. "
            "Encode it at the image's [height, width], or pass "
            f"{option('frame', flag='--resize')}."
        )
    return aligned


def differs_in_size(aligned: AlignedMaps) -> Bools:
    """The rows whose predicted mask has another size than their image."""
    differs: Bools = (aligned.shapes != aligned.sizes).any(axis=1) & (aligned.positions >= 0)
    return differs


def _named_masks(masks: Any, images: ArrayLike, labels: ArrayLike) -> NamedMaps:
    """Like `named_maps`, with RLE read into `Masks`. Those with image ids name themselves."""
    if isinstance(masks, Masks) and masks.image is not None:
        images = masks.image if images is None else images
        labels = masks.label if labels is None else labels
    names = named_maps(masks, images, labels)
    if not holds_rle(names.maps):
        return names
    label = names.labels[0] if names.labels is not None and len(names.labels) == 1 else names.labels
    return names._replace(maps=Masks(names.maps, image=names.images, label=label))


def _by_class(truth: Any, names: NamedMaps, classes: Any) -> tuple[Any, NamedMaps]:
    """Both sides with a mask for each image and class."""
    if isinstance(names.maps, Masks) or names.labels is not None:
        raise InputError(
            f"{option('classes')} splits one array of class indexes for each image, but these "
            "masks are encoded or have labels already. Leave it out."
        )
    if not (isinstance(truth, Boxes | Masks) or is_box_file(truth)):
        true = named_maps(truth, None, None)
        truth = Masks(
            true.maps, image=names.images if true.images is None else true.images, classes=classes
        )
    images: Any = names.images
    if images is None and (listed := Truth(truth, "each").image) is not None:
        images = list(dict.fromkeys(listed.tolist()))
    split = Masks(names.maps, image=images, classes=classes)
    return truth, NamedMaps(split, split.image, split.label)


class RunStack(Stack):
    """Masks that are painted when their turn comes."""

    def __init__(self, masks: Masks) -> None:
        self.masks = masks
        self.shape = (len(masks),)

    def sizes(self, positions: Ints) -> Ints:
        return self.masks.image_size[positions]

    def read(self, positions: Ints) -> tuple[Array, Ints]:
        regions = self.masks._regions
        size = self.masks.image_size[positions[0]]
        return np.stack([painted(regions.one(p), *size) for p in positions]), np.arange(
            len(positions)
        )

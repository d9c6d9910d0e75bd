"""Boxes that were predicted on a resized, padded or cropped image."""

from dataclasses import replace

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.types import Array
from fastcxr.data.boxes import Boxes
from fastcxr.data.frame import Frame, check_on_input, cropped, on_image, view, with_corners
from fastcxr.data.image_sizes import IMAGE_SIZE
from fastcxr.detection.inputs.no_finding import is_no_finding
from fastcxr.detection.inputs.prepared_boxes import CodedBoxes, PreparedBoxes


def framed(prepared: PreparedBoxes, frame: Frame) -> PreparedBoxes:
    """With the predictions on the images; or, if the truth follows the crop, both on the input."""
    if frame == Frame():
        return prepared
    if prepared.image_size is None:
        raise InputError(f"The model's frame needs the whole image's size. Pass {IMAGE_SIZE}.")
    truth, predicted = prepared.truth, prepared.predicted
    prepared, sizes = replace(prepared, frame=frame), prepared.sizes_of(predicted)
    check_on_input(frame, predicted.boxes, sizes)
    found = on_image(frame, predicted.boxes, sizes)
    if frame.min_visible is None:
        return replace(prepared, predicted=_with_boxes(prepared, predicted, found))
    if frame.pad:  # there and back, which cuts off the padding
        back = cropped(frame, found, sizes)[0]
        prepared = replace(prepared, predicted=_with_boxes(prepared, predicted, back))
    moved, kept = cropped(frame, truth.boxes, prepared.sizes_of(truth))
    kept |= _marks_normal(prepared, truth)
    if not kept.all():
        some = f"{(~kept).sum():,} of the {len(kept):,} true boxes"
        prepared = prepared.noting(f"Left out {some}, as too little lies in the crop.", "left_out")
    inputs: dict[object, tuple[float, float]] = {}
    for side in (truth, predicted):
        images = prepared.images[prepared.row[side.sample]].tolist()
        inputs |= zip(images, view(frame, prepared.sizes_of(side))[1].tolist(), strict=True)
    return replace(
        prepared, truth=_with_boxes(prepared, truth, moved).only(kept), image_size=inputs
    )


def with_visible_truth(prepared: PreparedBoxes, frame: Frame) -> PreparedBoxes:
    """For pictures: the true boxes that `framed` scores, but on the images."""
    if frame.min_visible is None:
        return prepared
    truth, sizes = prepared.truth, prepared.sizes_of(prepared.truth)
    moved, kept = cropped(frame, truth.boxes, sizes)
    return replace(prepared, truth=truth._replace(boxes=on_image(frame, moved, sizes)).only(kept))


def _marks_normal(prepared: PreparedBoxes, side: CodedBoxes) -> Array:
    """The box of "No finding" is only a sign, and lies nowhere."""
    return np.array([*map(is_no_finding, prepared.labels), False])[side.label]


def _with_boxes(prepared: PreparedBoxes, side: CodedBoxes, moved: Boxes) -> CodedBoxes:
    corners = np.where(_marks_normal(prepared, side)[:, None], side.boxes.xyxy, moved.xyxy)
    return side._replace(boxes=with_corners(moved, corners))

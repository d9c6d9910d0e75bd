"""Laying each row's map or mask on its image, before any pixel is read."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, get_args

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, listing
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import ArrayLike, Ints
from fastcxr.data.frame import Frame, as_frame, frame_settings, pixel_windows, view
from fastcxr.data.image_sizes import IMAGE_SIZE, check_sizes
from fastcxr.localization.corners import PixelRule
from fastcxr.localization.enlarging import Enlarging, Nan
from fastcxr.localization.masks import Masks
from fastcxr.localization.names import spelled_like
from fastcxr.localization.pairing import (
    Named,
    flat_names,
    named,
    pair,
    pairing_notes,
    sizes_by_image,
)
from fastcxr.localization.protocols import PROTOCOLS, Missing
from fastcxr.localization.regions import sides_of
from fastcxr.localization.scoring import ScoredRows
from fastcxr.localization.stacks import Stack, as_stack
from fastcxr.localization.surfaces import Interpolation
from fastcxr.localization.truth import Placed, Truth, TruthUnit, key_codes
from fastcxr.localization.unlisted import MissingTruth, Unlisted, check_missing_truth

# Maps below this side are rarely the size of their image.
_SMALL_MAP = 64

CONTINUOUS_NEEDS_BOXES = (
    f"{option('pixel_rule', 'continuous')} compares boxes with boxes. A mask needs pixels."
)


class LaidMaps(NamedTuple):
    truth: Truth
    placed: Placed
    stack: Stack
    positions: Ints  # (rows,) in the stack, or -1
    shapes: Ints  # (rows, 2) of the maps
    sizes: Ints  # and of the images
    windows: Ints  # (rows, 4): where each map lies, which with padding is partly off the image
    frame: Frame
    enlarging: Enlarging
    settings: Mapping[str, Any]
    notes: list[Message]
    doubt: Message | None  # as in `ScoredRows`

    def scored(self, seen: Ints, settings: Mapping[str, Any]) -> ScoredRows:
        """The rows, once it is known which part of each image its map covers."""
        placed, tallies = self.placed, {"missing": self.positions < 0}
        if self.frame.crop is not None or (sides_of(seen) != self.sizes).any():
            placed, tallies["cropped"] = placed.seen_through(seen, self.frame)
        settings = {**self.settings, **settings}
        return ScoredRows(self.truth, placed, settings, tallies, self.notes, self.doubt)


def lay_maps(
    truth: Any,
    maps: ArrayLike,
    images: ArrayLike,
    labels: ArrayLike,
    *,
    protocol: str | None,
    image_size: ArrayLike,
    frame: Frame | None,
    interpolation: Interpolation,
    align_corners: bool,
    nan: Nan | None,
    pixel_rule: PixelRule,
    truth_unit: TruthUnit | None,
    missing_predictions: Missing | None,
    missing_truth: MissingTruth = "raise",
    as_boxes: bool = False,
    argument: str = "maps",
) -> LaidMaps:
    """From the arguments that every function of maps takes. `as_boxes`: boxes are made of them."""
    paper = PROTOCOLS[protocol]
    if pixel_rule == "continuous" and not as_boxes:
        raise InputError(CONTINUOUS_NEEDS_BOXES)
    nan = nan or ("outside" if paper.nan_is_outside else "raise")
    frame = as_frame(frame)
    if protocol == "biovil" and frame.crop and not frame.pad and frame.crop_first is None:
        frame = replace(frame, crop_first=not isinstance(frame.resize, tuple))  # as hi-ml places it
    names = named(maps, images, labels)
    merges = paper.merges_truth or (truth_unit is None and names.images is not None)
    rows = Truth(truth, "each" if truth_unit is None else truth_unit, merge_if_named=merges)
    laid = lay(
        rows,
        names,
        as_stack(names.maps, argument),
        {"protocol": protocol, "prediction": "map"},
        image_size,
        frame,
        Enlarging(interpolation, align_corners, nan),
        pixel_rule,
        missing_predictions,
        missing_truth,
    )
    if truth_unit is None and rows.image is not None:
        _check_one_row_per_finding(rows)
    return laid


def _check_one_row_per_finding(truth: Truth) -> None:
    """A map for each of a finding's regions, in the truth's order, cannot meet them together."""
    findings = len(np.unique(key_codes([truth.image, truth.label, truth.query], truth.n)))
    if findings < truth.n:
        raise InputError(
            f"The maps go with the {truth.n:,} true regions in order, but those are of "
            f"{findings:,} findings, whose other regions would count as background. Name the maps "
            f"with {option('images')}, or pass {option('truth_unit', 'each')} if that is meant.",
            kind="two_readings",
        )


def lay(
    truth: Truth,
    names: Named,
    stack: Stack,
    settings: Mapping[str, Any],
    image_size: ArrayLike,
    frame: Frame,
    enlarging: Enlarging,
    pixel_rule: PixelRule,
    missing: Missing | None,
    missing_truth: MissingTruth,
) -> LaidMaps:
    """Images are taken to be as large as their maps, unless more is known."""
    check_choice("pixel_rule", pixel_rule, get_args(PixelRule))
    check_missing_truth(missing_truth)
    what, paper = settings["prediction"], PROTOCOLS[settings["protocol"]]
    doubt = None
    if missing_truth == "empty":
        truth = _with_unlisted(truth, names, stack, image_size, what == "mask" and frame == Frame())
    elif missing_truth == "raise" and what in paper.false_regions:
        unlisted = Unlisted.of(truth.items, *flat_names(names, stack.shape))
        doubt = unlisted.doubt(what, lambda position: _is_filled(stack, position))
    positions, notes = pair(truth, stack.shape, names, missing, what, paper.missing_predictions)
    present = positions >= 0
    shapes = stack.sizes(np.where(present, positions, positions.max()))
    sizes = truth.sizes(sizes_by_image(image_size, names.images))
    if sizes is None:
        if frame.crop is not None or frame.pad:
            raise InputError(f"A crop or padding needs the whole image's size. Pass {IMAGE_SIZE}.")
        check_sizes(sizes := shapes, truth.image)
        if getattr(truth.items, "normalized", False) and what == "map" and sizes.max() < _SMALL_MAP:
            raise InputError(
                f"The true boxes are fractions, and the maps have at most {sizes.max()} pixels a "
                f"side, too few to draw them on. Pass the size of the images, {IMAGE_SIZE}.",
                kind="no_image_size",
            )
    placed, windows = truth.place(sizes, pixel_rule), pixel_windows(frame, sizes)
    spans = sides_of(windows)
    resampled = (shapes != spans).any(axis=1) & present
    must_fit = what == "mask" and image_size is None and frame == Frame()
    _check_shapes(truth, shapes, spans, resampled, must_fit)
    whole = resampled & (shapes == sizes).all(axis=1)
    if whole.any() and (shapes != view(frame, sizes)[1])[whole].any():
        height, width = view(frame, sizes)[1][np.argmax(whole)]
        raise InputError(
            f"{truth.describe(what, int(np.argmax(whole)))} is as large as its image. If it lies "
            f"on the whole image, leave out {option('frame', flag='--crop and --pad')}. If it "
            f"covers only the model's input, give it that size, {height} x {width}.",
            kind="two_readings",
        )
    settings = {**settings, **size_settings(sizes, pixel_rule), **frame_settings(frame)}
    if resampled.any():
        corners = bool(enlarging.align_corners)
        settings |= {"interpolation": enlarging.interpolation, "align_corners": corners}
    if enlarging.nan != "raise":
        settings["nan"] = enlarging.nan
    notes += pairing_notes(truth, positions, placed.regions.areas(), names.images)
    if what == "mask" and names.labels is not None and truth.label is not None:
        labels = spelled_like(np.unique(names.labels), truth.label)[0].astype(str)
        if len(foreign := np.setdiff1d(labels, truth.label.astype(str))) and truth.query is None:
            note = f"Not scored: the masks of {listing(foreign)}, which the truth does not mark."
            notes.append(Message(note, "left_out"))
    if what == "mask" and names.images is not None and names.labels is None:
        doubt = doubt or unlabelled_doubt(truth, placed, what)
    return LaidMaps(
        truth,
        placed,
        stack,
        positions,
        shapes,
        sizes,
        windows,
        frame,
        enlarging,
        settings,
        notes,
        doubt,
    )


def _with_unlisted(
    truth: Truth, names: Named, stack: Stack, image_size: ArrayLike, is_full_size: bool
) -> Truth:
    unlisted = Unlisted.of(truth.items, *flat_names(names, stack.shape))
    if not (isinstance(truth.items, Masks) and len(unlisted.positions)):
        return truth
    sizes = stack.sizes(unlisted.positions) if is_full_size else None
    given = sizes_by_image(image_size, names.images)
    return Truth(unlisted.added_to(truth.items, given, sizes), truth.unit)


def _is_filled(stack: Stack, position: int) -> bool:
    maps, (which,) = stack.read(np.array([position]))
    return bool(maps[which].any())


def unlabelled_doubt(truth: Truth, placed: Placed, what: str) -> Message | None:
    """A prediction that serves all the findings of an image would be false for each absent one."""
    if truth.image is None or truth.label is None or truth.kind != "mask":
        return None
    findings = len(np.unique(key_codes([truth.image, truth.label], truth.n)))
    if findings == len(np.unique(truth.image)) or placed.regions.areas().all():
        return None
    return Message(
        f"The truth has several findings for each image, and a predicted {what} does not say which "
        f"it shows. Give each its label, or pass {option('skip', 'empty_truth')} to hold it "
        "against each finding that is present, and against nothing on a normal image.",
        "two_readings",
    )


def _check_shapes(truth: Truth, shapes: Ints, sizes: Ints, differ: Any, must_fit: bool) -> None:
    """Refuse a map that is its image turned on its side, and a mask that does not fit."""
    wrong = differ if must_fit else differ & (shapes == sizes[:, ::-1]).all(axis=1)
    if wrong.any():
        row = int(np.argmax(wrong))
        raise InputError(
            f"{truth.describe('predicted mask' if must_fit else 'map', row)} is {shapes[row, 0]} x "
            f"{shapes[row, 1]} pixels, but its image is {sizes[row, 0]} x {sizes[row, 1]}. Sizes "
            "are (height, width). If the model saw a resized image, say so with "
            f"{option('frame', python='frame=fx.Frame(resize=...)', flag='--resize')}."
        )


def size_settings(sizes: Ints | None, pixel_rule: PixelRule) -> dict[str, Any]:
    size = None if sizes is None else sizes[0].tolist() if (sizes == sizes[0]).all() else "varies"
    return {"image_size": size, "pixel_rule": pixel_rule}

"""Aligning each row's map or mask with its image, before any pixel is read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, listing
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Array, ArrayLike, Ints
from fastcxr.data.frame import Frame, as_frame, frame_settings, pixel_windows, view
from fastcxr.data.image_sizes import IMAGE_SIZE, as_xyxy, check_sizes
from fastcxr.localization.inputs.loaded_maps import LoadedMaps
from fastcxr.localization.inputs.masks import Masks
from fastcxr.localization.inputs.matching import (
    MissingTruth,
    NamedMaps,
    UnlistedPredictions,
    check_missing_truth,
    flat_names,
    match_rows,
    named_maps,
    pairing_notes,
    sizes_by_image,
)
from fastcxr.localization.inputs.names import key_codes, spelled_like
from fastcxr.localization.inputs.regions import sides_of
from fastcxr.localization.inputs.stacks import Stack, as_stack
from fastcxr.localization.inputs.truth import PixelRule, PlacedTruth, Truth, TruthUnit
from fastcxr.localization.maps.full_size_maps import FullSizePixels
from fastcxr.localization.maps.pixels import Interpolation, MapPixels
from fastcxr.localization.maps.small_maps import EnlargedPixels
from fastcxr.localization.protocols import PROTOCOLS, Missing

Nan = Literal["raise", "outside"]

# Maps below this side are rarely the size of their image.
_SMALL_MAP = 64

CONTINUOUS_NEEDS_BOXES = (
    f"{option('pixel_rule', 'continuous')} compares boxes with boxes. A mask needs pixels."
)


@dataclass(frozen=True)
class Enlargement:
    interpolation: Interpolation
    align_corners: bool = False
    nan: Nan = "raise"

    def __post_init__(self) -> None:
        check_choice("interpolation", self.interpolation, get_args(Interpolation))
        check_choice("nan", self.nan, get_args(Nan))
        if self.align_corners and self.interpolation != "bilinear":
            raise InputError(
                f"{option('align_corners', True)} only applies to "
                f"{option('interpolation', 'bilinear')}.",
                kind="option",
            )

    def pixels_of(
        self, maps: LoadedMaps, windows: Ints, sizes: Ints
    ) -> Iterator[tuple[slice, MapPixels, Ints]]:
        """Batches of the jobs: their slice, their pixels, and the part of each image covered."""
        seen = in_image(windows, sizes)
        bordered = self.nan == "outside" and np.isnan(maps.at(0, 0) + maps.at(-1, -1)).any()
        padded = (seen != windows).any() and (sides_of(windows) == maps.shape).all()
        if not (bordered or padded):
            yield slice(0, len(maps)), self._pixels(maps, windows, seen), seen
            return
        for job in range(len(maps)):
            one = maps[job]
            window = windows[job : job + 1]
            size = sizes[job : job + 1]
            if bordered:
                one, window = _without_border(one, window, size)
            seen = in_image(window, size)
            if (sides_of(window) == one.shape).all():
                left, top, right, bottom = (seen - np.tile(window[:, :2], 2))[0]
                one = one[top:bottom, left:right]
                window = seen
            alone = LoadedMaps.of_stack(one[None])
            yield slice(job, job + 1), self._pixels(alone, window, seen), seen

    def _pixels(self, maps: LoadedMaps, windows: Ints, seen: Ints) -> MapPixels:
        if (sides_of(windows) == maps.shape).all():
            return FullSizePixels(maps, sides_of(windows))
        return EnlargedPixels(maps, windows, seen, self.interpolation, self.align_corners)


class AlignedMaps(NamedTuple):
    """Each row of the truth with its map or mask, and where that lies on the image."""

    truth: Truth
    placed: PlacedTruth
    stack: Stack
    positions: Ints  # (rows,) in the stack, or -1
    shapes: Ints  # (rows, 2) of the maps
    sizes: Ints  # and of the images
    windows: Ints  # (rows, 4): where each map lies, which with padding is partly off the image
    frame: Frame
    enlargement: Enlargement
    settings: Mapping[str, Any]
    notes: list[Message]
    ambiguity: Message | None  # why predictions on empty true regions cannot be counted yet


def align_maps(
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
    n_threads: int | None = None,
) -> AlignedMaps:
    """`align`, from the public arguments. With `as_boxes`, boxes will be made of the maps."""
    protocol_rules = PROTOCOLS[protocol]
    if pixel_rule == "continuous" and not as_boxes:
        raise InputError(CONTINUOUS_NEEDS_BOXES)
    nan = nan or ("outside" if protocol_rules.nan_is_outside else "raise")
    frame = as_frame(frame)
    if protocol == "biovil" and frame.crop and not frame.pad and frame.crop_first is None:
        frame = replace(frame, crop_first=not isinstance(frame.resize, tuple))  # as hi-ml places it
    names = named_maps(maps, images, labels)
    merges = protocol_rules.merges_truth or (truth_unit is None and names.images is not None)
    unit = "each" if truth_unit is None else truth_unit
    rows = Truth(truth, unit, merge_if_named=merges, n_threads=n_threads)
    aligned = align(
        rows,
        names,
        as_stack(names.maps, argument),
        {"protocol": protocol, "prediction": "map"},
        image_size,
        frame,
        Enlargement(interpolation, align_corners, nan),
        pixel_rule,
        missing_predictions,
        missing_truth,
    )
    if truth_unit is None and rows.image is not None:
        _check_one_row_per_finding(rows)
    return aligned


def _check_one_row_per_finding(truth: Truth) -> None:
    """Unnamed maps go with single regions, so a finding's regions cannot be joined for them."""
    findings = len(np.unique(key_codes([truth.image, truth.label, truth.query], truth.n)))
    if findings < truth.n:
        raise InputError(
            f"The maps go with the {truth.n:,} true regions in order, but those are of "
            f"{findings:,} findings, whose other regions would count as background. Name the maps "
            f"with {option('images')}, or pass {option('truth_unit', 'each')} if that is meant.",
            kind="two_readings",
        )


def align(
    truth: Truth,
    names: NamedMaps,
    stack: Stack,
    settings: Mapping[str, Any],
    image_size: ArrayLike,
    frame: Frame,
    enlargement: Enlargement,
    pixel_rule: PixelRule,
    missing: Missing | None,
    missing_truth: MissingTruth,
) -> AlignedMaps:
    """Give each row its map or mask. An image of unknown size is taken to be as large as that."""
    check_choice("pixel_rule", pixel_rule, get_args(PixelRule))
    check_missing_truth(missing_truth)
    what = settings["prediction"]
    protocol_rules = PROTOCOLS[settings["protocol"]]
    ambiguity = None
    if missing_truth == "empty":
        truth = _with_unlisted(truth, names, stack, image_size, what == "mask" and frame == Frame())
    elif missing_truth == "raise" and what in protocol_rules.false_regions:
        unlisted = UnlistedPredictions.of(truth.items, *flat_names(names, stack.shape))
        ambiguity = unlisted.ambiguity(what, lambda position: _is_filled(stack, position))
    positions, notes = match_rows(
        truth, stack.shape, names, missing, what, protocol_rules.missing_predictions
    )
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
    placed = truth.place(sizes, pixel_rule)
    windows = pixel_windows(frame, sizes)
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
        corners = bool(enlargement.align_corners)
        settings |= {"interpolation": enlargement.interpolation, "align_corners": corners}
    if enlargement.nan != "raise":
        settings["nan"] = enlargement.nan
    notes += pairing_notes(truth, positions, placed.regions.areas(), names.images)
    if what == "mask" and names.labels is not None and truth.label is not None:
        labels = spelled_like(np.unique(names.labels), truth.label)[0].astype(str)
        if len(foreign := np.setdiff1d(labels, truth.label.astype(str))) and truth.query is None:
            note = f"Not scored: the masks of {listing(foreign)}, which the truth does not mark."
            notes.append(Message(note, "left_out"))
    if what == "mask" and names.images is not None and names.labels is None:
        ambiguity = ambiguity or unlabelled_ambiguity(truth, placed, what)
    return AlignedMaps(
        truth,
        placed,
        stack,
        positions,
        shapes,
        sizes,
        windows,
        frame,
        enlargement,
        settings,
        notes,
        ambiguity,
    )


def _with_unlisted(
    truth: Truth, names: NamedMaps, stack: Stack, image_size: ArrayLike, is_full_size: bool
) -> Truth:
    unlisted = UnlistedPredictions.of(truth.items, *flat_names(names, stack.shape))
    if not (isinstance(truth.items, Masks) and len(unlisted.positions)):
        return truth
    sizes = stack.sizes(unlisted.positions) if is_full_size else None
    given = sizes_by_image(image_size, names.images)
    return Truth(unlisted.added_to(truth.items, given, sizes), truth.unit)


def _is_filled(stack: Stack, position: int) -> bool:
    return bool(stack.one(position).any())


def unlabelled_ambiguity(truth: Truth, placed: PlacedTruth, what: str) -> Message | None:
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


def in_image(windows: Ints, sizes: Ints) -> Ints:
    inside: Ints = np.minimum(np.maximum(windows, 0), as_xyxy(sizes))
    return inside


def _without_border(one: Array, window: Ints, size: Ints) -> tuple[Array, Ints]:
    """The inside of a map and its window. A map with NaN elsewhere keeps it, and is refused."""
    y, x = np.array(one.shape) // 2
    if np.isnan(one[y, x]):
        y, x = np.unravel_index(np.argmin(np.isnan(one)), one.shape)
    across = np.flatnonzero(~np.isnan(one[y]))
    down = np.flatnonzero(~np.isnan(one[:, x]))
    if not len(across):
        return one, window
    left, top, right, bottom = inside = np.array([across[0], down[0], across[-1] + 1, down[-1] + 1])
    strips = one[:top], one[bottom:], one[top:bottom, :left], one[top:bottom, right:]
    scale = as_xyxy(sides_of(window) / one.shape)
    inner = np.tile(window[:, :2], 2) + np.round(inside * scale).astype(np.int64)
    if not (
        all(np.isnan(strip).all() for strip in strips) and sides_of(in_image(inner, size)).all()
    ):
        return one, window
    return one[top:bottom, left:right], inner

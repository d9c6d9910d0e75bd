"""Pairing predicted masks with the truth, for every metric of masks."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Ints
from fastcxr.data.boxes import Boxes
from fastcxr.data.frame import Frame, as_frame
from fastcxr.localization.inputs.loaded_maps import LoadedMaps
from fastcxr.localization.inputs.mask_pixels import FilledCounts, ValueRuns
from fastcxr.localization.inputs.masks import (
    Masks,
    are_masks,
    check_one_value,
    checked_fills,
    holds_rle,
    mask_stack,
    n_channels,
)
from fastcxr.localization.inputs.matching import MissingTruth, NamedMaps, named_maps
from fastcxr.localization.inputs.regions import Regions, painted
from fastcxr.localization.inputs.stacks import Stack
from fastcxr.localization.inputs.truth import PixelRule, Truth, TruthUnit, is_box_file
from fastcxr.localization.maps.alignment import AlignedMaps, Enlargement, align
from fastcxr.localization.maps.full_size_maps import FullSizePixels
from fastcxr.localization.maps.scan import MapBatch, MapSummary, ScanWorkers, scan_maps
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
    n_threads: int | None = None,
) -> AlignedMaps:
    """Give each row of the truth its predicted mask. The arguments are those of `mask_overlap`.

    Row i's true region is `placed.regions.one(i)`, and its prediction is at `positions[i]` of the
    `stack`, or missing if that is -1. `predicted_regions` and `overlap_counts` read the pairs,
    and `ScoredRows.of_maps` turns a number for each row into a Score.
    """
    names = _named_masks(masks, images, labels)
    if classes is not None:
        truth, names = _by_class(truth, names, classes, n_threads)
    elif names.labels is not None and _is_one_hot(truth):
        channels = dict(enumerate(names.labels.tolist()))
        truth = Masks(truth, image=names.images, classes=channels, n_threads=n_threads)
        if names.images is None:
            names = names._replace(images=np.arange(len(truth) // len(channels)))
    merges = PROTOCOLS[protocol].merges_truth
    is_encoded = isinstance(names.maps, Masks)
    aligned = align(
        Truth(truth, truth_unit, merge_if_named=merges, n_threads=n_threads),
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
    if is_encoded and frame is None and classes is None and _differs_in_size(aligned).any():
        row = int(np.argmax(_differs_in_size(aligned)))
        raise InputError(
            f"{aligned.truth.describe('predicted mask', row)} has the size "
            f"{aligned.shapes[row].tolist()}, but its image has {aligned.sizes[row].tolist()}. "
            "Encode it at the image's [height, width], or pass "
            f"{option('frame', flag='--resize')}."
        )
    return aligned


def _differs_in_size(aligned: AlignedMaps) -> Bools:
    """The rows whose predicted mask has another size than their image."""
    differs: Bools = (aligned.shapes != aligned.sizes).any(axis=1) & (aligned.positions >= 0)
    return differs


def predicted_regions(aligned: AlignedMaps, workers: ScanWorkers) -> tuple[Ints, Regions]:
    """The part of each row's image that its mask covers, as xyxy, and the runs of that mask there.

    The runs are in the image's pixels. A missing mask has none.
    """
    if (encoded := _encoded_in_place(aligned)) is not None:
        return aligned.windows, _by_row(encoded, aligned.positions)
    scanned = scan_maps(aligned, _Tracing(), workers)
    fills, rects, n_runs = scanned.summary
    check_one_value(scanned.by_row(fills), aligned.truth.image, aligned.truth.label)
    regions = Regions(rects, np.append(0, np.cumsum(n_runs)))
    return scanned.seen, _by_row(regions, scanned.by_row(np.arange(regions.n), -1))


def overlap_counts(aligned: AlignedMaps, workers: ScanWorkers) -> tuple[Ints, Array, Array]:
    """What each row's mask covers, as xyxy; its area; and the area that it shares with the truth.

    Arrays are counted straight from their pixels, and encoded masks without painting any.
    """
    if _encoded_in_place(aligned) is not None:
        seen, regions = predicted_regions(aligned, workers)
        rows = np.arange(regions.n)
        return seen, regions.areas(), regions.shared(rows, aligned.placed.regions, rows)
    scanned = scan_maps(aligned, _Counting(), workers)
    fills, area, shared = map(scanned.by_row, scanned.summary)
    check_one_value(fills, aligned.truth.image, aligned.truth.label)
    return scanned.seen, area, shared


def _encoded_in_place(aligned: AlignedMaps) -> Regions | None:
    """The runs of the stack, if it is made of runs that already lie on the images' pixels."""
    if not isinstance(aligned.stack, RunStack) or _differs_in_size(aligned).any():
        return None
    return aligned.stack.masks._regions if aligned.frame == Frame() else None


def _by_row(regions: Regions, positions: Ints) -> Regions:
    """With an empty region for the position -1."""
    padded = Regions(regions.rects, np.append(regions.starts, regions.starts[-1]))
    return padded.take(np.where(positions < 0, regions.n, positions))


def _checked_runs(batch: MapBatch) -> tuple[Regions, Floats]:
    """The runs of the masks as they were given, and the value that each is filled with."""
    runs = ValueRuns.of(batch.map_pixels.maps)
    return runs.regions, checked_fills(runs, lambda job: batch.describe("mask", job))


class _Tracing(MapSummary):
    """Keeps each mask's fill, its runs in the image, and how many those are."""

    reads_once = reads_masks = True

    def of(self, batch: MapBatch) -> Sequence[Array]:
        regions, fills = _checked_runs(batch)
        if not isinstance(batch.map_pixels, FullSizePixels):
            regions = Regions.join([batch.map_pixels.runs(job, 0) for job in range(regions.n)])
        rects = regions.rects
        if batch.seen[:, :2].any():
            rects = rects + np.tile(batch.seen[regions.owner, :2], 2).astype(np.int32)
        return fills, rects, np.diff(regions.starts)


class _Counting(MapSummary):
    """Keeps each mask's fill, its area, and the area that it shares with the true region."""

    reads_once = reads_masks = True

    def of(self, batch: MapBatch) -> Sequence[Array]:
        pixels = batch.map_pixels
        if isinstance(pixels, FullSizePixels):
            counts = FilledCounts.of(pixels.maps, batch.regions)
            if are_masks(counts):
                return counts.fill, counts.filled, counts.shared
        fills = _checked_runs(batch)[1]
        area, shared = pixels.count(np.zeros((len(fills), 1)), batch.regions)[..., 0].T
        return fills, area, shared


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


def _is_one_hot(truth: Any) -> bool:
    """Whether the truth is arrays with several layers for each image."""
    is_arrays = isinstance(truth, list | tuple) or len(getattr(truth, "shape", ())) == 4
    return is_arrays and not holds_rle(truth) and n_channels(mask_stack(truth)) > 1


def _by_class(
    truth: Any, names: NamedMaps, classes: Any, n_threads: int | None
) -> tuple[Any, NamedMaps]:
    """Both sides with a mask for each image and class."""
    if isinstance(names.maps, Masks) or names.labels is not None:
        raise InputError(
            f"{option('classes')} splits one array of class indexes for each image, but these "
            "masks are encoded or have labels already. Leave it out."
        )
    if not (isinstance(truth, Boxes | Masks) or is_box_file(truth)):
        true = named_maps(truth, None, None)
        ids = names.images if true.images is None else true.images
        truth = Masks(true.maps, image=ids, classes=classes, n_threads=n_threads)
    images: Any = names.images
    if images is None and (listed := Truth(truth, "each").image) is not None:
        images = list(dict.fromkeys(listed.tolist()))
    split = Masks(names.maps, image=images, classes=classes, n_threads=n_threads)
    return truth, NamedMaps(split, split.image, split.label)


def traced_masks(
    masks: list[Any], images: Array | None, labels: Any, classes: Any, n_threads: int | None
) -> tuple[Any, dict[str, Any]]:
    """Masks that are read once for several metrics, and the keywords that then name them."""
    if images is None:
        return masks, {}
    label = labels[0] if labels is not None and len(labels) == 1 else labels
    try:
        traced = Masks(masks, image=images, label=label, classes=classes, n_threads=n_threads)
    except InputError:  # the metric says what is wrong, unless it is a mask that is not scored
        return masks, {}
    by_class = {"images": traced.image, "labels": traced.label, "classes": None}
    return RunStack(traced), {} if classes is None else by_class


class RunStack(Stack):
    """Masks that are painted when their turn comes."""

    def __init__(self, masks: Masks) -> None:
        self.masks = masks
        self.shape = (len(masks),)

    def sizes(self, positions: Ints) -> Ints:
        return self.masks.image_size[positions]

    def read(self, positions: Ints) -> LoadedMaps:
        regions = self.masks._regions
        size = self.masks.image_size[positions[0]]
        return LoadedMaps.of_stack(np.stack([painted(regions.one(p), *size) for p in positions]))

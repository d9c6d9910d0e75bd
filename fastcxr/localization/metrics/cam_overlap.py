"""`cam_overlap`: cut each heat map, and count the pixels that it shares with the truth."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, Literal

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, check_fraction
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Ints, Progress
from fastcxr.data.boxes import Boxes
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.frame import Frame
from fastcxr.data.per_label import names_labels
from fastcxr.localization.inputs.masks import Masks
from fastcxr.localization.inputs.matching import MissingTruth
from fastcxr.localization.inputs.names import key_codes
from fastcxr.localization.inputs.regions import Regions
from fastcxr.localization.inputs.stacks import numbers_of
from fastcxr.localization.inputs.truth import PixelRule, Truth, TruthUnit
from fastcxr.localization.maps.alignment import AlignedMaps, Nan, align_maps
from fastcxr.localization.maps.cutting import (
    LIGHTEST_GREY,
    CutLevels,
    CutRules,
    Region,
    Scale,
    by_label,
    levels_of,
)
from fastcxr.localization.maps.pixels import Interpolation
from fastcxr.localization.maps.scan import MapBatch, MapSummary, ScanWorkers, scan_maps
from fastcxr.localization.metrics.candidates import Candidates, MapOrigin
from fastcxr.localization.metrics.overlap import Overlap
from fastcxr.localization.metrics.scoring import ScoredRows
from fastcxr.localization.metrics.tuning import (
    cross_fitted,
    has_one_per_map,
    probability_by_row,
)
from fastcxr.localization.protocols import Missing, ProtocolRules, rules_of
from fastcxr.localization.wording import MAPS

_FEW_GREYS = 32  # whole numbers up to this may be votes or class indexes
_RANGE_SLACK = 0.01  # of a probability or a cosine in float16


@with_parameters(MAPS)
def cam_overlap(
    truth: Boxes | Masks | ArrayLike,
    cams: ArrayLike,
    *,
    threshold: ArrayLike | Mapping[Any, float] | Literal["otsu"] | None = None,
    top_share: ArrayLike | Mapping[Any, float] | None = None,
    normalize: Literal["minmax"] | None = "minmax",
    image_size: ArrayLike = None,
    images: ArrayLike = None,
    labels: ArrayLike = None,
    protocol: Literal["wang", "chexlocalize", "biovil", "siim"] | None = None,
    region: Region | None = None,
    connectivity: Literal[4, 8] = 8,
    interpolation: Interpolation = "bilinear",
    align_corners: bool = False,
    frame: Frame | None = None,
    resize: int | tuple[int, int] | None = None,
    crop: int | tuple[int, int] | None = None,
    nan: Nan | None = None,
    pixel_rule: PixelRule = "center",
    truth_unit: TruthUnit = "each",
    gate: ArrayLike = None,
    probabilities: ArrayLike = None,
    cutoff: float | Mapping[Any, float] | None = None,
    missing_predictions: Missing | None = None,
    missing_truth: MissingTruth = "raise",
    n_threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Overlap:
    """Enlarge each map to its image, min-max scale it, cut it, and compare it with the truth.

    Parameters
    ----------
    threshold : float, list, {label: float} or "otsu", optional
        A pixel is predicted if it is above this. The default is 0.5, or the protocol's. A list is
        counted in one pass, and `Overlap.at` then picks one.
    top_share : float, list or {label: float}, optional
        In place of `threshold`: predict this share of each map's pixels, the highest.
    normalize : {"minmax", None}, default "minmax"
        With None, `threshold` applies to the raw values.
    protocol : {"wang", "chexlocalize", "biovil", "siim"}, optional
        Cut and score as that paper or challenge does. The last two cut raw values.
    region : {"mask", "largest_box", "enclosing_box", "component_boxes"}, optional
        The predicted pixels themselves (the default), the box of their largest component, the box
        around them all, or a box for each component, of which the best counts.
    connectivity : {4, 8}, default 8
        Which neighbours belong to one component.
    resize, crop : int or (height, width), optional
        Short for `frame=Frame(resize=resize, crop=crop)`.
    gate : array-like of bool, optional
        One for each map. Where False, nothing is predicted.
    probabilities : array-like, mapping or data frame, optional
        The model's probability for each map, in the maps' layout or keyed as maps may be.
        A data frame has image ids, and a column for each finding or a row for each map.
    cutoff : float or {label: float}, optional
        Nothing is predicted where the probability is below this. See `Overlap.choose_cutoffs`.

    Returns
    -------
    Overlap
        The areas of each row, whose methods give the metrics.

    Examples
    --------
    >>> truth = Boxes([[0, 0, 50, 100]], format="xyxy")
    >>> cam_overlap(truth, [[[1, 0], [1, 0]]], image_size=(100, 100)).iou.tolist()
    [1.0]
    """
    check_choice("normalize", normalize, ("minmax", None))
    protocol_rules = rules_of(
        protocol,
        threshold=threshold is not None,
        top_share=top_share is not None,
        region=region is not None,
        normalize=normalize is None,
        interpolation=interpolation != "bilinear",
        align_corners=align_corners,
    )
    region = region or ("component_boxes" if protocol == "wang" else "mask")
    aligned = align_maps(
        truth,
        cams,
        images,
        labels,
        protocol=protocol,
        image_size=image_size,
        frame=_frame(frame, resize, crop),
        interpolation=interpolation,
        align_corners=align_corners,
        nan=nan,
        pixel_rule=pixel_rule,
        truth_unit=truth_unit,
        missing_predictions=missing_predictions,
        missing_truth=missing_truth,
        as_boxes=region != "mask",
        argument="cams",
        n_threads=n_threads,
    )
    scale, levels, settings = _levels(
        threshold, top_share, normalize, protocol_rules, aligned.truth
    )
    given = top_share if scale == "share" else threshold
    if (held_out := cross_fitted(given, aligned.truth)) is not None:
        levels = levels._replace(by_row=held_out.by_row[:, None])
        settings = {**settings, **held_out.settings}
    rules = CutRules(scale, region, connectivity, protocol == "chexlocalize" and scale == "otsu")
    gated = None if gate is None else _gated_rows(gate, aligned)
    if cutoff is not None or probabilities is not None:
        least, settings["cutoff"] = _cutoffs(probabilities, cutoff, aligned.truth)
        if (held_out := cross_fitted(cutoff, aligned.truth)) is not None:
            least = held_out.by_row
            settings = {**settings, **held_out.settings}
        unlikely = (
            probability_by_row(probabilities, aligned.truth, aligned.stack.shape, aligned.positions)
            < least
        )
        gated = unlikely if gated is None else gated | unlikely
    workers = ScanWorkers(n_threads, executor, progress)
    expected = protocol_rules.raw_range if threshold is None else None
    return _cut_maps(aligned, rules, levels, settings, workers, gated, expected_range=expected)


def _frame(frame: Frame | None, resize: Any, crop: Any) -> Frame | None:
    if resize is None and crop is None:
        return frame
    if frame is not None:
        raise InputError("resize= and crop= are short for a frame. Put them in frame=.")
    if crop is None:
        raise InputError("resize= only matters together with crop=. Pass both, or neither.")
    return Frame(resize=resize, crop=crop)


def _levels(
    threshold: Any,
    top_share: Any,
    normalize: str | None,
    protocol_rules: ProtocolRules,
    rows: Truth,
) -> tuple[Scale, CutLevels, dict[str, Any]]:
    if top_share is not None:
        if threshold is not None:
            both = f"{option('threshold')} and {option('top_share')}"
            raise InputError(f"{both} are two ways to cut a map. Pass one.", kind="option")
        levels = levels_of(top_share, "top_share", "share", rows.label, rows.n)
        return "share", levels, {"top_share": levels.setting}
    threshold = protocol_rules.threshold if threshold is None else threshold
    if isinstance(threshold, str) and threshold == "otsu":
        return "otsu", CutLevels(np.zeros((rows.n, 1)), (), "otsu"), {"threshold": "otsu"}
    normalize = None if protocol_rules.raw else normalize
    scale: Scale = "minmax" if normalize else "raw"
    levels = levels_of(threshold, "threshold", scale, rows.label, rows.n)
    return scale, levels, {"threshold": levels.setting, "normalize": normalize}


def _gated_rows(gate: ArrayLike, aligned: AlignedMaps) -> Bools:
    values = numbers_of(gate, "gate")
    shape = aligned.stack.shape
    if not has_one_per_map(values.shape, shape) or ((values != 0) & (values != 1)).any():
        raise InputError(
            f"gate must hold True or False for each map, in the shape {shape}, as from "
            "probability >= 0.3."
        )
    closed: Bools = (values.ravel()[aligned.positions] == 0) & (aligned.positions >= 0)
    return closed


def _cutoffs(probabilities: ArrayLike, cutoff: Any, truth: Truth) -> tuple[Floats, Any]:
    """Each row's cut-off, and the cut-off as it is recorded."""
    if cutoff is None or probabilities is None:
        both = f"{option('probabilities')} and {option('cutoff')}"
        raise InputError(f"{both} go together. Pass both, or neither.", kind="option")
    if names_labels(cutoff):
        least, cutoff = by_label(cutoff, "cutoff", truth.label)
        for value in cutoff.values():
            check_fraction("cutoff", value)
    else:
        least = np.array(cutoff := check_fraction("cutoff", cutoff))
    return least, cutoff


def _cut_maps(
    aligned: AlignedMaps,
    rules: CutRules,
    levels: CutLevels,
    settings: Mapping[str, Any],
    workers: ScanWorkers,
    gated: Bools | None = None,
    expected_range: tuple[float, float] | None = None,
) -> Overlap:
    scanned = scan_maps(aligned, _Cutting(rules, levels.by_row), workers)
    map_cuts, counts, map_peaks, low, high, boxes = scanned.summary
    rows = ScoredRows.of_maps(aligned, scanned.seen, {**settings, **rules.settings()})
    protocol = rows.settings["protocol"]
    if rules.region == "mask":
        area, shared = counts.transpose(1, 2, 0)
        candidates = [
            Candidates.of_masks(scanned.rows, *areas) for areas in zip(shared, area, strict=True)
        ]
    else:
        candidates = _of_boxes(boxes, aligned.positions, levels.by_row, rows.placed.regions)
    cuts = scanned.by_row(map_cuts, np.inf)
    peak = scanned.by_row(map_peaks, -1)
    constant = scanned.by_row(low == high)
    if expected_range is not None:
        _check_range(protocol, expected_range, low.min(), high.max())
    if rules.scale == "raw":
        _check_not_grey_levels(aligned, scanned.by_row(high, -np.inf), levels.by_row)
    rows = rows.adding(tallies={"constant": constant}, notes=_constant_notes(constant, rules))
    if protocol != "chexlocalize":  # which takes the top left pixel
        peak[constant] = -1
    if gated is not None:
        rows = rows.adding(tallies={"gated": gated})
        cuts[gated] = np.inf
        candidates = [found.where(~gated[found.row]) for found in candidates]
    where = aligned.stack.shape, aligned.positions, aligned.windows
    origin = MapOrigin(rules, aligned.enlargement, *where, cuts, peak)
    if protocol == "wang":  # which pools the boxes of its two cuts
        return Overlap(rows, [Candidates.join(candidates)], origin=origin)
    return Overlap(rows, candidates, thresholds=levels.names, origin=origin)


def _of_boxes(found: Ints, positions: Ints, levels: Floats, truth: Regions) -> list[Candidates]:
    ordered = found[np.argsort(found[:, 0], kind="stable")]
    row = ordered[:, 0]
    level = ordered[:, 1]
    boxes = ordered[:, 2:]
    # One map that two labels cut differently makes two sets of boxes.
    cut_map = key_codes(
        [positions, np.unique(levels[:, 0], return_inverse=True)[1]], len(positions)
    )
    every = Candidates.of_map_boxes(row, boxes, cut_map, truth)
    return [every.where(level == k) for k in range(levels.shape[1])]


def _constant_notes(constant: Bools, rules: CutRules) -> list[Message]:
    if not (rules.is_relative and constant.any()):
        return []
    some = f"{constant.sum():,} of {len(constant):,} rows"
    return [Message(f"{some} have a constant map, an empty mask.", "constant")]


def _check_range(protocol: str, expected: tuple[float, float], low: float, high: float) -> None:
    """A protocol's cuts of raw values do not suit grey levels or logits."""
    if low < expected[0] - _RANGE_SLACK or high > expected[1] + _RANGE_SLACK:
        raise InputError(
            f"{option('protocol', protocol)} cuts the maps without scaling them, and expects "
            f"values from {expected[0]} to {expected[1]}. These run from {low:.4g} to {high:.4g}. "
            f"Convert them, or pass {option('threshold')} in their units. If they are masks, "
            f"use {option('masks', python='mask_overlap')}.",
            kind="implausible",
        )


def _check_not_grey_levels(aligned: AlignedMaps, highest: Floats, levels: Floats) -> None:
    """Probabilities that were saved as a picture are nearly all above a threshold such as 0.5."""
    row = int(np.argmax(highest))
    in_greys = levels.max(axis=1, keepdims=True) > 1  # a list that goes on up knows the scale
    # A threshold just beside 0 or 1 is a way to say "not black".
    fractions = levels[(levels >= 0.001) & (levels <= 0.999) & ~in_greys]
    if highest[row] <= _FEW_GREYS or not len(fractions):
        return
    values = np.unique(aligned.stack.one(aligned.positions[row]))
    values = values[np.isfinite(values)]
    if len(values) <= 2 or values[0] < 0 or (values % 1).any():
        return
    white = LIGHTEST_GREY if values[-1] <= LIGHTEST_GREY else 65_535
    scaled = option("threshold", round(float(fractions[0]) * white, 6))
    raise InputError(
        f"{aligned.truth.describe('map', row)} holds grey levels, whole numbers up to "
        f"{values[-1]:g}, so a threshold of {fractions[0]:g} predicts every pixel that is not "
        "black. Choose:\n"
        f"  If they are probabilities times {white}: {scaled}\n"
        f"  If every such pixel is meant: {option('threshold', 0)}",
        kind="implausible",
    )


class _Cutting(MapSummary):
    """Keeps each map's cuts, counts, peak and extremes, and any boxes that stand for its region.

    Counts are (maps, 2, cuts): the predicted pixels, and those in the true region. Boxes are
    (boxes, 6): the row, the cut and xyxy.
    """

    def __init__(self, rules: CutRules, levels: Floats) -> None:
        self.rules = rules
        self.levels = levels
        self.reads_once = not rules.is_relative
        k = levels.shape[1]
        self.passes = {"share": 20 * k, "otsu": 20}.get(rules.scale, 1 + k // 8)
        self.passes += 8 * k * rules.needs_runs

    def of(self, batch: MapBatch) -> Sequence[Array]:
        rules = self.rules
        map_pixels = batch.map_pixels
        levels = self.levels[batch.rows]
        counts = None
        boxes: Ints = np.empty((0, 6), np.int64)
        if rules.is_relative or rules.needs_runs:
            extremes = batch.checked(map_pixels.extremes())
        else:
            extremes, counts = map_pixels.survey(levels, batch.regions)
            batch.checked(extremes)
        cuts = rules.cuts(map_pixels, extremes, levels)
        if rules.needs_runs:
            counts, boxes = self._traced(batch, cuts)
        elif counts is None:
            counts = map_pixels.count(cuts, batch.regions)
        return cuts, counts, extremes.peak + batch.seen[:, :2], extremes.low, extremes.high, boxes

    def _traced(self, batch: MapBatch, cuts: Floats) -> tuple[Ints, Ints]:
        """The counts and boxes, by way of each mask's runs."""
        n_jobs, k = cuts.shape
        map_pixels = batch.map_pixels
        shapes = Regions.join(
            [
                self.rules.shape(map_pixels.runs(job, cut), map_pixels.sizes[job])
                for job in range(n_jobs)
                for cut in cuts[job]
            ]
        )
        counts = np.zeros((n_jobs, 2, k), np.int64)
        if self.rules.region != "mask":
            job, level = np.divmod(shapes.owner, k)
            boxes = shapes.rects + np.tile(batch.seen[job, :2], 2)
            return counts, np.column_stack([batch.rows[job], level, boxes])
        each = np.arange(n_jobs * k)
        counts[:, 0] = shapes.areas().reshape(n_jobs, k)
        counts[:, 1] = shapes.shared(each, batch.regions, each // k).reshape(n_jobs, k)
        return counts, np.empty((0, 6), np.int64)

"""Cutting maps and dense masks, and counting what they share with the truth."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.localization.candidates import Candidates
from fastcxr.localization.coverage import MapOrigin
from fastcxr.localization.cutting import CutRules, Levels
from fastcxr.localization.laying import LaidMaps
from fastcxr.localization.mask_values import NOT_BINARY, SEVERAL_VALUES, check_one_value
from fastcxr.localization.masks import Masks
from fastcxr.localization.overlap import Overlap
from fastcxr.localization.regions import Regions
from fastcxr.localization.scan import MapBatch, MapSummary, scan
from fastcxr.localization.surfaces import Extremes
from fastcxr.localization.truth import key_codes
from fastcxr.stats.engine import Workers

_MASK_CUTS = (0.0, float(np.nextafter(1, 0)))
_ROUNDING = 0.01  # of a probability or a cosine in float16


def cut_maps(
    laid: LaidMaps,
    rules: CutRules,
    levels: Levels,
    settings: Mapping[str, Any],
    workers: Workers,
    gated: Bools | None = None,
    masks: Masks | None = None,
    expected_range: tuple[float, float] | None = None,
) -> Overlap:
    scanned = scan(laid, _Cutting(rules, levels.by_row), workers)
    map_cuts, counts, map_peaks, low, high, boxes = scanned.summary
    rows = laid.scored(scanned.seen, {**settings, **rules.settings()})
    protocol, is_mask = rows.settings["protocol"], rules.scale == "mask"
    if rules.region == "mask":
        area, shared = counts.transpose(1, 2, 0)
        candidates = [
            Candidates.of_masks(scanned.rows, *areas) for areas in zip(shared, area, strict=True)
        ]
    else:
        candidates = _of_boxes(boxes, laid.positions, levels.by_row, rows.placed.regions)
    cuts, peak = scanned.by_row(map_cuts, np.inf), scanned.by_row(map_peaks, -1)
    if is_mask:
        check_one_value(scanned.by_row(high), laid.truth.image, laid.truth.label)
    else:
        constant = scanned.by_row(low == high)
        notes = _constant_notes(constant, rules)
        if expected_range is not None:
            _check_range(protocol, expected_range, low.min(), high.max())
        rows = rows.adding(tallies={"constant": constant}, notes=notes)
        if protocol != "chexlocalize":  # which takes the top left pixel
            peak[constant] = -1
    if gated is not None:
        rows, cuts[gated] = rows.adding(tallies={"gated": gated}), np.inf
        candidates = [found.where(~gated[found.row]) for found in candidates]
    where = laid.stack.shape, laid.positions, laid.windows
    origin = MapOrigin(rules, laid.enlarging, *where, cuts, None if is_mask else peak, masks)
    if protocol == "wang":  # which pools the boxes of its two cuts
        return Overlap(rows, [Candidates.join(candidates)], origin=origin)
    return Overlap(rows, candidates, thresholds=levels.names, origin=origin)


def _of_boxes(found: Ints, positions: Ints, levels: Floats, truth: Regions) -> list[Candidates]:
    ordered = found[np.argsort(found[:, 0], kind="stable")]
    row, level, boxes = ordered[:, 0], ordered[:, 1], ordered[:, 2:]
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
    """A protocol's own cuts of raw values do not suit grey levels or logits."""
    if low < expected[0] - _ROUNDING or high > expected[1] + _ROUNDING:
        raise InputError(
            f"{option('protocol', protocol)} cuts the maps without scaling them, and expects "
            f"values from {expected[0]} to {expected[1]}. These run from {low:.4g} to {high:.4g}. "
            f"Convert them, or pass {option('threshold')} in their own units. If they are masks, "
            f"use {option('masks', python='mask_overlap')}.",
            kind="implausible",
        )


class _Cutting(MapSummary):
    """Keeps each map's cuts, counts, peak and extremes, and any boxes that stand for its region.

    Counts are (maps, 2, cuts): the predicted pixels, and those in the true region. Boxes are
    (boxes, 6): the row, the cut and xyxy.
    """

    def __init__(self, rules: CutRules, levels: Floats) -> None:
        self.rules, self.levels, self.reads_once = rules, levels, not rules.is_relative
        k = levels.shape[1]
        self.passes = {"share": 20 * k, "otsu": 20}.get(rules.scale, 1 + k // 8)
        self.passes += 8 * k * rules.needs_runs

    def of(self, batch: MapBatch) -> Sequence[Array]:
        rules, surface, levels = self.rules, batch.surface, self.levels[batch.rows]
        counts = None
        boxes: Ints = np.empty((0, 6), np.int64)
        if rules.scale == "mask":
            extremes, counts = _survey_of_masks(batch)
        elif rules.is_relative or rules.needs_runs:
            extremes = batch.checked(surface.extremes())
        else:
            extremes, counts = surface.survey(levels, batch.regions)
            batch.checked(extremes)
        cuts = rules.cuts(surface, extremes, levels)
        if rules.needs_runs:
            counts, boxes = self._traced(batch, cuts)
        elif counts is None:
            counts = surface.count(cuts, batch.regions)
        return cuts, counts, extremes.peak + batch.seen[:, :2], extremes.low, extremes.high, boxes

    def _traced(self, batch: MapBatch, cuts: Floats) -> tuple[Ints, Ints]:
        """The counts and boxes, by way of each mask's runs."""
        (n_jobs, k), surface = cuts.shape, batch.surface
        shapes = Regions.join(
            [
                self.rules.shape(surface.runs(job, cut), surface.sizes[job])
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


def _survey_of_masks(batch: MapBatch) -> tuple[Extremes, Ints]:
    surface = batch.surface
    extremes, counts = surface.survey(np.tile(_MASK_CUTS, (len(batch.rows), 1)), batch.regions)
    high, filled = batch.checked(extremes, "mask").high, counts[:, 0, 0]
    batch.require((extremes.low >= 0) & (filled == counts[:, 0, 1]), "mask", NOT_BINARY)
    if (high > 1).any():
        just_below = np.maximum(high * (1 - 1e-9), 0)[:, None]
        at_high = surface.count(just_below, surface.nowhere())[:, 0, 0]
        batch.require(at_high == filled, "mask", SEVERAL_VALUES)
    return extremes, counts[:, :, :1]

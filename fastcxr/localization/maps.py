"""What maps and dense masks share: laying them on their images, scanning, and the result."""

from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any, NamedTuple, get_args

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, warn
from fastcxr._runtime.ids import locate
from fastcxr._runtime.types import Array, ArrayLike, Bools, Ints, Progress
from fastcxr.localization.candidates import Candidates
from fastcxr.localization.cutting import Levels, Rules
from fastcxr.localization.frames import PixelRule, check_sizes, windows
from fastcxr.localization.overlap import Overlap, Source
from fastcxr.localization.pairing import sizes_by_image
from fastcxr.localization.regions import Regions
from fastcxr.localization.scan import Found, Jobs, scan
from fastcxr.localization.stacks import Stack
from fastcxr.localization.truth import Placed, Truth, key_codes

# Maps below this side are rarely the size of their image.
_SMALL_MAP = 64


class Layout(NamedTuple):
    """The caller's word on where maps and boxes lie."""

    image_size: ArrayLike
    images: Array | None
    resize: Any
    crop: Any
    pixel_rule: PixelRule


def overlap_of_maps(
    truth: Truth,
    stack: Stack,
    positions: Ints,
    layout: Layout,
    rules: Rules,
    levels: Levels,
    settings: Mapping[str, Any],
    *,
    gated: Bools | None = None,
    n_threads: int | None,
    executor: Executor | None,
    progress: Progress | None,
) -> Overlap:
    present = np.flatnonzero(positions >= 0)
    shapes = stack.sizes(np.where(positions >= 0, positions, positions[present[0]]))
    placed = place(truth, shapes, layout, rules)
    assert placed.sizes is not None
    window = windows(placed.sizes, layout.resize, layout.crop)
    seen = window[:, :1:-1] - window[:, 1::-1]
    check_shapes(
        truth,
        shapes[present],
        seen[present],
        present,
        rules.scale == "mask" and layout.image_size is None,
    )
    if rules.region == "mask":
        regions = placed.regions if layout.crop is None else placed.regions.within(window)
    else:  # boxes are held against the truth afterwards
        regions = Regions(np.empty((0, 4), np.int32), np.zeros(truth.n + 1, np.int64))
    jobs = Jobs(np.arange(truth.n), positions, seen, levels.by_row, regions)
    jobs = jobs if len(present) == truth.n else jobs.take(present)
    found = scan(stack, jobs, rules, (truth.image, truth.label), n_threads, executor, progress)

    candidates = _candidates(found, rules, positions, levels, window, placed.regions)
    constant, peak = np.zeros(truth.n, bool), np.full((truth.n, 2), -1)
    cuts = np.full(levels.by_row.shape, np.inf)
    constant[found.rows], cuts[found.rows] = found.constant, found.cuts
    peak[found.rows] = found.peak + window[found.rows, :2]
    if settings["protocol"] != "chexlocalize":  # which takes the top left pixel
        peak[constant] = -1
    tallies = {"missing": positions < 0}
    if rules.scale != "mask":
        tallies["constant"] = constant
    if gated is not None:
        tallies["gated"], cuts[gated] = gated, np.inf
        candidates = [own.where(~gated[own.row]) for own in candidates]
    if layout.crop is not None:
        tallies["cropped"] = placed.regions.within(window).areas() < placed.regions.areas()
    pooled = settings["protocol"] == "wang"
    return Overlap(
        truth,
        placed,
        [Candidates.join(candidates)] if pooled else candidates,
        {**settings, **_settings(rules, layout, placed.sizes, (shapes != seen).any())},
        thresholds=() if pooled else levels.names,
        tallies=tallies,
        notes=[*pairing_notes(truth, positions, placed, layout), *_constant_notes(constant, rules)],
        source=Source(rules, positions, window, cuts, None if rules.scale == "mask" else peak),
    )


def place(truth: Truth, shapes: Ints, layout: Layout, rules: Rules) -> Placed:
    """The true regions, in images that are as large as the maps unless more is known."""
    check_choice("pixel_rule", layout.pixel_rule, get_args(PixelRule))
    if layout.pixel_rule == "continuous" and rules.region == "mask":
        raise InputError("pixel_rule='continuous' compares boxes with boxes. A mask needs pixels.")
    sizes = truth.sizes(sizes_by_image(layout.image_size, layout.images))
    if sizes is None:
        if layout.crop is not None:
            raise InputError("crop= needs the size of the whole image. Pass image_size= too.")
        check_sizes(sizes := shapes, truth.image)
        if (
            getattr(truth.items, "normalized", False)
            and rules.scale != "mask"
            and sizes.max() < _SMALL_MAP
        ):
            warn("The maps are small and are scored as they are. Pass image_size= to enlarge them.")
    return truth.place(sizes, layout.pixel_rule)


def check_shapes(truth: Truth, shapes: Ints, sizes: Ints, rows: Ints, must_fit: bool) -> None:
    """Refuse a map that is its image turned on its side, and a mask that does not fit."""
    different = (shapes != sizes).any(axis=1)
    wrong = different if must_fit else different & (shapes == sizes[:, ::-1]).all(axis=1)
    if wrong.any():
        at = int(np.argmax(wrong))
        what = truth.describe("predicted mask" if must_fit else "map", int(rows[at]))
        raise InputError(
            f"{what} is {shapes[at, 0]} x {shapes[at, 1]} pixels, but its image is "
            f"{sizes[at, 0]} x {sizes[at, 1]}. Sizes are (height, width); a smaller array is "
            "enlarged if you pass image_size=."
        )


def _candidates(
    found: Found, rules: Rules, positions: Ints, levels: Levels, window: Ints, truth: Regions
) -> list[Candidates]:
    n_levels = found.cuts.shape[1]
    if rules.region == "mask":
        area, shared = found.counts.transpose(1, 2, 0)
        return [Candidates.of_masks(found.rows, shared[k], area[k]) for k in range(n_levels)]
    ordered = found.boxes[np.argsort(found.boxes[:, 0], kind="stable")]
    row, level, boxes = ordered[:, 0], ordered[:, 1], ordered[:, 2:]
    # One map that two labels cut differently makes two sets of boxes.
    cut_map = key_codes(
        [positions, np.unique(levels.by_row[:, 0], return_inverse=True)[1]], len(positions)
    )
    every = Candidates.of_map_boxes(row, boxes + np.tile(window[row, :2], 2), cut_map, truth)
    return [every.where(level == k) for k in range(n_levels)]


def _settings(rules: Rules, layout: Layout, sizes: Ints, enlarged: Any) -> dict[str, Any]:
    settings = rules.settings() | frame_settings(sizes, layout.pixel_rule)
    if enlarged:
        settings |= {
            "interpolation": rules.interpolation,
            "align_corners": bool(rules.align_corners),
        }
    if layout.crop is not None:
        settings |= {
            name: np.asarray(getattr(layout, name)).tolist() for name in ("resize", "crop")
        }
    return settings


def frame_settings(sizes: Ints | None, pixel_rule: PixelRule) -> dict[str, Any]:
    size = None if sizes is None else sizes[0].tolist() if (sizes == sizes[0]).all() else "varies"
    return {"image_size": size, "pixel_rule": pixel_rule}


def pairing_notes(truth: Truth, positions: Ints, placed: Placed, layout: Layout) -> list[str]:
    """Say what either side has and the other lacks."""
    notes = []
    if (absent := positions < 0).any() and (missed := absent & (placed.regions.areas() > 0)).any():
        first = truth.describe("prediction", int(np.argmax(missed)))
        more = f", as are those of {missed.sum() - 1:,} more rows" if missed.sum() > 1 else ""
        notes.append(f"{first} is missing and taken as empty{more}.")
    if layout.images is not None and truth.image is not None:
        images = np.unique(layout.images)
        if unlisted := np.count_nonzero(locate(images, np.unique(truth.image)) < 0):
            notes.append(
                f"Not scored: {unlisted:,} of {len(images):,} predicted images, which the truth "
                "does not list."
            )
    return notes


def _constant_notes(constant: Bools, rules: Rules) -> list[str]:
    if not (rules.is_relative and constant.any()):
        return []
    return [f"{constant.sum():,} of {len(constant):,} rows have a constant map, an empty mask."]

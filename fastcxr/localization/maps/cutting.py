"""The rules that turn a map into a predicted region."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from fastcxr._runtime.arrays import as_floats
from fastcxr._runtime.errors import InputError, check_choice
from fastcxr._runtime.ids import encode
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, Floats, Ints
from fastcxr.data.per_label import names_labels, numbers_per_label
from fastcxr.localization.inputs.regions import components, enclosing, outlined
from fastcxr.localization.maps.pixels import Extremes, MapPixels, bin_edges

Region = Literal["mask", "largest_box", "enclosing_box", "component_boxes"]

# What a level is: a min-max scaled value, a raw one, or a share of the pixels. Otsu's method
# needs none, and a mask is cut at 0.
Scale = Literal["minmax", "raw", "share", "otsu", "mask"]

MAX_THRESHOLDS = 1000
LIGHTEST_GREY = 255


class CutLevels(NamedTuple):
    """The thresholds that were asked for, in the order in which their cuts rise."""

    by_row: Floats  # (rows, k)
    names: tuple[float, ...]  # what `Overlap.at` takes; empty if the level is not a plain number
    setting: Any


def levels_of(given: Any, name: str, scale: Scale, label: Array | None, n: int) -> CutLevels:
    """Read one number, a list of them, or a mapping from label to number."""
    if names_labels(given):
        by_row, setting = by_label(given, name, label)
        return CutLevels(_checked(by_row, name, scale)[:, None], (), setting)
    if isinstance(given, str):
        raise InputError(
            f"{option(name, given)} is not known. Use numbers, or {option('threshold', 'otsu')}."
        )
    numbers = _checked(as_floats(given, name), name, scale)
    if numbers.ndim > 1 or not 1 <= numbers.size <= MAX_THRESHOLDS:
        raise InputError(
            f"{option(name)} must be a number, or a list of 1 to {MAX_THRESHOLDS:,} numbers."
        )
    ordered = np.unique(numbers)[:: -1 if scale == "share" else 1]
    names = tuple(ordered.tolist())
    return CutLevels(np.tile(ordered, (n, 1)), names, list(names) if len(names) > 1 else names[0])


def by_label(given: Any, name: str, label: Array | None) -> tuple[Floats, dict[str, float]]:
    """Each row's number from a mapping from label, and the part of the mapping that was used."""
    if label is None:
        raise InputError(f"{option(name)} is given by label, so the truth needs labels.")
    names, codes = encode(label)
    numbers = numbers_per_label(given, names.astype(str).tolist(), name)[codes]
    return numbers, dict(zip(label.astype(str).tolist(), numbers.tolist(), strict=True))


def _checked(numbers: Floats, name: str, scale: Scale) -> Floats:
    if not np.isfinite(numbers).all():
        raise InputError(f"{option(name)} holds NaN or infinity. Use finite numbers.")
    if scale == "share" and not ((numbers > 0) & (numbers < 1)).all():
        raise InputError(
            f"{option(name)} must be above 0 and below 1, such as 0.1 for the top 10%."
        )
    if scale == "minmax" and not ((numbers >= 0) & (numbers <= 1)).all():
        raise InputError(
            f"{option(name)} must be from 0 to 1, because each map is min-max scaled. Divide a "
            f"grey level by 255, or pass {option('normalize', None)} to cut the raw values."
        )
    return numbers


@dataclass(frozen=True)
class CutRules:
    scale: Scale
    region: Region = "mask"
    connectivity: int = 8
    outline: bool = False  # fill holes and drop lone pixels

    def __post_init__(self) -> None:
        check_choice("region", self.region, get_args(Region))
        if self.connectivity not in (4, 8):
            raise InputError(
                f"{option('connectivity', self.connectivity)} is not known. Use 4 or 8."
            )

    @property
    def needs_runs(self) -> bool:
        return self.region != "mask" or self.outline

    @property
    def is_relative(self) -> bool:
        """Whether the cuts depend on the map."""
        return self.scale not in ("raw", "mask")

    def settings(self) -> dict[str, Any]:
        connects = self.region in ("largest_box", "component_boxes")
        return {"region": self.region} | (
            {"connectivity": int(self.connectivity)} if connects else {}
        )

    def cuts(self, map_pixels: MapPixels, extremes: Extremes, levels: Floats) -> Floats:
        """(jobs, k): the raw values that a pixel must be above."""
        if not self.is_relative:
            return levels
        if self.scale == "minmax":
            return extremes.unscale(levels)
        if self.scale == "otsu":
            counts = map_pixels.histograms(extremes, LIGHTEST_GREY, map_pixels.no_regions())[:, 0]
            grey = np.column_stack([counts[:, :2].sum(axis=1), counts[:, 2:]])
            return extremes.unscale(bin_edges(LIGHTEST_GREY)[otsu(grey)][:, None])
        pixels = np.floor(levels * map_pixels.sizes.prod(axis=1, keepdims=True) + 1e-6)
        cuts = map_pixels.cuts_for_area(pixels.astype(np.int64), extremes)
        cuts[extremes.low == extremes.high] = np.inf
        return cuts

    def shape(self, runs: Ints, size: Ints) -> Ints:
        """The predicted region of a mask: its runs, or the boxes that stand for it."""
        if self.outline:
            runs = outlined(runs, *size.tolist())
        if self.region == "mask" or not len(runs):
            return runs
        if self.region == "enclosing_box":
            return enclosing(runs)
        _, boxes, areas = components(runs, self.connectivity)
        return boxes if self.region == "component_boxes" else boxes[[np.argmax(areas)]]


def otsu(histograms: Ints) -> Ints:
    """For each (256,) histogram, the last grey level of the dark class; the lowest, on a tie."""
    pixels = np.cumsum(histograms, axis=1, dtype=np.float64)
    moment = np.cumsum(histograms * np.arange(256), axis=1, dtype=np.float64)
    dark = pixels[:, :-1]
    light = pixels[:, -1:] - pixels[:, :-1]
    gap = moment[:, -1:] * dark - moment[:, :-1] * pixels[:, -1:]
    best: Ints = np.argmax(gap**2 / np.maximum(dark * light, 1), axis=1)
    return best
